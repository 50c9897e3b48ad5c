import { ILayoutRestorer, JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { EditorExtensionRegistry, IEditorExtensionRegistry } from '@jupyterlab/codemirror';
import { ICompletionProviderManager } from '@jupyterlab/completer';
import { IDocumentWidgetOpener } from '@jupyterlab/docmanager';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { offerButtons } from './approvals';
import { Documents, Message } from './documents';
import { hasFailed, offerFixes } from './fixButton';
import { cellCommands } from './inCells/commands';
import { diffSlot } from './inCells/parts';
import { Suggestions } from './inCells/suggestions';
import { Link } from './link';
import { isPrompt, prose } from './prose';
import { gemIcon, Sidebar } from './sidebar';
import { Windows } from './windows';

/** Link every notebook to its kernel. Two views of one notebook share a link. */
function linkNotebooks(tracker: INotebookTracker, windows: Windows): (panel: NotebookPanel) => Link {
  const links = new WeakMap<object, Link>();
  const linkOf = ({ context }: NotebookPanel) =>
    links.get(context) ?? links.set(context, new Link(context, windows)).get(context)!;
  tracker.widgetAdded.connect((_, panel) => {
    const link = linkOf(panel);
    const hasOtherView = () => tracker.find(other => other !== panel && other.context === panel.context);
    panel.disposed.connect(() => hasOtherView() || link.send({ kind: 'bye' }));
  });
  // Run All does not wait for the link, and another window may have taken the kernel's attention.
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    if (notebook.parent instanceof NotebookPanel && isPrompt(cell.model.sharedModel.getSource())) {
      void linkOf(notebook.parent).connect();
    }
  });
  return linkOf;
}

function chatCommands(app: JupyterFrontEnd, tracker: INotebookTracker, sidebar: Sidebar) {
  const tell = (message: Message) => {
    if (!sidebar.isVisible) {
      app.shell.activateById(sidebar.id);
    }
    sidebar.tell(message);
  };
  const activeCell = () => {
    const { activeCell, activeCellIndex } = tracker.currentWidget!.content;
    return { id: activeCell!.model.id, label: `Cell ${activeCellIndex + 1}` };
  };
  return {
    'codegem:chat': {
      label: 'Chat with CodeGem',
      execute: () => tell({ kind: 'focus' })
    },
    'codegem:new': {
      label: 'New CodeGem Conversation',
      isEnabled: () => !!tracker.currentWidget,
      execute: () => tell({ kind: 'new' })
    },
    'codegem:ask': {
      label: 'Ask About This Cell',
      isEnabled: () => !!tracker.activeCell,
      execute: () => tell({ kind: 'ask', cell: activeCell() })
    },
    'codegem:fix': {
      label: 'Fix with CodeGem',
      isEnabled: () => !!tracker.activeCell && hasFailed(tracker.activeCell.model),
      execute: () => tell({ kind: 'fix', cell: activeCell() })
    }
  };
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'codegem-jupyter:plugin',
  description: 'Docks the CodeGem chat and links its tools to open documents.',
  autoStart: true,
  requires: [INotebookTracker, IEditorExtensionRegistry, IDocumentWidgetOpener],
  optional: [ICommandPalette, ILayoutRestorer, ICompletionProviderManager],
  activate(
    app: JupyterFrontEnd,
    tracker: INotebookTracker,
    editors: IEditorExtensionRegistry,
    opener: IDocumentWidgetOpener,
    palette: ICommandPalette | null,
    restorer: ILayoutRestorer | null,
    completer: ICompletionProviderManager | null
  ) {
    const windows = new Windows(new Documents(opener, app.serviceManager.contents));
    const linkOf = linkNotebooks(tracker, windows);
    const sidebar = new Sidebar(linkOf);
    app.shell.add(sidebar, 'right', { rank: 50 });
    restorer?.add(sidebar, sidebar.id);
    sidebar.follow(tracker.currentWidget);
    tracker.currentChanged.connect((_, notebook) => sidebar.follow(notebook));

    const commands = { ...chatCommands(app, tracker, sidebar), ...cellCommands(tracker, linkOf) };
    for (const [command, options] of Object.entries(commands)) {
      app.commands.addCommand(command, { ...options, icon: args => (args.isPalette ? undefined : gemIcon) });
      palette?.addItem({ command, category: 'CodeGem', args: { isPalette: true } });
    }
    offerFixes(app, tracker);
    offerButtons();
    completer?.registerInlineProvider(new Suggestions(linkOf));
    editors.addExtension({
      name: 'codegem:prose',
      factory: ({ inline }) =>
        inline ? EditorExtensionRegistry.createImmutableExtension([prose, diffSlot]) : null
    });
  }
};

export default plugin;
