/** Gives JupyterLab's inline completer what `jupyter/in_cells/suggestions.py` suggests. */

import { Notification } from '@jupyterlab/apputils';
import {
  CompletionHandler,
  IInlineCompletionContext,
  IInlineCompletionList,
  IInlineCompletionProvider
} from '@jupyterlab/completer';
import { NotebookPanel } from '@jupyterlab/notebook';

import { Link, Request } from '../link';
import { gemIcon } from '../sidebar';

/** JupyterLab gives up after as long. */
const PATIENCE_MILLISECONDS = 30_000;

export class Suggestions implements IInlineCompletionProvider {
  readonly identifier = 'codegem-jupyter:suggestions';
  readonly name = 'CodeGem';
  readonly icon = gemIcon;
  readonly schema = {
    default: { debouncerDelay: 400, timeout: PATIENCE_MILLISECONDS, autoFillInMiddle: true }
  };

  private request?: Request;
  private lastProblem = '';

  constructor(private readonly linkOf: (panel: NotebookPanel) => Link) {}

  async fetch(
    { text, offset }: CompletionHandler.IRequest,
    { widget }: IInlineCompletionContext
  ): Promise<IInlineCompletionList> {
    this.request?.stop();
    const cell = widget instanceof NotebookPanel ? widget.content.activeCell : null;
    const link = cell && this.linkOf(widget as NotebookPanel);
    // A change that is not typing, such as the agent's, brings the completer here too.
    if (link?.state !== 'ready' || cell?.model.type !== 'code' || !cell.editor?.hasFocus()) {
      return { items: [] };
    }
    const { model, node } = cell;
    const [before, after] = [text.slice(0, offset), text.slice(offset)];
    const { done, stop } = (this.request = link.request({
      kind: 'cell:suggest',
      cell: model.id,
      before,
      after
    }));
    const timer = setTimeout(stop, PATIENCE_MILLISECONDS);
    model.sharedModel.changed.connect(stop);
    node.addEventListener('focusout', stop);
    const insertText = await done.catch(error => link.state === 'ready' && this.report(error.message));
    clearTimeout(timer);
    model.sharedModel.changed.disconnect(stop);
    node.removeEventListener('focusout', stop);
    return { items: insertText ? [{ insertText }] : [] };
  }

  /** Once, and not at every pause in typing. */
  private report(problem: string): void {
    if (problem !== this.lastProblem) {
      this.lastProblem = problem;
      Notification.warning(problem, { autoClose: 10_000 });
    }
  }
}
