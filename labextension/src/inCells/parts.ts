/** The pieces that are put into cells: rows, buttons and diffs. */

import { language } from '@codemirror/language';
import { getOriginalDoc, unifiedMergeView } from '@codemirror/merge';
import { Compartment, EditorState, Extension } from '@codemirror/state';
import { EditorView } from '@codemirror/view';
import { Cell } from '@jupyterlab/cells';
import { CodeMirrorEditor, jupyterTheme } from '@jupyterlab/codemirror';
import { PanelLayout, Widget } from '@lumino/widgets';

const slot = new Compartment();
export const diffSlot = slot.of([]);

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

export function button(label: string, act: () => unknown, className = ''): HTMLButtonElement {
  const node = element('button', `codegem-button ${className}`, label);
  node.addEventListener('click', act);
  return node;
}

/** A row above or below a cell's editor, or with `end` below its outputs. */
export function addRow(cell: Cell, place: 'above' | 'below' | 'end', node: HTMLElement): Widget {
  const row = new Widget({ node: element('div', 'codegem-row', node) });
  // Else the notebook would take Enter and Escape.
  row.node.dataset.lmSuppressShortcuts = '';
  void cell.ready.then(() => {
    const layout = cell.layout as PanelLayout | null;
    if (layout && !row.isDisposed) {
      const input = layout.widgets.findIndex(each => each.hasClass('jp-Cell-inputWrapper'));
      layout.insertWidget({ above: input, below: input + 1, end: layout.widgets.length }[place], row);
    }
  });
  return row;
}

export function viewOf(cell: Cell): EditorView | undefined {
  return cell.isDisposed ? undefined : (cell.editor as CodeMirrorEditor | null)?.editor;
}

function diffFrom(original: string): Extension {
  return unifiedMergeView({ original, mergeControls: false, gutter: false });
}

/** In the cell's own editor, where the user can go on typing. Null takes the diff away. */
export function showDiff(cell: Cell, original: string | null): void {
  const view = viewOf(cell);
  const isShown = view && [slot.get(view.state) ?? []].flat().length > 0;
  if (!view || (isShown ? getOriginalDoc(view.state).toString() : null) === original) {
    return;
  }
  view.dispatch({ effects: slot.reconfigure([]) }); // a field that stays would keep its old text
  if (original !== null) {
    view.dispatch({ effects: slot.reconfigure(diffFrom(original)) });
  }
}

/** A diff that is only looked at, coloured as `cell` is. */
export function diffView(cell: Cell, original: string): EditorView {
  const syntax = viewOf(cell)?.state.facet(language) ?? [];
  const fixed = [EditorState.readOnly.of(true), EditorView.editable.of(false)];
  return new EditorView({ doc: original, extensions: [jupyterTheme, syntax, fixed, diffFrom(original)] });
}
