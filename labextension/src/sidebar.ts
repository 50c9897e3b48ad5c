/** The side bar: it shows the chat panel of the current notebook. */

import { NotebookPanel } from '@jupyterlab/notebook';
import { LabIcon } from '@jupyterlab/ui-components';
import { Panel, Widget } from '@lumino/widgets';

import { Message } from './documents';
import { Link, State } from './link';
import { linkPlaces } from './places';

export const gemIcon = new LabIcon({
  name: 'codegem:gem',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24"><path class="jp-icon3" fill="#616161" ' +
    'fill-rule="evenodd" d="M6 3h12l5 6.5L12 22 1 9.5zm1 2L4.3 8.5h3.3L9.2 5zm4.4 0L9.8 8.5h4.4L12.6 5z' +
    'm3.4 0 1.6 3.5h3.3L17 5zm4.7 5.5h-3.2l-2.2 6.1zm-5.3 0H9.8l2.2 6.2zm-6.5 0H4.5l5.4 6.1z"/></svg>'
});

const FIRST_OPENING = 'codegem-first-opening';
const OPENED = 'codegem:opened';

const EXPLANATIONS: Record<State, [title: string, advice: string]> = {
  ready: ['Opening the chat…', ''],
  connecting: ['Waiting for the kernel…', 'CodeGem connects as soon as the kernel is free.'],
  'no-kernel': ['This notebook has no kernel', 'Start a Python kernel with Kernel ▸ Change Kernel.'],
  'not-ipython': [
    'CodeGem needs a Python kernel',
    'It runs inside ipykernel. Choose one with Kernel ▸ Change Kernel.'
  ],
  'not-installed': [
    'This kernel does not have CodeGem',
    'The kernel runs in another environment than JupyterLab. Install CodeGem there too, then restart the kernel.'
  ],
  mismatch: [
    'The versions differ',
    'Install the same version of CodeGem for JupyterLab and for this kernel.'
  ],
  failed: [
    'CodeGem could not start',
    'Install it again in this kernel’s environment, then restart the kernel.'
  ]
};

function explanation(title: string, ...paragraphs: string[]): HTMLElement {
  const element = (tag: string, textContent: string) =>
    Object.assign(document.createElement(tag), { textContent });
  const node = Object.assign(document.createElement('div'), {
    className: 'codegem-explanation',
    role: 'status'
  });
  node.append(
    gemIcon.element({ tag: 'span' }),
    element('h3', title),
    ...paragraphs.map(text => element('p', text))
  );
  return node;
}

/**
 * Hosts the kernel's anywidget module. Its messages go over the link instead of a widget comm,
 * so its buttons work while a cell runs, and nothing of it is saved in the notebook.
 */
class ChatView extends Widget {
  /** Brings the cells' numbers up to date. */
  readonly renumber: () => void;

  private readonly chat = Object.assign(document.createElement('div'), { className: 'codegem-docked' });
  private readonly waiting: Message[] = [];
  private listener?: (message: Message) => void;
  private script = '';
  private loaded = false;

  constructor(
    private readonly link: Link,
    notebook: () => NotebookPanel | null
  ) {
    super();
    this.renumber = linkPlaces(this.chat, notebook);
    this.addClass('codegem-view');
    link.stateChanged.connect(this.refresh, this);
    link.received.connect(this.onReceived, this);
    this.refresh();
  }

  /** Give the panel a message, as soon as it can take one. */
  tell(message: Message): void {
    this.loaded ? this.listener?.(message) : this.waiting.push(message);
  }

  private refresh(): void {
    const { state, failure } = this.link;
    this.loaded = false;
    this.node.replaceChildren(explanation(...EXPLANATIONS[state], state === 'failed' ? failure : ''));
    this.link.send({ kind: 'open' });
  }

  private onReceived(_: Link, message: Message): void {
    if (message.kind === 'module') {
      void this.load(message.script, message.style);
    } else {
      this.listener?.(message.update);
    }
  }

  private async load(script: string, style: string): Promise<void> {
    if (script === this.script) {
      this.listener?.({ kind: 'reconnected' }); // rendering anew would lose a half-typed prompt
    } else {
      this.script = script;
      await this.render(script);
    }
    this.node.replaceChildren(
      Object.assign(document.createElement('style'), { textContent: style }),
      this.chat
    );
    this.loaded = true;
    this.waiting.splice(0).forEach(message => this.tell(message));
  }

  private async render(script: string): Promise<void> {
    const url = URL.createObjectURL(new Blob([script], { type: 'text/javascript' }));
    const module = await import(/* webpackIgnore: true */ url).finally(() => URL.revokeObjectURL(url));
    const model = {
      send: (action: object) => this.link.send({ kind: 'panel', action }),
      on: (event: string, listener: (message: Message) => void) =>
        event === 'msg:custom' && (this.listener = listener)
    };
    this.chat.replaceChildren();
    module.default.render({ model, el: this.chat });
  }
}

export class Sidebar extends Panel {
  private readonly views = new Map<Link, ChatView>();
  private readonly empty = new Widget({ node: explanation('CodeGem', 'Open a notebook to chat about it.') });
  private notebook: NotebookPanel | null = null;

  constructor(private readonly linkOf: (notebook: NotebookPanel) => Link) {
    super();
    this.id = 'codegem-sidebar';
    this.title.icon = gemIcon;
    this.title.caption = 'CodeGem';
    this.node.setAttribute('role', 'region');
    this.node.setAttribute('aria-label', 'CodeGem');
    this.addWidget(this.empty);
    this.toggleClass(FIRST_OPENING, !localStorage.getItem(OPENED));
  }

  follow(notebook: NotebookPanel | null): void {
    this.notebook = notebook;
    if (this.isVisible) {
      this.showCurrent();
    }
  }

  tell(message: Message): void {
    this.showCurrent()?.tell(message);
  }

  /** Until a view is needed, the kernel does not even import the panel. */
  protected onAfterShow(): void {
    this.showCurrent();
  }

  /** JupyterLab has no default width for a side bar, so a least width stands in until it has taken effect. */
  protected onResize(message: Widget.ResizeMessage): void {
    if (message.width > 0 && this.hasClass(FIRST_OPENING)) {
      localStorage.setItem(OPENED, 'yes');
      setTimeout(() => {
        this.removeClass(FIRST_OPENING);
        this.parent?.fit();
      });
    }
  }

  private showCurrent(): ChatView | undefined {
    const view = this.notebook ? this.viewOf(this.notebook) : undefined;
    this.widgets.forEach(widget => widget.setHidden(widget !== (view ?? this.empty)));
    view?.renumber();
    return view;
  }

  private viewOf(notebook: NotebookPanel): ChatView {
    const link = this.linkOf(notebook);
    if (!this.views.has(link)) {
      const { context } = notebook;
      const view = new ChatView(link, () => (this.notebook?.context === context ? this.notebook : null));
      context.model.cells.changed.connect(view.renumber, view);
      this.views.set(link, view);
      this.addWidget(view);
      context.disposed.connect(() => {
        this.views.delete(link);
        view.dispose();
      });
    }
    return this.views.get(link)!;
  }
}
