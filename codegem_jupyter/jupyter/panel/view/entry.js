import { h, icon, iconButton, morph } from "./elements.js";

const COMMAND = /^\/\w+(?!\S)/;

/** One prompt or command, and what came of it. */
export class Entry {
  #blocks = 0;
  #pendingHtml = "";
  #questionId;

  constructor(data, send) {
    this.send = send;
    this.settled = h("div");
    this.pending = h("div", { ariaLive: "off" });
    this.question = h("div.cg-approval", { role: "group", ariaLabel: "Question from CodeGem" });
    this.ending = h("div.cg-ending");
    this.undone = h("div.cg-undone");
    const retry = () => send({ kind: "retry", entry: data.id });
    this.retry = h("button.cg-retry", { title: "Send this again", onclick: retry }, icon("retry"), "Retry");
    const undo = () => send({ kind: "undo", entry: data.id });
    this.undo = h(
      "button.cg-undo",
      { title: "Take back this turn’s changes", onclick: undo },
      icon("undo"),
      "Undo",
    );
    const images = data.images.map((src) => h("img", { src, alt: "Attached image" }));
    const prompt = h("div.cg-prompt", {}, ...images, ...marked(data));
    this.node = h(
      "article.cg-entry",
      {},
      prompt,
      this.settled,
      this.pending,
      this.question,
      this.ending,
      this.undone,
      h("div.cg-actions", {}, this.retry, this.undo),
    );
    this.node.classList.toggle("cg-command", COMMAND.test(data.prompt));
    this.update(data);
  }

  update({ start, settled, pending, question, ending, retry, undoable, undone }) {
    // A view that has just fetched the history may have some of these blocks already.
    this.settled.append(this.#rendered(settled.slice(this.#blocks - start).join("")));
    this.#blocks = Math.max(this.#blocks, start + settled.length);
    this.#showPending(pending);
    this.#showQuestion(question);
    this.ending.textContent = ending;
    this.undone.textContent = undone;
    this.retry.hidden = !retry;
    this.undo.hidden = !undoable;
  }

  #showPending(html) {
    if (html !== this.#pendingHtml) morph(this.pending, this.#rendered((this.#pendingHtml = html)));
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

/** The prompt with its `@names` and its command in bold, and the cell that it is about as a link. */
function marked({ prompt, cell }) {
  const bold = (text) =>
    text
      .split(/((?<![\w@])@[\w./~+-]*\w|^\/\w+(?!\S))/)
      .map((part, at) => (at % 2 ? h("b", {}, part) : part));
  const [, before, name, after] = (cell && prompt.match(/^(.*?)(cell \d+)(.*)$/s)) || [];
  if (!name) return bold(prompt);
  const link = h("span.cg-cell", {}, name);
  link.dataset.cell = cell;
  return [before, link, ...bold(after)];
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
