// The chat panel, as an anywidget module. `chat.py` holds its state.

import { Composer } from "./composer.js";
import { h, icon, iconButton } from "./elements.js";
import { Feed } from "./feed.js";
import { Menu, picker } from "./menu.js";

const SUGGESTIONS = ["Explain this notebook", "Find mistakes in my analysis", "Summarise and plot @"];

function welcome(composer, chooseModel) {
  const suggestion = (text) =>
    h("button.cg-button", { onclick: () => composer.write(text) }, text.replace("@", "@…"));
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
  meter.textContent = [window ? `${Math.round(share * 100)}%` : count(tokens), price]
    .filter(Boolean)
    .join(" · ");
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
    this.composer = new Composer(
      this.menu,
      (action) => this.#submit(action),
      (text) => this.#alert(text),
    );
    this.composer.text.addEventListener("focus", () => send({ kind: "typing" }));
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
    this.newButton = iconButton("add", "New conversation", () => this.#startAnew());
    this.sendButton = iconButton("send", "Send", () => composer.send());
    this.stopButton = iconButton("stop", "Stop", () => this.#stop());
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
    switch (update.kind) {
      // From the kernel
      case "history":
        this.node.classList.remove("cg-loading");
        return feed.show(update);
      case "added":
        return feed.add(update.entry);
      case "updated":
        return feed.update(update.entry);
      case "replaced":
        feed.follow();
        return feed.load();
      case "status":
        return this.#showStatus(update);
      case "menu":
        return this.menu.show(update);
      case "alert":
        this.menu.close();
        return this.#alert(update.text);
      // From the extension
      case "reconnected":
        return feed.load();
      case "focus":
        return composer.focus();
      case "new":
        return this.#startAnew();
      case "ask":
        return composer.askAbout(update.cell);
      case "fix":
        return this.#fix(update.cell);
    }
  }

  #startAnew() {
    this.send({ kind: "new" });
    this.composer.focus();
  }

  #stop() {
    this.send({ kind: "stop" });
    this.composer.focus();
  }

  #fix({ id, label }) {
    this.#submit({ kind: "send", text: `Fix the error in ${label.toLowerCase()}.`, cell: id });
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
    for (const control of [this.title, this.model, this.mode, this.newButton])
      control.disabled = status.working;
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
