/** Reads and changes the live cells of open notebooks, for the kernel's tools. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutput } from '@jupyterlab/nbformat';
import { INotebookModel, INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Contents } from '@jupyterlab/services';

/** `CellChange` in `notebook/cells.py`. */
export interface CellChange {
  id: string;
  kind: string;
  old: string | null;
  new: string | null;
  after: string | null;
}

/** The model sees only a digest of outputs, so the rest need not travel. */
const KEPT_AT_EACH_END = 16_000;
const KEPT_OF_ALL_OUTPUTS = 3_000_000;

export class Documents {
  constructor(
    private readonly tracker: INotebookTracker,
    private readonly contents: Contents.IManager
  ) {}

  /** From the server's root; null on a drive that is not the kernel's disk. */
  pathOf({ path }: { path: string }): string | null {
    return ['', 'RTC'].includes(this.contents.driveName(path)) ? this.contents.localPath(path) : null;
  }

  paths(): string[] {
    return this.open().flatMap(panel => this.pathOf(panel.context) ?? []);
  }

  cells(path: string): object[] {
    let room = KEPT_OF_ALL_OUTPUTS;
    const shorten = (text: string | string[]) => {
      const short = room > 0 ? ends([text].flat().join('')) : '…';
      room -= short.length;
      return short;
    };
    return [...this.model(path).cells].map(cell => describe(cell, shorten));
  }

  selection(context: NotebookPanel['context']): string | undefined {
    return this.open().find(panel => panel.context === context)?.content.activeCell?.model.id;
  }

  /** Make all of the changes, or throw and make none. */
  apply(path: string, changes: CellChange[]): void {
    const model = this.model(path);
    verify(model, changes);
    changes.forEach(change => perform(model, change));
  }

  private open(): NotebookPanel[] {
    return this.tracker.filter(panel => panel.context.isReady);
  }

  private model(path: string): INotebookModel {
    const panel = this.open().find(({ context }) => this.pathOf(context) === path);
    if (!panel) {
      throw new Error('it has just been closed or renamed');
    }
    return panel.context.model;
  }
}

type Shorten = (text: string | string[]) => string;

function describe(cell: ICellModel, shorten: Shorten): object {
  const common = { id: cell.id, kind: cell.type, source: cell.sharedModel.getSource() };
  if (!isCodeCellModel(cell)) {
    return { ...common, outputs: [] };
  }
  return {
    ...common,
    outputs: cell.outputs.toJSON().map(output => trimmed(output, shorten)),
    execution_count: cell.executionCount,
    edited: cell.isDirty
  };
}

function trimmed(output: IOutput, shorten: Shorten): object {
  const { output_type, name, ename, evalue, text, data } = output as Record<string, any>;
  const plainOnly = (type: string) => [type, type === 'text/plain' ? shorten(data[type]) : ''];
  return {
    output_type,
    name,
    ename,
    evalue: evalue && shorten(evalue),
    text: text && shorten(text),
    data: data && Object.fromEntries(Object.keys(data).map(plainOnly))
  };
}

/** Generous, and cut between lines: the kernel could not recognise, and mask, half of a secret. */
function ends(text: string): string {
  if (text.length <= 2 * KEPT_AT_EACH_END) {
    return text;
  }
  const head = text.slice(0, text.lastIndexOf('\n', KEPT_AT_EACH_END) + 1);
  const tailStart = text.indexOf('\n', text.length - KEPT_AT_EACH_END);
  return `${head}…${tailStart < 0 ? '' : text.slice(tailStart)}`;
}

/** Rehearse the changes on a copy of the sources. */
function verify(model: INotebookModel, changes: CellChange[]): void {
  if (model.readOnly) {
    throw new Error('it is read-only');
  }
  const cells = new Map(model.sharedModel.cells.map(cell => [cell.getId(), cell]));
  const sources = new Map<string, string | null>([...cells].map(([id, cell]) => [id, cell.getSource()]));
  const sourceOf = (id: string) => sources.get(id) ?? null;
  for (const change of changes) {
    if (sourceOf(change.id) !== change.old) {
      throw new Error(`the user has just changed cell ${change.id}. Read the notebook again`);
    }
    if (change.old === null && change.after !== null && sourceOf(change.after) === null) {
      throw new Error(`the user has just removed cell ${change.after}. Read the notebook again`);
    }
    const cell = cells.get(change.id);
    if (
      cell?.getMetadata('editable') === false ||
      (change.new === null && cell?.getMetadata('deletable') === false)
    ) {
      throw new Error(`the user has locked cell ${change.id}`);
    }
    sources.set(change.id, change.new);
  }
}

function perform(model: INotebookModel, change: CellChange): void {
  const indexOf = (id: string | null) => model.sharedModel.cells.findIndex(cell => cell.getId() === id);
  if (change.new === null) {
    model.sharedModel.deleteCell(indexOf(change.id));
  } else if (change.old === null) {
    const cell = { id: change.id, cell_type: change.kind, source: change.new };
    // Like a cell that the user adds, it has no outputs to distrust.
    const metadata = change.kind === 'code' ? { trusted: true } : {};
    model.sharedModel.insertCell(indexOf(change.after) + 1, { ...cell, metadata });
  } else {
    const cell = model.cells.get(indexOf(change.id));
    cell.sharedModel.setSource(change.new);
    if (isCodeCellModel(cell) && cell.executionState !== 'running') {
      cell.clearExecution();
    }
  }
}
