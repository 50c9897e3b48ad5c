/** Draws what `jupyter/in_cells/review.py` reports: diffs with their buttons, and out-of-date cells. */

import { Notification } from '@jupyterlab/apputils';
import { Cell, MarkdownCell } from '@jupyterlab/cells';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

import { Message } from '../documents';
import { Link } from '../link';
import { addRow, button, element, showDiff } from './parts';

interface Change {
  id: string;
  /** For a deleted cell, the one above it; null at the top. */
  cell: string | null;
  verb: 'Added' | 'Changed' | 'Deleted' | 'Moved';
  original: string | null;
  is_scripted: boolean;
  is_stuck: boolean;
}

const TYPING_MILLISECONDS = 400;

export class Review {
  changes: Change[] = [];
  outdated: string[] = [];

  private authors: unknown[] = [];
  private readonly drawn = new Map<Cell, { key: string; rows: Widget[] }>();
  private readonly unrendered = new WeakSet<Cell>();
  private readonly bar = element('div', 'codegem-review-bar');
  private timer = 0;

  constructor(
    private readonly panel: NotebookPanel,
    private readonly link: Link
  ) {
    Object.assign(this.bar, { role: 'region', ariaLabel: 'Changes by CodeGem', hidden: true });
    panel.node.append(this.bar);
    link.reviewed.connect((_, report) => this.onReport(report), panel);
    link.stateChanged.connect(() => this.lookSoon(), panel);
    panel.context.model.contentChanged.connect(() => this.lookSoon(), panel);
    // The second view of a notebook has missed what the first was told.
    link.send({ kind: 'hello' });
  }

  changesAt(cell: Cell | null): Change[] {
    return this.changes.filter(change => this.cellOf(change.cell) === cell);
  }

  async judge(verdict: 'accept' | 'reject', changes = this.changes): Promise<void> {
    const cells = changes.map(change => change.id);
    this.panel.content.activate(); // the button that has the focus is about to go
    await this.link
      .request({ kind: `cell:${verdict}`, cells })
      .done.catch(error => Notification.warning(error.message, { autoClose: 6000 }));
  }

  async runOutdated(): Promise<void> {
    const { content, sessionContext } = this.panel;
    const cells = content.widgets.filter(cell => this.outdated.includes(cell.model.id));
    await NotebookActions.runCells(content, cells, sessionContext);
  }

  private onReport(report: Message): void {
    ({ changes: this.changes, outdated: this.outdated, authors: this.authors } = report);
    this.panel.content.widgets.forEach(cell => this.draw(cell));
    [...this.drawn.keys()].forEach(cell => cell.isDisposed && this.drawn.delete(cell));
    this.drawBar();
  }

  /** After typing, and in a new kernel, which learns from us what is still to be reviewed. */
  private lookSoon(): void {
    clearTimeout(this.timer);
    if (this.changes.length || this.outdated.length) {
      const look = () => this.link.send({ kind: 'cell:look', authors: this.authors });
      this.timer = window.setTimeout(look, TYPING_MILLISECONDS);
    }
  }

  private cellOf(id: string | null): Cell | undefined {
    return this.panel.content.widgets.find(cell => id === null || cell.model.id === id);
  }

  private draw(cell: Cell): void {
    const changes = this.changesAt(cell);
    const isOutdated = this.outdated.includes(cell.model.id);
    const key = changes.length || isOutdated ? JSON.stringify([changes, isOutdated]) : '';
    if (key === (this.drawn.get(cell)?.key ?? '')) {
      return;
    }
    this.drawn.get(cell)?.rows.forEach(row => row.dispose());
    const own = changes.find(change => change.verb !== 'Deleted');
    const rows = changes.filter(change => change !== own).map(change => this.deletionRow(cell, change));
    if (own || isOutdated) {
      const mark = isOutdated ? [element('span', 'codegem-outdated-mark', 'Out of date')] : [];
      const line = element('div', 'codegem-line', ...(own ? this.controls(own) : []), ...mark);
      rows.push(addRow(cell, 'below', line));
    }
    this.drawn.set(cell, { key, rows });
    cell.toggleClass('codegem-outdated', isOutdated);
    cell.toggleClass('codegem-added', own?.verb === 'Added');
    const original = own?.verb === 'Changed' ? own.original : null;
    void cell.ready.then(() => showDiff(cell, original));
    if (cell instanceof MarkdownCell && original !== null && cell.rendered) {
      this.unrendered.add(cell);
      cell.rendered = false;
    } else if (cell instanceof MarkdownCell && original === null && this.unrendered.delete(cell)) {
      cell.rendered = true;
    }
  }

  private deletionRow(cell: Cell, change: Change): Widget {
    const source = element('pre', 'codegem-deleted', change.original ?? '');
    const node = element(
      'div',
      'codegem-deletion',
      source,
      element('div', 'codegem-line', ...this.controls(change))
    );
    return addRow(cell, change.cell === null ? 'above' : 'end', node);
  }

  private controls(change: Change): HTMLElement[] {
    const reject = button('Reject', () => this.judge('reject', [change]));
    reject.disabled = change.is_stuck;
    const label = `${change.verb} by CodeGem${change.is_scripted ? ' (scripted)' : ''}`;
    const why = change.is_stuck ? '. You have edited these lines, and Reject would lose that.' : '';
    const accept = button('Accept', () => this.judge('accept', [change]), 'codegem-primary');
    return [accept, reject, element('span', 'codegem-note', label + why)];
  }

  private drawBar(): void {
    const counted = (count: number) => `${count} cell${count === 1 ? '' : 's'}`;
    const { changes, outdated } = this;
    const next = button(`${counted(changes.length)} to review`, () => this.goToNext(), 'codegem-plain');
    next.title = 'Go to the next change';
    const verdicts = [
      next,
      button('Accept all', () => this.judge('accept'), 'codegem-primary'),
      button('Reject all', () => this.judge('reject'))
    ];
    const run = button(`Run ${counted(outdated.length).replace(' ', ' out-of-date ')}`, () =>
      this.runOutdated()
    );
    const key = `${changes.length} ${outdated.length}`;
    if (key !== this.bar.dataset.key) {
      this.bar.dataset.key = key;
      this.bar.replaceChildren(...(changes.length ? verdicts : []), ...(outdated.length ? [run] : []));
      this.bar.hidden = !this.bar.childElementCount;
    }
  }

  private goToNext(): void {
    const notebook = this.panel.content;
    const places = notebook.widgets.flatMap((cell, index) => (this.changesAt(cell).length ? [index] : []));
    notebook.activeCellIndex = places.find(index => index > notebook.activeCellIndex) ?? places[0];
    notebook.deselectAll();
    void notebook.scrollToItem(notebook.activeCellIndex, 'center');
  }
}
