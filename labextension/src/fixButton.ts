/** "Fix with CodeGem", under a cell that has failed. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { Cell, ICellModel, isCodeCellModel } from '@jupyterlab/cells';
import { INotebookTracker, Notebook, NotebookActions } from '@jupyterlab/notebook';
import { PanelLayout, Widget } from '@lumino/widgets';

import { isPrompt } from './prose';
import { gemIcon } from './sidebar';

export function hasFailed(cell: ICellModel): boolean {
  if (!isCodeCellModel(cell) || isPrompt(cell.sharedModel.getSource())) {
    return false;
  }
  return cell.outputs
    .toJSON()
    .some(output => output.output_type === 'error' && output.ename !== 'KeyboardInterrupt');
}

/** For cells that fail from now on, and for those that were saved with an error. */
export function offerFixes(app: JupyterFrontEnd, tracker: INotebookTracker): void {
  const offer = (notebook: Notebook, cell: Cell) =>
    offerFix(cell, () => {
      notebook.activeCellIndex = notebook.widgets.indexOf(cell);
      void app.commands.execute('codegem:fix');
    });
  NotebookActions.executed.connect((_, { notebook, cell }) => offer(notebook, cell));
  tracker.widgetAdded.connect(async (_, { content, context }) => {
    await context.ready;
    content.widgets.forEach(cell => void cell.ready.then(() => cell.isDisposed || offer(content, cell)));
  });
}

/** The button stays until the cell's error goes. */
function offerFix(cell: Cell, fix: () => void): void {
  const model = cell.model;
  if (!isCodeCellModel(model) || !hasFailed(model) || cell.node.querySelector('.codegem-fix')) {
    return;
  }
  const button = document.createElement('button');
  button.append(gemIcon.element({ tag: 'span' }), 'Fix with CodeGem');
  button.addEventListener('click', fix);
  const row = new Widget();
  row.addClass('codegem-fix');
  row.node.append(button);
  (cell.layout as PanelLayout).addWidget(row);
  model.outputs.changed.connect(() => hasFailed(model) || row.dispose(), row);
}
