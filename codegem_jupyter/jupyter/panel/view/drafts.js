const MOST_SENT = 50;
const EMPTY = { typed: "", images: [], cell: undefined };

/** The prompt being written and those that were sent. All but their images outlast a reload. */
export class Drafts {
  current = EMPTY;
  #sent = [];
  #at = 0; // in `#sent`, while the user is going through it
  #key;

  /** Take up what this notebook's panel held before the reload. Returns whether there is a draft to show. */
  open(notebook) {
    const isFirst = !this.#key;
    this.#key = `codegem:drafts:${notebook}`;
    const [current, ...sent] = (isFirst && this.#stored()) || [];
    this.#sent.unshift(...sent);
    this.#at += sent.length;
    if (!current?.typed || this.current.typed) return false;
    this.current = { ...current, cell: this.current.cell ?? current.cell };
    return true;
  }

  change(fields) {
    this.current = { ...this.current, ...fields };
    this.#at = this.#sent.length;
    this.#store();
  }

  markSent() {
    this.#sent = [...this.#sent, this.current].slice(-MOST_SENT);
    this.change(EMPTY);
  }

  /** Go back or forth among the sent ones, unless that would lose something. Returns whether it did. */
  step(by) {
    const { typed, images, cell } = this.current;
    const isNew = this.#at === this.#sent.length && (typed || images.length || cell);
    const at = this.#at + by;
    if (isNew || at < 0 || at > this.#sent.length) return false;
    [this.#at, this.current] = [at, this.#sent[at] ?? EMPTY];
    return true;
  }

  #stored() {
    try {
      return JSON.parse(sessionStorage.getItem(this.#key));
    } catch {
      return null; // a sandboxed frame has no storage
    }
  }

  #store() {
    const all = [this.current, ...this.#sent].map((draft) => ({ ...draft, images: [] }));
    try {
      if (this.#key) sessionStorage.setItem(this.#key, JSON.stringify(all));
    } catch {
      // It is full, or there is none. The drafts then last as long as the page.
    }
  }
}
