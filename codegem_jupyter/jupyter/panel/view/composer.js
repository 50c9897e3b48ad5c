import { Drafts } from "./drafts.js";
import { h, iconButton } from "./elements.js";

const WORD_TO_COMPLETE = /^\/\w*$|(?<![\w@])@[\w./~+-]*$/;
const LONGEST_SIDE = 1600; // pixels of an attached image
const MOST_BYTES = 8_000_000; // of one message; Jupyter's server drops a connection at 10 MiB

/** The prompt being written, with its images and the cell that it is about. */
export class Composer {
  #drafts = new Drafts();

  constructor(menu, submit, alert) {
    Object.assign(this, { menu, submit, alert });
    this.chips = h("div.cg-chips");
    this.text = h("textarea", {
      rows: 1,
      ariaLabel: "Message to CodeGem",
      placeholder: "Ask anything, or type @ or /",
      oninput: () => this.#onInput(),
      onkeydown: (event) => this.#onKey(event),
      onpaste: (event) => this.#onPaste(event),
      onblur: () => menu.owner === this.text && menu.close(),
    });
    const files = h("input", { type: "file", accept: "image/*", multiple: true });
    files.onchange = () => this.#attach([...files.files]).then(() => (files.value = ""));
    this.attachButton = iconButton("image", "Attach an image", () => files.click());
  }

  focus() {
    this.text.focus();
  }

  write(text) {
    this.text.value = text;
    this.focus();
    this.#onInput();
  }

  restore(notebook) {
    if (this.#drafts.open(notebook)) this.#showDraft();
  }

  askAbout(cell) {
    this.#drafts.change({ cell });
    this.#showDraft();
    this.focus();
  }

  send() {
    const typed = this.text.value.trim();
    const cell = typed.startsWith("/") ? undefined : this.#drafts.current.cell;
    const text = cell ? `About ${cell.label.toLowerCase()}: ${typed}` : typed;
    const action = { kind: "send", text, images: this.#drafts.current.images, cell: cell?.id };
    if (new Blob([JSON.stringify(action)]).size > MOST_BYTES) {
      this.alert("The message is larger than 8 MB. Remove an image, or attach long text as a file with @.");
    } else if (typed && this.submit(action)) {
      this.#drafts.markSent();
      this.#showDraft();
      this.write("");
    }
  }

  #onKey(event) {
    if (event.isComposing || this.menu.takes(event)) return;
    const { value, selectionStart, selectionEnd } = this.text;
    const isOnFirstLine = !value.slice(0, selectionStart).includes("\n");
    const isOnLastLine = !value.slice(selectionEnd).includes("\n");
    const step = { ArrowUp: isOnFirstLine && -1, ArrowDown: isOnLastLine && 1 }[event.key];
    if (event.key === "Enter") {
      // In a cell's output, the notebook would take Shift+Enter away from the box.
      event.preventDefault();
      event.shiftKey ? document.execCommand("insertLineBreak") : this.send();
    } else if (step && !event.shiftKey && this.#drafts.step(step)) {
      event.preventDefault();
      this.#showDraft();
    }
  }

  #onInput() {
    const { text, menu } = this;
    this.#drafts.change({ typed: text.value });
    this.#fitText();
    const end = text.selectionStart;
    const word = text.value.slice(0, end).match(WORD_TO_COMPLETE)?.[0];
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
        const image = await encoded(file);
        this.#drafts.change({ images: [...this.#drafts.current.images, image] });
      } catch {
        this.alert(`${file.name} is not an image that this browser can read. Attach other files with @.`);
      }
    }
    this.#showDraft();
  }

  #fitText() {
    const { text } = this;
    text.style.height = "auto";
    text.style.height = text.value && text.scrollHeight ? `${text.scrollHeight}px` : "";
  }

  #showDraft() {
    const { typed, images, cell } = this.#drafts.current;
    const pictures = images.map((image) => {
      const src = `data:${image.media_type};base64,${image.data}`;
      const picture = h("img", { src, alt: "Attached image" });
      return this.#chip(picture, "image", { images: images.filter((other) => other !== image) });
    });
    const cells = cell ? [this.#chip(cell.label, cell.label, { cell: undefined })] : [];
    this.chips.replaceChildren(...cells, ...pictures);
    if (this.text.value !== typed) this.text.value = typed;
    this.#fitText();
  }

  #chip(content, name, without) {
    const remove = () => {
      this.#drafts.change(without);
      this.#showDraft();
      this.focus();
    };
    return h("span.cg-chip", {}, content, iconButton("close", `Remove ${name}`, remove));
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
