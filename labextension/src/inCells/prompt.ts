/** The one-line prompt on a cell. While the reply streams, a diff stands in for the cell's editor. */

import { EditorView } from '@codemirror/view';
import { Cell } from '@jupyterlab/cells';
import { Notebook } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { Link, Request } from '../link';
import { gemIcon } from '../sidebar';
import { addRow, button, diffView, element, viewOf } from './parts';

const open = new WeakMap<Cell, CellPrompt>();

export function promptIn(cell: Cell, notebook: Notebook, link: Link): void {
  const prompt = open.get(cell) ?? new CellPrompt(cell, notebook, link);
  open.set(cell, prompt);
  void cell.ready.then(() => prompt.focus());
}

class CellPrompt {
  private readonly input = element('input', '');
  private readonly status = element('div', 'codegem-note');
  private readonly action = button('Send', () => (this.request ? this.request.stop() : this.send()));
  private readonly node: HTMLElement;
  private readonly row: Widget;
  private readonly wasEditing: boolean;
  private request?: Request;
  private preview?: EditorView;

  constructor(
    private readonly cell: Cell,
    private readonly notebook: Notebook,
    private readonly link: Link
  ) {
    this.wasEditing = notebook.mode === 'edit';
    this.input.ariaLabel = 'Prompt for this cell';
    this.status.role = 'status';
    const close = button('Close', () => this.close());
    const line = element(
      'div',
      'codegem-line',
      gemIcon.element({ tag: 'span' }),
      this.input,
      this.action,
      close
    );
    this.node = element('div', 'codegem-prompt', line, this.status);
    this.row = addRow(cell, 'above', this.node);
    this.row.disposed.connect(() => this.request?.stop());
    this.input.addEventListener('focus', () => this.describeTarget());
    this.input.addEventListener('keydown', event => {
      if (event.key === 'Enter' && !event.isComposing) {
        event.preventDefault();
        void this.send();
      }
    });
    // On the cell, so that Escape stops it after a click on the diff too.
    cell.node.addEventListener('keydown', this.onEscape);
  }

  focus(): void {
    this.input.focus();
  }

  private readonly onEscape = (event: KeyboardEvent) => {
    if (event.key === 'Escape' && (this.request || this.node.contains(event.target as Node))) {
      event.stopPropagation();
      this.request ? this.request.stop() : this.close();
    }
  };

  /** The first selected line and the one after the last, counted from zero. */
  private selectedLines(): [number, number] | null {
    const state = viewOf(this.cell)?.state;
    if (!state || !this.wasEditing || state.selection.main.empty) {
      return null;
    }
    const { from, to } = state.selection.main;
    return [state.doc.lineAt(from).number - 1, state.doc.lineAt(to - 1).number];
  }

  private describeTarget(): void {
    const [start, end] = this.selectedLines() ?? [];
    const lines = start! + 1 === end ? `line ${end}` : `lines ${start! + 1}–${end}`;
    const isEmpty = !this.cell.model.sharedModel.getSource().trim();
    this.input.placeholder = isEmpty
      ? 'What should this cell do?'
      : `How should ${end ? lines : 'this cell'} change?`;
  }

  private async send(): Promise<void> {
    const prompt = this.input.value.trim();
    if (this.request || !prompt) {
      return;
    }
    const message = { kind: 'cell:rewrite', cell: this.cell.model.id, prompt, lines: this.selectedLines() };
    this.become(
      this.link.request(message, reply => this.onProgress(reply)),
      'Starting…'
    );
    try {
      const isChanged = await this.request!.done;
      this.become(undefined, 'Stopped. The cell is as it was.');
      if (isChanged) {
        this.close();
      }
    } catch (error) {
      this.become(undefined, (error as Error).message);
      this.status.classList.add('codegem-problem');
    }
  }

  private onProgress({ status, preview }: Record<string, any>): void {
    this.status.textContent = status;
    if (preview !== undefined) {
      if (!this.preview) {
        this.preview = diffView(this.cell, this.cell.model.sharedModel.getSource());
        this.node.append(this.preview.dom);
        // Someone who has gone on typing in the cell keeps its editor.
        this.cell.toggleClass('codegem-streaming', !this.cell.editor?.hasFocus());
      }
      this.preview.dispatch({ changes: { from: 0, to: this.preview.state.doc.length, insert: preview } });
    }
  }

  private become(request: Request | undefined, status: string): void {
    this.request = request;
    this.input.readOnly = !!request;
    this.action.textContent = request ? 'Stop' : 'Send';
    this.status.textContent = status;
    this.status.classList.remove('codegem-problem');
    this.preview?.destroy();
    this.preview = undefined;
    this.cell.removeClass('codegem-streaming');
  }

  private close(): void {
    const hadFocus = this.node.contains(document.activeElement);
    this.cell.removeClass('codegem-streaming');
    this.cell.node.removeEventListener('keydown', this.onEscape);
    open.delete(this.cell);
    if (hadFocus) {
      this.wasEditing ? (this.notebook.mode = 'edit') : this.cell.node.focus();
    }
    this.row.dispose();
  }
}
