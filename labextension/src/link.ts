/** The browser's end of `jupyter/browser.py`, which describes the messages. One for each open notebook. */

import { PageConfig } from '@jupyterlab/coreutils';
import { NotebookPanel } from '@jupyterlab/notebook';
import { Kernel, KernelMessage } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

import { Message } from './documents';
import { Windows } from './windows';

export type State =
  'connecting' | 'ready' | 'no-kernel' | 'not-ipython' | 'not-installed' | 'mismatch' | 'failed';

const PROTOCOL = 3;

/** Evaluated out of sight: it adds no name, history or exception to the user's session. */
const CONNECT =
  "__import__('importlib.util').util.find_spec('codegem_jupyter') and " +
  "__import__('codegem_jupyter.jupyter.link', fromlist=['connect']).connect(get_ipython())";

/** The server drops a connection that sends more than 10 MiB at once. */
const PART_LENGTH = 4_000_000;

/** The latest kernels that have welcomed this browser, and so understand its control messages. */
function linkedKernels(): string[] {
  return localStorage.getItem('codegem:kernels')?.split(' ') ?? [];
}

function noteKernel(id: string | undefined, isLinked: boolean): void {
  const others = linkedKernels().filter(each => each !== id);
  localStorage.setItem('codegem:kernels', [...others.slice(-50), ...(isLinked ? [id] : [])].join(' '));
}

export interface Request {
  /** The result. It is undefined after `stop`. */
  done: Promise<any>;
  stop(): void;
}

export class Link {
  readonly stateChanged = new Signal<this, State>(this);
  /** Messages for the chat panel. */
  readonly received = new Signal<this, Message>(this);
  /** What this notebook's cells are to show. */
  readonly reviewed = new Signal<this, Message>(this);
  state: State = 'connecting';
  failure = '';

  private readonly id = UUID.uuid4();
  private readonly requests = new Map<string, (reply: Record<string, any>) => void>();

  constructor(
    private readonly context: NotebookPanel['context'],
    private readonly windows: Windows
  ) {
    const session = context.sessionContext;
    const leave = () => this.send({ kind: 'bye' });
    session.kernelChanged.connect(() => void this.start());
    session.statusChanged.connect((_, status) => this.onStatus(status));
    session.connectionStatusChanged.connect((_, status) => status === 'connected' && this.onReconnected());
    session.iopubMessage.connect((_, message) => this.onMessage(message));
    context.pathChanged.connect(() => this.send({ kind: 'hello' }));
    window.addEventListener('pagehide', leave);
    context.disposed.connect(() => window.removeEventListener('pagehide', leave));
    void session.ready.then(() => this.start());
  }

  /** Queue the handshake behind whatever the kernel is running, and ahead of whatever is sent next. */
  async connect(): Promise<void> {
    const kernel = this.state === 'not-ipython' ? undefined : this.kernel;
    const request = { code: '', silent: true, stop_on_error: false, user_expressions: { linked: CONNECT } };
    const future = kernel?.requestExecute(request, true, { codegem: this.envelope({ kind: 'hello' }) });
    // A restart rejects the future, and starts a handshake of its own.
    const reply = (await future?.done.catch(() => undefined))?.content;
    if (!reply || this.state === 'ready') {
      return;
    }
    if (reply.status === 'ok' || reply.status === 'error') {
      this.onHandshake(reply.status === 'ok' ? (reply.user_expressions.linked as object) : reply);
    } else {
      await this.connect(); // a cell ahead of it failed, which empties the queue
    }
  }

  send(message: Message): void {
    if (this.state === 'ready') {
      this.post(message);
    }
  }

  /** Ask `jupyter/in_cells/service.py` for something. */
  request(message: Message, onProgress?: (reply: Record<string, any>) => void): Request {
    const request = UUID.uuid4();
    const done = new Promise((resolve, reject) =>
      this.requests.set(request, reply => {
        if (!reply.is_done) {
          return onProgress?.(reply);
        }
        this.requests.delete(request);
        reply.error ? reject(new Error(reply.error)) : resolve(reply.result);
      })
    );
    const end = (error?: string) => this.requests.get(request)?.({ is_done: true, error });
    const stop = () => {
      if (this.requests.has(request)) {
        this.send({ kind: 'cell:stop', stops: request });
        end();
      }
    };
    if (this.state === 'ready') {
      this.post({ ...message, request });
    } else {
      end('CodeGem is not connected to the kernel. Its chat panel says why.');
    }
    return { done, stop };
  }

  private get kernel(): Kernel.IKernelConnection | undefined {
    const kernel = this.context.sessionContext.session?.kernel;
    return kernel && !kernel.isDisposed && kernel.status !== 'dead' ? kernel : undefined;
  }

  private async start(): Promise<void> {
    const kernel = this.kernel;
    this.become(kernel ? 'connecting' : 'no-kernel');
    if (kernel && linkedKernels().includes(kernel.id)) {
      this.post({ kind: 'hello' }); // in a reloaded or reopened tab, this gets past a running cell
    }
    const info = await kernel?.info;
    if (!info || kernel !== this.kernel) {
      return;
    }
    return info.implementation === 'ipython' ? this.connect() : this.become('not-ipython');
  }

  private onStatus(status: Kernel.Status): void {
    if (status === 'restarting' || status === 'autorestarting') {
      noteKernel(this.kernel?.id, false);
      this.become('connecting');
    } else if (status === 'dead') {
      this.become('no-kernel');
    }
  }

  private onReconnected(): void {
    if (this.state === 'connecting') {
      void this.start();
    }
    this.send({ kind: 'hello' });
  }

  /** Success is not told here, but by the kernel's `welcome`. */
  private onHandshake(result: Record<string, any>): void {
    if (result.status === 'error') {
      this.failure = `${result.ename}: ${result.evalue}`;
      this.become('failed');
    } else if (result.data['text/plain'] === 'None') {
      this.become('not-installed');
    }
  }

  private onMessage({ header, content }: KernelMessage.IMessage): void {
    const message = content as Message;
    if ((header.msg_type as string) !== 'codegem' || (message.to ?? this.id) !== this.id) {
      return;
    }
    if (message.kind === 'welcome') {
      noteKernel(this.kernel?.id, true);
      this.become(message.protocol === PROTOCOL ? 'ready' : 'mismatch');
    } else if (message.kind === 'cell:reply') {
      this.requests.get(message.request)?.(message);
    } else if (message.kind === 'cell:review') {
      if (message.documents.includes(this.windows.here.idOf(this.context))) {
        this.reviewed.emit(message);
      }
    } else if (message.id) {
      void this.answer(message);
    } else {
      this.received.emit(message);
    }
  }

  /** As JSON in ASCII, which can be cut anywhere. */
  private async answer(request: Message): Promise<void> {
    const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
    const json = JSON.stringify(await this.windows.answer(request)).replace(/[^ -~]/g, escaped);
    for (let start = 0; start < json.length; start += PART_LENGTH) {
      const part = json.slice(start, start + PART_LENGTH);
      this.post({ kind: 'answer', id: request.id, part, is_last: start + part.length === json.length });
    }
  }

  private post(message: Message): void {
    const kernel = this.kernel;
    const request = KernelMessage.createMessage<KernelMessage.IDebugRequestMsg>({
      msgType: 'debug_request',
      channel: 'control',
      session: kernel?.clientId ?? '',
      content: { type: 'request', seq: 0, command: 'codegem', arguments: this.envelope(message) }
    });
    kernel?.sendControlMessage(request, false).done.catch(() => undefined); // a restart cancels it
  }

  private envelope(message: Message): Message {
    const { here } = this.windows;
    const origin = { document: here.idOf(this.context), notebook: here.pathOf(this.context) };
    return { ...message, ...origin, sender: this.id, root: PageConfig.getOption('serverRoot') };
  }

  private become(state: State): void {
    if (state !== this.state) {
      this.state = state;
      this.requests.forEach(end => end({ is_done: true, error: 'The kernel has stopped or restarted.' }));
      this.stateChanged.emit(state);
    }
  }
}
