import { h, icon, iconButton } from "./elements.js";

const PAGE = 20; // entries fetched at a time

/** The conversation. It scrolls along unless the user has scrolled up. */
export class Feed {
  #entries = new Map();
  #earlierCount = 0;
  #following = true;
  #lastTop = 0;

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
    const observer = new ResizeObserver(() => this.#following && this.follow());
    observer.observe(this.list);
    observer.observe(node);
  }
}

/** One prompt or command, and what came of it. */
class Entry {
  #blocks = 0;
  #pendingHtml = "";
  #questionId;

  constructor(data, send) {
    this.send = send;
    this.settled = h("div");
    this.pending = h("div", { ariaLive: "off" });
    this.question = h("div.cg-approval", { role: "group", ariaLabel: "Question from CodeGem" });
    this.ending = h("div.cg-ending");
    const undo = () => send({ kind: "undo", entry: data.id });
    this.undo = h(
      "button.cg-undo",
      { title: "Take back this turn’s changes", onclick: undo },
      icon("undo"),
      "Undo",
    );
    const images = data.images.map((src) => h("img", { src, alt: "Attached image" }));
    const prompt = h("div.cg-prompt", {}, ...images, ...withMentions(data.prompt));
    this.node = h(
      "article.cg-entry",
      {},
      prompt,
      this.settled,
      this.pending,
      this.question,
      this.ending,
      this.undo,
    );
    this.update(data);
  }

  update({ start, settled, pending, question, ending, undoable }) {
    // A view that has just fetched the history may have some of these blocks already.
    this.settled.append(this.#rendered(settled.slice(this.#blocks - start).join("")));
    this.#blocks = Math.max(this.#blocks, start + settled.length);
    this.#showPending(pending);
    this.#showQuestion(question);
    this.ending.textContent = ending;
    this.undo.hidden = !undoable;
  }

  #showPending(html) {
    if (html !== this.#pendingHtml) {
      const wasOpen = this.pending.querySelector("details")?.open;
      this.pending.replaceChildren(this.#rendered((this.#pendingHtml = html)));
      if (wasOpen) this.pending.querySelector("details")?.setAttribute("open", "");
    }
  }

  #showQuestion(question) {
    if (question?.id === this.#questionId) return;
    this.#questionId = question?.id;
    if (this.question.contains(document.activeElement)) {
      this.node.closest(".cg-panel").querySelector("textarea").focus(); // its button is about to go
    }
    this.question.replaceChildren();
    if (question) {
      const button = (option) =>
        h(
          "button.cg-button",
          { onclick: () => this.send({ kind: "answer", question: question.id, option }) },
          option,
        );
      this.question.append(
        h("div", { innerHTML: question.html }),
        h("div.cg-options", {}, ...question.options.map(button)),
      );
    }
  }

  #rendered(innerHTML) {
    const { content } = h("template", { innerHTML });
    content
      .querySelectorAll("a")
      .forEach((link) => Object.assign(link, { target: "_blank", rel: "noopener noreferrer" }));
    content.querySelectorAll("pre.cg-code").forEach((code) => this.#addCodeButtons(code));
    return content;
  }

  #addCodeButtons(code) {
    const buttons = h(
      "div.cg-code-buttons",
      {},
      confirming("copy", "Copy code", () => copy(code)),
    );
    const magic = code.matches(".language-bash, .language-sh") ? "%%bash\n" : "";
    if (magic || code.matches(".language-python, .language-py, .language-ipython, .language-text")) {
      const insert = () => this.send({ kind: "insert", source: magic + code.textContent });
      buttons.append(h("span.cg-needs-link", {}, iconButton("insert", "Insert as cell", insert)));
    }
    const box = h("div.cg-code-box");
    code.replaceWith(box);
    box.append(code, buttons);
  }
}

function withMentions(text) {
  return text
    .split(/((?<![\w@])@[\w./~+-]*\w|^\/\w+(?!\S))/)
    .map((part, at) => (at % 2 ? h("b", {}, part) : part));
}

/** A button that shows a tick for a moment. */
function confirming(name, label, action) {
  const button = iconButton(name, label, async () => {
    await action();
    button.replaceChildren(icon("done"));
    setTimeout(() => button.replaceChildren(icon(name)), 1200);
  });
  return button;
}

async function copy(code) {
  if (navigator.clipboard) return navigator.clipboard.writeText(code.textContent);
  getSelection().selectAllChildren(code); // a remote server over plain HTTP has no clipboard API
  document.execCommand("copy");
}
