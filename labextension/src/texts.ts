/** Reads and changes a text file that is open. `workspace/storage.py` decides what it is to hold. */

import { DocumentRegistry } from '@jupyterlab/docregistry';
import { Contents } from '@jupyterlab/services';

/** They come last first, so that each one's offsets hold when it is made. */
export type Splice = [start: number, end: number, text: string];

interface SharedText {
  updateSource(start: number, end: number, text: string): void;
  transact(work: () => void): void;
}

/** Only what differs is replaced, so cursors stay where they are. */
export function splice(shared: SharedText, splices: Splice[]): void {
  shared.transact(() => splices.forEach(each => shared.updateSource(...each)));
}

export class OpenText {
  /** The text as it was last loaded or saved, which tells the user's typing from a change on disk. */
  private saved: string;

  constructor(
    private readonly context: DocumentRegistry.CodeContext,
    private readonly contents: Contents.IManager
  ) {
    this.saved = this.text;
    context.fileChanged.connect((_, file) => void this.onFileChanged(file).catch(() => undefined));
  }

  /** A shared document has no `saved` text: its server reconciles it with the disk. */
  read(onlyUnsaved: boolean): { text: string; saved: string | null } | null {
    const { text } = this;
    const saved = this.context.model.collaborative ? null : this.saved;
    return onlyUnsaved && text === saved ? null : { text, saved };
  }

  replace(old: string, splices: Splice[]): void {
    if (this.text !== old) {
      throw new Error('the user has just typed in it. Read it again');
    }
    splice(this.context.model.sharedModel, splices);
  }

  /** Have the server of a shared document save it now. */
  async save(): Promise<void> {
    this.adopt(await this.fetch());
    await this.context.save();
  }

  /** The kernel has saved `text` for us. */
  async markSaved(text: string): Promise<void> {
    const file = await this.fetch();
    if (this.context.model.collaborative) {
      this.adopt(file);
    } else if (withLineFeeds(file.content) === text) {
      this.saved = text;
      this.adopt(file);
      this.context.model.dirty = this.text !== text;
    }
  }

  private get text(): string {
    return this.context.model.sharedModel.getSource();
  }

  private async onFileChanged(known: Partial<Contents.IModel>): Promise<void> {
    const file = await this.fetch();
    if (file.last_modified !== known.last_modified) {
      return;
    }
    this.saved = withLineFeeds(file.content);
    if (this.context.model.collaborative) {
      this.adopt(file); // the kernel may have put its line endings back
    }
  }

  private fetch(): Promise<Contents.IModel> {
    const options = { type: 'file', format: 'text', content: true, hash: true } as const;
    return this.contents.get(this.context.localPath, options);
  }

  /** Else the next save asks about a changed file. The public way, `revert`, would move the cursor. */
  private adopt(file: Contents.IModel): void {
    (this.context as any)._updateContentsModel?.({ ...file, path: this.context.path });
  }
}

/** As JupyterLab loads a file. */
function withLineFeeds(text: string): string {
  return text.replaceAll(text.includes('\r\n') ? '\r\n' : '\r', '\n');
}
