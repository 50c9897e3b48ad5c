/** Reads and changes the live cells of an open notebook. */

import { ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { IOutput } from '@jupyterlab/nbformat';
import { INotebookModel } from '@jupyterlab/notebook';

import { splice, Splice } from './texts';

/** A cell's JSON without its id, type and source. */
type Extras = Record<string, any>;

/** `CellChange` in `notebook/cells.py`, with the ranges in which `old` and `new` differ. */
export interface CellChange {
  id: string;
  kind: string;
  old: string | null;
  new: string | null;
  after: string | null;
  new_extras: Extras | null;
  splices: Splice[];
}

/** The model sees only a digest of outputs, so the rest need not travel. */
const KEPT_AT_EACH_END = 16_000;
const KEPT_OF_ALL_OUTPUTS = 3_000_000;

export function cellsOf(model: INotebookModel, withOutputs: boolean): object[] {
  let room = KEPT_OF_ALL_OUTPUTS;
  const shorten = (text: string | string[]) => {
    const short = room > 0 ? ends([text].flat().join('')) : '…';
    room -= short.length;
    return short;
  };
  return [...model.cells].map(cell => describe(cell, withOutputs ? shorten : null));
}

export function extrasOf(model: INotebookModel, ids: string[]): Record<string, Extras> {
  const cells = [...model.cells].filter(cell => ids.includes(cell.id));
  return Object.fromEntries(cells.map(cell => [cell.id, extras(cell)]));
}

/** Make all of the changes, or throw and make none. */
export function changeCells(model: INotebookModel, changes: CellChange[]): void {
  verify(model, changes);
  const indexOf = (id: string | null) => model.sharedModel.cells.findIndex(cell => cell.getId() === id);
  const deleted = new Map<string, Deleted>();
  for (const change of changes) {
    const index = indexOf(change.id);
    if (change.new === null) {
      deleted.set(change.id, { change, extras: extras(model.cells.get(index)) });
      model.sharedModel.deleteCell(index);
    } else if (change.old === null) {
      model.sharedModel.insertCell(indexOf(change.after) + 1, {
        ...(change.new_extras ?? carriedOver(change, deleted.get(change.id))),
        id: change.id,
        cell_type: change.kind,
        source: change.new
      });
    } else {
      edit(model.cells.get(index), change);
    }
  }
}

function extras(cell: ICellModel): Extras {
  const { id, cell_type, source, ...others } = cell.sharedModel.toJSON();
  return others;
}

type Shorten = (text: string | string[]) => string;

function describe(cell: ICellModel, shorten: Shorten | null): object {
  const common = { id: cell.id, kind: cell.type, source: cell.sharedModel.getSource() };
  if (!isCodeCellModel(cell) || !shorten) {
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

type Deleted = { change: CellChange; extras: Extras };

/** A cell that moves or changes its type comes as a deletion and an insertion. */
function carriedOver(change: CellChange, deleted?: Deleted): Extras {
  if (deleted?.change.kind === change.kind && deleted.change.old === change.new) {
    return deleted.extras;
  }
  const { trusted, execution, ...metadata } = deleted?.extras.metadata ?? {};
  // Like a cell that the user adds, it has no outputs to distrust.
  return change.kind === 'code'
    ? { metadata: { ...metadata, trusted: true } }
    : { metadata, attachments: deleted?.extras.attachments };
}

function edit(cell: ICellModel, change: CellChange): void {
  splice(cell.sharedModel, change.splices);
  if (!isCodeCellModel(cell) || cell.executionState === 'running') {
    return;
  }
  cell.clearExecution();
  if (change.new_extras) {
    const { outputs = [], execution_count = null, metadata = {} } = change.new_extras;
    cell.trusted = !outputs.length || !!metadata.trusted;
    cell.outputs.fromJSON(outputs);
    cell.executionCount = execution_count;
    if (metadata.execution) {
      cell.setMetadata('execution', metadata.execution);
    }
  }
}
