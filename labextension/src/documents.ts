/** Reads and changes the live cells of open notebooks, for the kernel's tools. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutput } from '@jupyterlab/nbformat';
import { INotebookModel, INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { Contents } from '@jupyterlab/services';

/** `CellChange` in `workspace/host.py`. */
export interface CellChange {
  id: string;
  kind: string;
  old: string | null;
  new: string | null;
  after: string | null;
}

/** The model sees only a digest of outputs, so the rest need not travel. */
const OUTPUT_CHARACTERS = 4000;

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
    return [...this.model(path).cells].map(describe);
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

function describe(cell: ICellModel): object {
  const common = { id: cell.id, kind: cell.type, source: cell.sharedModel.getSource() };
  if (!isCodeCellModel(cell)) {
    return { ...common, outputs: [] };
  }
  return {
    ...common,
    outputs: cell.outputs.toJSON().map(trimmed),
    execution_count: cell.executionCount,
    edited: cell.isDirty
  };
}

function trimmed(output: IOutput): object {
  const { output_type, name, ename, evalue, text, data } = output as Record<string, any>;
  const types = Object.keys(data ?? {});
  return {
    output_type,
    name,
    ename,
    evalue: evalue && shortened(evalue),
    text: text && shortened(text),
    data: data && Object.fromEntries(types.map(type => [type, type === 'text/plain' ? shortened(data[type]) : '']))
  };
}

/** Cuts between lines only: the kernel could not recognise, and mask, half of a secret. */
function shortened(value: string | string[]): string {
  const text = [value].flat().join('');
  if (text.length <= OUTPUT_CHARACTERS) {
    return text;
  }
  const head = text.slice(0, text.lastIndexOf('\n', OUTPUT_CHARACTERS / 2) + 1);
  const tailStart = text.indexOf('\n', text.length - OUTPUT_CHARACTERS / 2);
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
    if (cell?.getMetadata('editable') === false || (change.new === null && cell?.getMetadata('deletable') === false)) {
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
