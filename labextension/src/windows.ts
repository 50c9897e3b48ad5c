/** Passes the kernel's requests on to this browser's other tabs and windows, which it may not know. */

import { PageConfig } from '@jupyterlab/coreutils';
import { UUID } from '@lumino/coreutils';

import { Answer, Documents, Listed, Message } from './documents';

/** Shorter than the kernel waits for us. */
const ANSWER_MILLISECONDS = 6000;

export class Windows {
  private readonly id = UUID.uuid4();
  private readonly channel = new BroadcastChannel(`codegem:${PageConfig.getBaseUrl()}`);
  private readonly others = new Map<string, Listed[]>();
  private readonly waiting = new Map<string, (answer: Answer) => void>();

  constructor(readonly here: Documents) {
    this.channel.onmessage = ({ data }) => void this.onMessage(data);
    here.listChanged.connect(() => this.announce());
    window.addEventListener('pagehide', () => this.announce([]));
    // A tab that the browser had frozen has been given up on.
    document.addEventListener('visibilitychange', () => document.hidden || this.announce());
    this.channel.postMessage({ kind: 'hello' });
  }

  async answer(request: Message): Promise<Answer> {
    if (request.kind === 'documents') {
      return { result: { here: this.here.list(), elsewhere: [...this.others.values()].flat() } };
    }
    const holds = (list: Listed[]) => list.some(({ id }) => id === request.document);
    const [holder] = [...this.others].find(([, list]) => holds(list)) ?? [];
    return holder ? this.forward(holder, request) : this.here.answer(request);
  }

  private async forward(holder: string, request: Message): Promise<Answer> {
    const answer = await new Promise<Answer | void>(resolve => {
      this.waiting.set(request.id, resolve);
      setTimeout(resolve, ANSWER_MILLISECONDS);
      this.channel.postMessage({ kind: 'request', request, deadline: Date.now() + ANSWER_MILLISECONDS });
    });
    this.waiting.delete(request.id);
    if (!answer) {
      this.others.delete(holder);
    }
    return answer ?? { gone: true };
  }

  private announce(list = this.here.list()): void {
    this.channel.postMessage({ kind: 'list', window: this.id, list });
  }

  private async onMessage(message: Message): Promise<void> {
    if (message.kind === 'hello') {
      this.announce();
    } else if (message.kind === 'list') {
      this.others.set(message.window, message.list);
    } else if (message.kind === 'answer') {
      this.waiting.get(message.id)?.(message.answer);
    } else if (Date.now() > message.deadline) {
      this.announce();
    } else if (this.here.has(message.request.document)) {
      const answer = await this.here.answer(message.request);
      this.channel.postMessage({ kind: 'answer', id: message.request.id, answer });
    }
  }
}
