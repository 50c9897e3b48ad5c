import { h } from "./elements.js";
import { Entry } from "./entry.js";

const PAGE = 20; // entries fetched at a time

/** The conversation. It scrolls along unless the user has scrolled up. */
export class Feed {
  #entries = new Map();
  #earlierCount = 0;
  #following = true;
  #lastTop = 0;
  #isPressed = false;

  constructor(send) {
    this.send = send;
    this.earlier = h("button.cg-earlier", {
      hidden: true,
      onclick: () => this.load(this.#entries.size + PAGE),
    });
    // MathJax would turn "$5 and $6" into a formula.
    this.list = h("div.cg-entries.tex2jax_ignore.mathjax_ignore");
    this.node = h(
      "div.cg-feed",
      { role: "log", ariaLabel: "Conversation", tabIndex: 0 },
      this.earlier,
      this.list,
    );
    this.#trackScrolling();
  }

  load(count = PAGE) {
    this.send({ kind: "history", count });
  }

  follow() {
    this.#following = true;
    this.node.scrollTop = this.node.scrollHeight;
    this.#lastTop = this.node.scrollTop;
  }

  show({ entries, earlier }) {
    const fromEnd = this.node.scrollHeight - this.node.scrollTop;
    this.#entries.clear();
    this.list.replaceChildren();
    entries.forEach((entry) => this.#append(entry));
    this.#showEarlier(earlier);
    this.node.scrollTop = this.node.scrollHeight - fromEnd;
  }

  /** The oldest entries make room, unless the user may be reading them. So the page never slows down. */
  add(data) {
    this.#append(data);
    if (!this.#following) return;
    for (const [id, entry] of [...this.#entries].slice(0, -PAGE)) {
      entry.node.remove();
      this.#entries.delete(id);
      this.#showEarlier(this.#earlierCount + 1);
    }
    this.follow();
  }

  update(data) {
    this.#entries.get(data.id)?.update(data);
  }

  #append(data) {
    const entry = new Entry(data, this.send);
    this.#entries.set(data.id, entry);
    this.list.append(entry.node);
  }

  #showEarlier(count) {
    this.#earlierCount = count;
    Object.assign(this.earlier, { hidden: !count, textContent: `Show earlier (${count})` });
  }

  #trackScrolling() {
    const { node } = this;
    node.onscroll = () => {
      const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 24;
      // Growth alone must not count as scrolling up.
      this.#following = atEnd || (this.#following && node.scrollTop >= this.#lastTop);
      this.#lastTop = node.scrollTop;
    };
    // What the user unfolds should stay in sight.
    node.onclick = ({ target }) => {
      if (target.closest("summary")) this.#following = false;
    };
    // A button must not move away between the press and the release.
    node.onpointerdown = () => (this.#isPressed = true);
    node.onpointerup = node.onpointerleave = () => (this.#isPressed = false);
    const observer = new ResizeObserver(() => this.#following && !this.#isPressed && this.follow());
    observer.observe(this.list);
    observer.observe(node);
  }
}
