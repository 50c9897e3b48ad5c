/** "Fix with CodeGem", under a cell that has failed. */

import { Cell, ICellModel, isCodeCellModel } from '@jupyterlab/cells';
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

/** The button stays until the cell's error goes. */
export function offerFix(cell: Cell, fix: () => void): void {
  const model = cell.model;
  if (!isCodeCellModel(model) || !hasFailed(model)) {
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
