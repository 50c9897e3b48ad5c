// The chat panel, as an anywidget module. `chat.py` holds its state.

import { Composer } from "./composer.js";
import { h, icon, iconButton } from "./elements.js";
import { Feed } from "./feed.js";
import { Menu, picker } from "./menu.js";

const SUGGESTIONS = ["Explain this notebook", "Find mistakes in my analysis", "Summarise and plot @"];
const DEAD = "This panel lost its kernel. Run its cell again to go on with the conversation.";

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
      if (action.kind === "write") return this.composer.write(action.text);
      if (action.kind !== "menu" && action.kind !== "history") this.#alert("");
      if (action.kind === "retry") this.composer.focus(); // its button is about to go
      if (action.kind === "command" || action.kind === "retry") this.feed.follow();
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
    model.on("comm_live_update", () => this.#die()); // an inline panel's kernel has restarted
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
    // Stop takes the place of Send, and so gets the second half of a double click.
    this.stopButton = iconButton("stop", "Stop", ({ detail }) => detail > 1 || this.#stop());
    this.allowed = h("div.cg-chips.cg-allowed", { role: "group", ariaLabel: "What you have allowed" });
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
      this.allowed,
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

  #die() {
    this.problem.textContent = DEAD;
    this.node.classList.add("cg-dead");
    this.composer.text.readOnly = true;
    this.node.querySelectorAll(".cg-controls, header, .cg-feed button").forEach((it) => (it.inert = true));
  }

  #stop() {
    this.send({ kind: "stop" });
    this.composer.focus();
  }

  #fix({ id, label }) {
    this.#submit({ kind: "send", text: `Fix the error in ${label.toLowerCase()}.`, cell: id });
  }

  #submit(action) {
    if (this.composer.text.readOnly) return false;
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
      control.ariaDisabled = String(Boolean(status.working));
    this.allowed.replaceChildren(...(status.allowed ?? []).map((grant) => this.#grantChip(grant)));
    if (status.notebook) this.composer.restore(status.notebook);
    this.node.classList.toggle("cg-no-model", !status.model);
    this.node.classList.toggle("cg-linked", Boolean(status.linked));
  }

  #grantChip({ name, label }) {
    const revoke = () => {
      this.send({ kind: "revoke", name });
      this.composer.focus();
    };
    return h("span.cg-chip", {}, label, iconButton("close", `Take back: ${label}`, revoke));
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
