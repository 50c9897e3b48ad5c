/** Shows a `%%codegem` cell as the prose that it is, not as broken Python. */

import { EditorState, Extension, Prec, Text } from '@codemirror/state';
import { Decoration, DecorationSet, EditorView } from '@codemirror/view';

const MARKS = /^\s*%%codegem\b|(?<=\s)@[\w./-]*\w/g;
const mark = Decoration.mark({ class: 'codegem-mark' });

export function isPrompt(source: string): boolean {
  return /^\s*%%?codegem\b/.test(source);
}

function isProse(doc: Text): boolean {
  return /^\s*%%codegem\b/.test(doc.sliceString(0, 100));
}

function marks(doc: Text): DecorationSet {
  const matches = isProse(doc) ? [...doc.toString().matchAll(MARKS)] : [];
  return Decoration.set(matches.map(match => mark.range(match.index, match.index + match[0].length)));
}

export const prose: Extension = [
  EditorView.contentAttributes.compute(['doc'], ({ doc }) => ({
    class: isProse(doc) ? 'codegem-prose cm-lineWrapping' : ''
  })),
  EditorView.decorations.compute(['doc'], ({ doc }) => marks(doc)),
  // An apostrophe opens no string here.
  Prec.highest(
    EditorState.languageData.of(({ doc }) => (isProse(doc) ? [{ closeBrackets: { brackets: [] } }] : []))
  )
];
