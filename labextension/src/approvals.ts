/** A prompt cell asks through `input()`. Here its options become buttons, and the answer leaves no line. */

import { CodeCell } from '@jupyterlab/cells';
import { NotebookActions } from '@jupyterlab/notebook';
import { Widget } from '@lumino/widgets';

/** As `Console.ask` writes it: `[y] Allow once  [n] Deny  > `. */
const MENU = /^(\[\w\] .+?  )+>\s*$/;

export function offerButtons(): void {
  const watched = new WeakSet<CodeCell>();
  NotebookActions.executionScheduled.connect((_, { cell }) => {
    const mayAsk = cell.model.sharedModel.getSource().includes('%codegem');
    if (mayAsk && cell instanceof CodeCell && !watched.has(cell)) {
      watched.add(cell);
      cell.outputArea.inputRequested.connect((_, question) => addButtons(question, cell));
    }
  });
}

function addButtons(question: Widget & { value: Promise<string> }, { model }: CodeCell): void {
  const prompt = question.node.querySelector<HTMLElement>('.jp-Stdin-prompt');
  const box = question.node.querySelector('input');
  const menu = prompt?.textContent ?? '';
  if (!prompt || !box || !MENU.test(menu)) {
    return;
  }
  const options = [...menu.matchAll(/\[(\w)\] (.+?)  /g)];
  const buttons = options.map(([, key, label]) => {
    const button = Object.assign(document.createElement('button'), { textContent: label });
    button.addEventListener('click', () => {
      box.value = key;
      box.dispatchEvent(new KeyboardEvent('keydown', { key: 'Enter' }));
    });
    return button;
  });
  box.placeholder = `or type ${options.map(([, key]) => key).join(', ')}`;
  const row = Object.assign(document.createElement('div'), { className: 'codegem-options' });
  row.append(...buttons, box);
  prompt.replaceWith(row);
  void question.value.then(async () => {
    await Promise.resolve(); // JupyterLab adds the line just after this is called
    const last = model.outputs.length - 1;
    if (model.outputs.get(last)?.toJSON().name === 'stdin') {
      model.sharedModel.updateOutputs(last, last + 1, []); // `outputs.remove` would leave it in the file
    }
  });
}
