/** The notebooks and text files that are open in this window, and the kernel's requests to them. */

import { IDocumentWidgetOpener } from '@jupyterlab/docmanager';
import { DocumentRegistry, IDocumentWidget } from '@jupyterlab/docregistry';
import { INotebookModel, NotebookPanel } from '@jupyterlab/notebook';
import { Contents } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';
import { Signal } from '@lumino/signaling';

import { cellsOf, changeCells, extrasOf } from './cells';
import { OpenText } from './texts';

export type Message = { kind: string } & Record<string, any>;
export type Answer = { result: unknown } | { error: string } | { gone: true };

export interface Listed {
  id: string;
  path: string;
  is_notebook: boolean;
  is_shared: boolean;
  is_unsaved: boolean;
}

interface Entry {
  context: DocumentRegistry.Context;
  views: Set<IDocumentWidget>;
  text?: OpenText;
  lastChange?: string;
}

export class Documents {
  readonly listChanged = new Signal<this, void>(this);

  private readonly ids = new WeakMap<object, string>();
  private readonly entries = new Map<string, Entry>();

  constructor(
    opener: IDocumentWidgetOpener,
    private readonly contents: Contents.IManager
  ) {
    opener.opened.connect((_, view) => void view.context.ready.then(() => this.add(view)));
  }

  idOf(context: object): string {
    return this.ids.get(context) ?? this.ids.set(context, UUID.uuid4()).get(context)!;
  }

  /** From the server's root; null on a drive that is not the kernel's disk. */
  pathOf({ path }: { path: string }): string | null {
    return ['', 'RTC'].includes(this.contents.driveName(path)) ? this.contents.localPath(path) : null;
  }

  has(id: string): boolean {
    return this.entries.has(id);
  }

  list(): Listed[] {
    return [...this.entries].flatMap(([id, { context, text }]) => {
      const path = this.pathOf(context);
      const { collaborative, dirty } = context.model;
      return path ? { id, path, is_notebook: !text, is_shared: !!collaborative, is_unsaved: dirty } : [];
    });
  }

  async answer(request: Message): Promise<Answer> {
    const entry = this.entries.get(request.document);
    try {
      return entry ? { result: (await this.fulfil(entry, request)) ?? null } : { gone: true };
    } catch (error) {
      return { error: (error as Error).message };
    }
  }

  private add(view: IDocumentWidget): void {
    const { context } = view;
    const isNotebook = 'cells' in context.model;
    const isText = context.contentsModel?.format !== 'base64' && 'updateSource' in context.model.sharedModel;
    if (view.isDisposed || !(isNotebook || isText)) {
      return;
    }
    const id = this.idOf(context);
    const announce = () => this.listChanged.emit();
    if (!this.entries.has(id)) {
      const text = isNotebook
        ? undefined
        : new OpenText(context as DocumentRegistry.CodeContext, this.contents);
      this.entries.set(id, { context, views: new Set(), text });
      context.pathChanged.connect(announce);
      context.model.stateChanged.connect(announce);
      context.disposed.connect(() => this.entries.delete(id) && announce());
      announce();
    }
    const { views } = this.entries.get(id)!;
    views.add(view);
    view.disposed.connect(() => views.delete(view));
  }

  private fulfil(entry: Entry, request: Message): unknown {
    const notebook = entry.context.model as INotebookModel;
    if (request.revokes && request.revokes !== entry.lastChange) {
      return;
    }
    switch (request.kind) {
      case 'selection':
        return [...entry.views].find(view => view instanceof NotebookPanel)?.content.activeCell?.model.id;
      case 'cells':
        return cellsOf(notebook, request.outputs);
      case 'extras':
        return extrasOf(notebook, request.ids);
      case 'apply':
        changeCells(notebook, request.changes);
        return (entry.lastChange = request.id);
      case 'text':
        return entry.text!.read(request.only_unsaved);
      case 'replace':
        entry.text!.replace(request.old, request.splices);
        return (entry.lastChange = request.id);
      case 'save':
        return entry.text!.save();
      case 'saved':
        return entry.text!.markSaved(request.text);
      case 'close':
        return entry.views.forEach(view => view.dispose());
    }
  }
}
