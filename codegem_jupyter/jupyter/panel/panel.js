// The chat panel, as an anywidget module. `chat.py` holds the state, and renders every reply as safe HTML.
// All other text reaches the page through `textContent`.

const PAGE = 40; // entries fetched at a time
const LONGEST_SIDE = 1600; // pixels of an attached image
const MOST_BYTES = 8_000_000; // of one message; Jupyter's server drops a connection at 10 MiB

const ICONS = {
  gem: "M6.5 4h11L22 9.5 12 21 2 9.5zM2 9.5h20M10 4 8 9.5 12 21l4-11.5L14 4",
  add: "M12 5v14M5 12h14",
  open: "m7 10 5 5 5-5",
  close: "m7 7 10 10M17 7 7 17",
  send: "M12 19V5m-6 6 6-6 6 6",
  stop: "M8 8h8v8H8z",
  image: "M4 5h16v14H4zm0 11 5-5 5 5 2-2 4 4M15.5 9h.01",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  done: "m5 12 5 5 9-10",
  insert: "M4 4h16v6H4zm8 10v7m-3.5-3.5h7",
  undo: "M9 14 4 9l5-5M4 9h10a5.5 5.5 0 0 1 0 11h-3",
};

const SUGGESTIONS = ["Explain this notebook", "Find mistakes in my analysis", "Summarise and plot @"];

function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

function icon(name) {
  return h("span.cg-icon", {
    innerHTML: `<svg viewBox="0 0 24 24" aria-hidden="true"><path d="${ICONS[name]}"/></svg>`,
  });
}

function iconButton(name, label, onclick) {
  return h("button.cg-icon-button", { title: label, ariaLabel: label, onclick }, icon(name));
}

/** The conversation. It scrolls along unless the user has scrolled up. */
class Feed {
  #entries = new Map();
  #following = true;

  constructor(send) {
    this.send = send;
    this.earlier = h("button.cg-earlier", { hidden: true, onclick: () => this.load(this.#entries.size + PAGE) });
    // MathJax would turn "$5 and $6" into a formula.
    this.list = h("div.cg-entries.tex2jax_ignore.mathjax_ignore");
    this.node = h("div.cg-feed", { role: "log", ariaLabel: "Conversation", tabIndex: 0 }, this.earlier, this.list);
    this.#trackScrolling();
  }

  load(count = PAGE) {
    this.send({ kind: "history", count });
  }

  follow() {
    this.#following = true;
    this.node.scrollTop = this.node.scrollHeight;
  }

  show({ entries, earlier }) {
    const fromEnd = this.node.scrollHeight - this.node.scrollTop;
    this.#entries.clear();
    this.list.replaceChildren();
    entries.forEach((entry) => this.add(entry));
    Object.assign(this.earlier, { hidden: !earlier, textContent: `Show earlier (${earlier})` });
    this.node.scrollTop = this.node.scrollHeight - fromEnd;
  }

  add(data) {
    const entry = new Entry(data, this.send);
    this.#entries.set(data.id, entry);
    this.list.append(entry.node);
  }

  update(data) {
    this.#entries.get(data.id)?.update(data);
  }

  #trackScrolling() {
    const { node } = this;
    let lastTop = 0;
    node.onscroll = () => {
      const atEnd = node.scrollHeight - node.scrollTop - node.clientHeight < 24;
      // Growth alone must not count as scrolling up.
      this.#following = atEnd || (this.#following && node.scrollTop >= lastTop);
      lastTop = node.scrollTop;
    };
    // What the user unfolds should stay in sight.
    node.onclick = ({ target }) => void (target.closest("summary") && (this.#following = false));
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
    this.undo = h("button.cg-undo", { title: "Take back this turn’s changes", onclick: undo }, icon("undo"), "Undo");
    const images = data.images.map((src) => h("img", { src, alt: "Attached image" }));
    const prompt = h("div.cg-prompt", {}, ...images, ...withMentions(data.prompt));
    this.node = h("article.cg-entry", {}, prompt, this.settled, this.pending, this.question, this.ending, this.undo);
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
    if (this.question.contains(document.activeElement)) this.node.closest(".cg-panel").querySelector("textarea").focus();
    this.question.replaceChildren();
    if (question) {
      const button = (option) =>
        h("button.cg-button", { onclick: () => this.send({ kind: "answer", question: question.id, option }) }, option);
      this.question.append(h("div", { innerHTML: question.html }), h("div.cg-options", {}, ...question.options.map(button)));
    }
  }

  #rendered(innerHTML) {
    const { content } = h("template", { innerHTML });
    content.querySelectorAll("a").forEach((link) => Object.assign(link, { target: "_blank", rel: "noopener noreferrer" }));
    content.querySelectorAll("pre.cg-code").forEach((code) => this.#addCodeButtons(code));
    return content;
  }

  #addCodeButtons(code) {
    const buttons = h("div.cg-code-buttons", {}, confirming("copy", "Copy code", () => copy(code)));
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
  return text.split(/((?<![\w@])@[\w./~+-]*\w|^\/\w+(?!\S))/).map((part, at) => (at % 2 ? h("b", {}, part) : part));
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

/** The list under a picker or over the prompt. The focus stays on its owner, which passes on the keys. */
class Menu {
  #items = [];
  #selected = 0;

  constructor(send, id) {
    this.send = send;
    this.node = h("div.cg-menu", { id, role: "listbox", hidden: true, onmousedown: (event) => event.preventDefault() });
  }

  /** `topic` is the name of a picker, or the word to complete. */
  open(topic, owner, choose) {
    const isCompletion = owner.matches("textarea");
    if (owner !== this.owner) this.close();
    Object.assign(this, { topic, owner, choose });
    this.#items = []; // those of the last keystroke no longer fit
    owner.closest(".cg-anchor").append(this.node);
    owner.setAttribute("aria-controls", this.node.id);
    this.node.ariaLabel = isCompletion ? "Completions" : owner.ariaLabel;
    if (!isCompletion) this.#say("Looking…");
    this.send({ kind: "menu", topic });
  }

  close() {
    this.owner?.removeAttribute("aria-activedescendant");
    if (this.owner?.matches("button")) this.owner.ariaExpanded = "false";
    this.topic = this.owner = undefined;
    this.node.hidden = true;
  }

  show({ topic, items }) {
    if (topic !== this.topic) return;
    this.#items = items;
    if (!items.length) return this.owner.matches("textarea") ? this.close() : this.#say("None yet");
    this.node.replaceChildren(...items.map((item, at) => this.#option(item, at)));
    this.node.hidden = false;
    this.#select(Math.max(0, items.findIndex((item) => item.current)));
  }

  /** Whether the key was the menu's. */
  takes(event) {
    const count = this.#items.length;
    const step = { ArrowDown: 1, ArrowUp: count - 1 }[event.key];
    if (this.node.hidden || event.shiftKey) return false;
    if (event.key === "Escape") this.close();
    else if (count && step !== undefined) this.#select((this.#selected + step) % count);
    else if (count && this.#isChosenBy(event.key)) this.#take(this.#items[this.#selected]);
    else return false;
    event.preventDefault();
    return true;
  }

  #isChosenBy(key) {
    if (!this.owner.matches("textarea")) return key === "Enter" || key === " ";
    // Enter sends a word that is already whole.
    return key === "Tab" || (key === "Enter" && this.#items[this.#selected].text.trim() !== this.topic);
  }

  #say(text) {
    this.owner.ariaExpanded = "true";
    this.node.replaceChildren(h("div.cg-menu-note", {}, text));
    this.node.hidden = false;
  }

  #option(item, at) {
    const properties = { id: `${this.node.id}-${at}`, role: "option", onclick: () => this.#take(item) };
    const label = h("span.cg-label", {}, item.label);
    return h("div.cg-option", properties, label, item.current && icon("done"), item.detail && h("small", {}, item.detail));
  }

  #select(index) {
    this.#selected = index;
    [...this.node.children].forEach((option, at) => (option.ariaSelected = String(at === index)));
    this.owner.setAttribute("aria-activedescendant", this.node.children[index].id);
    this.node.children[index].scrollIntoView({ block: "nearest" });
  }

  #take(item) {
    const { choose } = this;
    this.close();
    choose(item);
  }
}

/** A button that shows a choice, and opens the menu to change it. */
function picker(topic, label, menu) {
  const button = h(`button.cg-picker.cg-${topic}`, { role: "combobox", ariaLabel: label, ariaExpanded: "false" });
  button.append(h("span.cg-label"), icon("open"));
  button.onclick = () => {
    button.focus(); // Safari does not
    menu.owner === button ? menu.close() : menu.open(topic, button, (item) => item.current || menu.send(item.action));
  };
  button.onkeydown = (event) => void menu.takes(event);
  button.onblur = () => menu.owner === button && menu.close();
  button.show = (text) => (button.firstChild.textContent = button.title = text);
  return button;
}

/** The prompt being written, with its images and the cell that it is about. */
class Composer {
  #images = [];
  #cell;
  #last = "";

  constructor(menu, submit, alert) {
    Object.assign(this, { menu, submit, alert });
    this.chips = h("div.cg-chips");
    this.text = h("textarea", {
      rows: 1,
      ariaLabel: "Message to CodeGem",
      placeholder: "Ask, @ to attach, / for commands",
      oninput: () => this.#onInput(),
      onkeydown: (event) => this.#onKey(event),
      onpaste: (event) => this.#onPaste(event),
      onblur: () => menu.owner === this.text && menu.close(),
    });
    const files = h("input", { type: "file", accept: "image/*", multiple: true });
    files.onchange = () => this.#attach([...files.files]).then(() => (files.value = ""));
    this.attachButton = iconButton("image", "Attach an image", () => files.click());
  }

  write(text) {
    this.text.value = text;
    this.text.focus();
    this.#onInput();
  }

  askAbout(cell) {
    this.#cell = cell;
    this.#showChips();
    this.text.focus();
  }

  send() {
    const typed = this.text.value.trim();
    const cell = typed.startsWith("/") ? undefined : this.#cell;
    const text = cell ? `About ${cell.label.toLowerCase()}: ${typed}` : typed;
    const action = { kind: "send", text, images: this.#images, cell: cell?.id };
    if (new Blob([JSON.stringify(action)]).size > MOST_BYTES) {
      this.alert("The message is larger than 8 MB. Remove an image, or attach long text as a file with @.");
    } else if (typed && this.submit(action)) {
      [this.#last, this.#images, this.#cell] = [typed, [], undefined];
      this.#showChips();
      this.write("");
    }
  }

  #onKey(event) {
    if (event.isComposing || this.menu.takes(event)) return;
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      this.send();
    } else if (event.key === "ArrowUp" && !this.text.value) {
      event.preventDefault();
      this.write(this.#last);
    }
  }

  #onInput() {
    const { text, menu } = this;
    text.style.height = "auto";
    text.style.height = text.value ? `${text.scrollHeight}px` : "";
    const end = text.selectionStart;
    const word = text.value.slice(Math.max(0, end - 200), end).match(/^\/\w*$|(?<![\w@])@[\w./~+-]*$/)?.[0];
    if (!word) return menu.close();
    menu.open(word, text, (item) => {
      text.setRangeText(item.text, end - word.length, end, "end");
      this.#onInput();
    });
  }

  #onPaste(event) {
    const { files, types } = event.clipboardData;
    // A spreadsheet copies cells as both text and picture.
    if (files.length && !types.includes("text/plain")) {
      event.preventDefault();
      this.#attach([...files]);
    }
  }

  async #attach(files) {
    for (const file of files) {
      try {
        this.#images.push(await encoded(file));
      } catch {
        this.alert(`${file.name} is not an image that this browser can read. Attach other files with @.`);
      }
    }
    this.#showChips();
  }

  #showChips() {
    const chip = (content, label, remove) =>
      h("span.cg-chip", {}, content, iconButton("close", `Remove ${label}`, () => (remove(), this.askAbout(this.#cell))));
    const images = this.#images.map(({ media_type, data }, at) =>
      chip(h("img", { src: `data:${media_type};base64,${data}`, alt: "Attached image" }), "image", () => this.#images.splice(at, 1)),
    );
    const cells = this.#cell ? [chip(this.#cell.label, this.#cell.label, () => (this.#cell = undefined))] : [];
    this.chips.replaceChildren(...cells, ...images);
  }
}

/** Any picture as a PNG or JPEG of a size that models take. */
async function encoded(file) {
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  const canvas = h("canvas", { width, height });
  canvas.getContext("2d").drawImage(picture, 0, 0, width, height);
  const media_type = file.type === "image/jpeg" ? file.type : "image/png";
  return { media_type, data: canvas.toDataURL(media_type).split(",")[1] };
}

function welcome(composer, chooseModel) {
  const suggestion = (text) => h("button.cg-button", { onclick: () => composer.write(text) }, text.replace("@", "@…"));
  const way = (name, ...how) => h("li", {}, h("b", {}, name), ...how);
  const ways = h(
    "ul",
    {},
    way("Gemma, built in", "Runs on this machine after one download."),
    way("Gemma on your server", "Start Ollama, llama.cpp or LM Studio, and CodeGem finds it."),
    way("Gemini", "Set ", h("code", {}, "GEMINI_API_KEY"), " before you start Jupyter."),
  );
  return h(
    "div.cg-welcome",
    {},
    icon("gem"),
    h("h3", {}, "CodeGem"),
    h("p", {}, "It sees your variables, runs code, and edits files and cells."),
    h("div.cg-suggestions", {}, ...SUGGESTIONS.map(suggestion)),
    h("div.cg-setup", {}, ways, h("button.cg-button.cg-primary", { onclick: chooseModel }, "Choose a model")),
  );
}

function showMeter(meter, { tokens = 0, window, cost }) {
  const share = window ? Math.min(1, tokens / window) : 0;
  const count = new Intl.NumberFormat("en", { notation: "compact" }).format;
  const price = cost ? `$${cost.toFixed(cost < 0.1 ? 3 : 2)}` : "";
  meter.hidden = !tokens;
  meter.style.setProperty("--share", share);
  meter.textContent = [window ? `${Math.round(share * 100)}%` : count(tokens), price].filter(Boolean).join(" · ");
  meter.title = `Context: ${count(tokens)}${window ? ` of ${count(window)}` : ""} tokens`;
  meter.title += cost === null ? ". The cost is unknown." : cost ? `. Cost so far: about ${price}` : "";
  Object.assign(meter, { ariaValueNow: Math.round(share * 100), ariaValueText: meter.title });
}

class Panel {
  #working = false;

  constructor(model) {
    this.id = `cg-${Math.random().toString(36).slice(2)}`;
    const send = (this.send = (action) => {
      if (action.kind !== "menu" && action.kind !== "history") this.#alert("");
      if (action.kind === "command" || action.kind === "undo") this.feed.follow();
      model.send({ ...action, view: this.id });
    });
    this.feed = new Feed(send);
    this.menu = new Menu(send, `${this.id}-menu`);
    this.composer = new Composer(this.menu, (action) => this.#submit(action), (text) => this.#alert(text));
    this.node = this.#layout();
    model.on("msg:custom", (update) => (update.view ?? this.id) === this.id && this.#receive(update));
    this.feed.load();
  }

  #layout() {
    const { composer, feed, menu } = this;
    this.title = picker("conversation", "Conversation", menu);
    this.model = picker("model", "Model", menu);
    this.mode = picker("mode", "Mode", menu);
    this.meter = h("span.cg-meter", { role: "meter", ariaLabel: "Context and cost", hidden: true });
    this.problem = h("div.cg-alert", { role: "alert" });
    this.alert = h("div.cg-alert", { role: "alert" });
    this.newButton = iconButton("add", "New conversation", () => this.send({ kind: "new" }));
    this.sendButton = iconButton("send", "Send", () => composer.send());
    this.stopButton = iconButton("stop", "Stop", () => (this.send({ kind: "stop" }), composer.text.focus()));
    this.stopButton.hidden = true;
    feed.node.append(welcome(composer, () => this.model.click()));
    const submit = h("span.cg-submit", {}, this.sendButton, this.stopButton);
    const controls = h("div.cg-controls", {}, this.model, this.mode, composer.attachButton, submit);
    return h(
      "section.cg-panel.cg-loading",
      { ariaLabel: "CodeGem chat" },
      h("header.cg-anchor", {}, icon("gem"), this.title, this.meter, this.newButton),
      feed.node,
      this.problem,
      this.alert,
      h("div.cg-composer.cg-anchor", {}, composer.chips, composer.text, controls),
    );
  }

  #receive(update) {
    const { composer, feed } = this;
    const handlers = {
      // From the kernel:
      history: () => (feed.show(update), this.node.classList.remove("cg-loading")),
      added: () => feed.add(update.entry),
      updated: () => feed.update(update.entry),
      replaced: () => (feed.follow(), feed.load()),
      status: () => this.#showStatus(update),
      menu: () => this.menu.show(update),
      alert: () => (this.menu.close(), this.#alert(update.text)),
      // From the extension:
      reconnected: () => feed.load(),
      focus: () => composer.text.focus(),
      new: () => (this.send({ kind: "new" }), composer.text.focus()),
      ask: () => composer.askAbout(update.cell),
      fix: () => this.#submit({ kind: "send", text: `Fix the error in ${update.cell.label.toLowerCase()}.`, cell: update.cell.id }),
    };
    handlers[update.kind]();
  }

  #submit(action) {
    if (this.#working) {
      this.#alert("CodeGem is still working. Wait for it, or stop it.");
      return false;
    }
    this.send(action);
    this.feed.follow();
    return true;
  }

  #showStatus(status) {
    if (this.#working && !status.working) this.#alert("");
    this.#working = status.working;
    this.title.show(status.title || "New conversation");
    this.model.show(status.model || "Choose a model");
    this.mode.show(status.mode ?? "");
    showMeter(this.meter, status);
    this.problem.textContent = status.problem ?? "";
    this.sendButton.hidden = status.working;
    this.stopButton.hidden = !status.working;
    for (const control of [this.title, this.model, this.mode, this.newButton]) control.disabled = status.working;
    this.node.classList.toggle("cg-no-model", !status.model);
    this.node.classList.toggle("cg-linked", Boolean(status.linked));
  }

  #alert(text) {
    this.alert.textContent = text;
  }
}

export default {
  render({ model, el }) {
    const { node } = new Panel(model);
    // Inside a notebook, single keys would otherwise add, cut and run cells.
    if (!el.matches(".codegem-docked")) node.dataset.lmSuppressShortcuts = "true";
    el.append(node);
  },
};
