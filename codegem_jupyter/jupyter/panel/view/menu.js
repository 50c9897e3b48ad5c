import { h, icon } from "./elements.js";

/** The list under a picker or over the prompt. The focus stays on its owner, which passes on the keys. */
export class Menu {
  #items = [];
  #selected = 0;

  constructor(send, id) {
    this.send = send;
    this.node = h("div.cg-menu", {
      id,
      role: "listbox",
      hidden: true,
      onmousedown: (event) => event.preventDefault(),
    });
  }

  /** `topic` is the name of a picker, or the word to complete. */
  open(topic, owner, choose) {
    const isCompletion = owner.matches("textarea");
    if (owner !== this.owner) this.close();
    Object.assign(this, { topic, owner, choose });
    owner.closest(".cg-anchor").append(this.node);
    owner.setAttribute("aria-controls", this.node.id);
    this.node.ariaLabel = isCompletion ? "Completions" : owner.ariaLabel;
    // Until the kernel answers, narrow down what the last keystroke brought.
    if (isCompletion) this.#list(this.#items.filter((item) => item.text.startsWith(topic)));
    else this.#say("Looking…");
    this.send({ kind: "menu", topic });
  }

  close() {
    this.owner?.removeAttribute("aria-activedescendant");
    if (this.owner?.matches("button")) this.owner.ariaExpanded = "false";
    this.topic = this.owner = undefined;
    this.#list([]);
  }

  show({ topic, items }) {
    if (topic !== this.topic) return;
    this.#list(items);
    if (!items.length && this.owner.matches("button")) this.#say("None yet");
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

  #list(items) {
    const current = items.findIndex((item) => item.current || item.text?.trim() === this.topic);
    this.#items = items;
    this.node.replaceChildren(...items.map((item, at) => this.#option(item, at)));
    this.node.hidden = !items.length;
    if (items.length) this.#select(Math.max(0, current));
  }

  #say(text) {
    this.owner.ariaExpanded = "true";
    this.node.replaceChildren(h("div.cg-menu-note", {}, text));
    this.node.hidden = false;
  }

  #option(item, at) {
    const properties = { id: `${this.node.id}-${at}`, role: "option", onclick: () => this.#take(item) };
    const label = h("span.cg-label", {}, item.label);
    return h(
      "div.cg-option",
      properties,
      label,
      item.current && icon("done"),
      item.detail && h("small", {}, item.detail),
    );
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
export function picker(topic, label, menu) {
  const button = h(`button.cg-picker.cg-${topic}`, {
    role: "combobox",
    ariaLabel: label,
    ariaExpanded: "false",
  });
  button.append(h("span.cg-label"), icon("open"));
  button.onclick = () => {
    if (button.ariaDisabled === "true") return; // `disabled` would drop the focus
    button.focus(); // Safari does not
    menu.owner === button
      ? menu.close()
      : menu.open(topic, button, (item) => item.current || menu.send(item.action));
  };
  button.onkeydown = (event) => void menu.takes(event);
  button.onblur = () => menu.owner === button && menu.close();
  button.show = (text) => (button.firstChild.textContent = button.title = text);
  return button;
}
