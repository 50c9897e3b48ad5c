/** The commands that act inside cells. */

import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { Link } from '../link';
import { promptIn } from './prompt';
import { Review } from './review';

/** This also gives each notebook the review that they act on. */
export function cellCommands(tracker: INotebookTracker, linkOf: (panel: NotebookPanel) => Link) {
  const reviews = new WeakMap<NotebookPanel, Review>();
  tracker.widgetAdded.connect((_, panel) => reviews.set(panel, new Review(panel, linkOf(panel))));
  const review = () => reviews.get(tracker.currentWidget!);
  const changesHere = () => review()?.changesAt(tracker.activeCell) ?? [];
  const forOne = (verdict: 'accept' | 'reject') => ({
    isEnabled: () => changesHere().length > 0,
    execute: () => review()!.judge(verdict, changesHere())
  });
  const forAll = (verdict: 'accept' | 'reject') => ({
    isEnabled: () => !!review()?.changes.length,
    execute: () => review()!.judge(verdict)
  });
  return {
    'codegem:edit': {
      label: 'Edit Cell with CodeGem',
      isEnabled: () => !!tracker.activeCell,
      execute: () =>
        promptIn(tracker.activeCell!, tracker.currentWidget!.content, linkOf(tracker.currentWidget!))
    },
    'codegem:accept': { label: 'Accept the Change to This Cell', ...forOne('accept') },
    'codegem:reject': { label: 'Reject the Change to This Cell', ...forOne('reject') },
    'codegem:accept-all': { label: 'Accept All Changes to Cells', ...forAll('accept') },
    'codegem:reject-all': { label: 'Reject All Changes to Cells', ...forAll('reject') },
    'codegem:run-outdated': {
      label: 'Run Out-of-Date Cells',
      isEnabled: () => !!review()?.outdated.length,
      execute: () => review()!.runOutdated()
    }
  };
}
