/** The cells and files that the panel names: cells get their numbers, and a click goes there. */

import { PathExt } from '@jupyterlab/coreutils';
import { NotebookPanel } from '@jupyterlab/notebook';

/** Returns the function to call when cells have moved. */
export function linkPlaces(chat: HTMLElement, notebook: () => NotebookPanel | null): () => void {
  const renumber = () => {
    const panel = notebook();
    const names = chat.querySelectorAll<HTMLElement>('.cg-cell');
    names.forEach(name => panel && number(name, indexOf(name, panel)));
  };
  const follow = (event: Event) => {
    const place = (event.target as Element).closest<HTMLElement>('.cg-cell, a.cg-file');
    const panel = notebook();
    if (place && panel) {
      event.preventDefault();
      place.matches('a') ? openFile(place, panel) : void showCell(indexOf(place, panel), panel);
    }
  };
  new MutationObserver(renumber).observe(chat, { childList: true, subtree: true });
  chat.addEventListener('click', follow);
  chat.addEventListener('keydown', event => {
    if (event.key === 'Enter' && (event.target as Element).matches('.cg-cell')) {
      follow(event);
    }
  });
  return renumber;
}

/** A copy of a notebook has the same ids, so the name counts too. */
function indexOf({ dataset }: HTMLElement, { content, context }: NotebookPanel): number {
  const name = PathExt.basename(context.localPath);
  const isHere = !dataset.notebook || PathExt.basename(dataset.notebook) === name;
  return isHere ? content.widgets.findIndex(cell => cell.model.id === dataset.cell) : -1;
}

function number(name: HTMLElement, index: number): void {
  const text = index < 0 ? 'a cell' : `cell ${index + 1}`;
  if (name.textContent !== text) {
    name.textContent = text; // only then, since each change comes back through the observer
  }
  Object.assign(name, index < 0 ? { role: null, tabIndex: -1 } : { role: 'link', tabIndex: 0 });
}

async function showCell(index: number, panel: NotebookPanel): Promise<void> {
  if (index >= 0) {
    panel.content.deselectAll();
    panel.content.activeCellIndex = index;
    await panel.content.scrollToItem(index);
    panel.activate();
  }
}

/** The notebook's own handler for links wants an element to listen on, so it gets one for this click. */
function openFile(link: HTMLElement, { content, context }: NotebookPanel): void {
  const [file, place] = link.getAttribute('href')!.split('#');
  const path = PathExt.join(PathExt.dirname(context.path), decodeURIComponent(file));
  const proxy = document.body.appendChild(document.createElement('span'));
  content.rendermime.linkHandler?.handleLink(proxy, path, `#${place}`);
  proxy.click();
  proxy.remove();
}
