import { h, iconButton } from "./elements.js";

const WORD_TO_COMPLETE = /^\/\w*$|(?<![\w@])@[\w./~+-]*$/;
const LONGEST_SIDE = 1600; // pixels of an attached image
const MOST_BYTES = 8_000_000; // of one message; Jupyter's server drops a connection at 10 MiB

/** The prompt being written, with its images and the cell that it is about. */
export class Composer {
  #images = [];
  #cell;
  #last = "";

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

  askAbout(cell) {
    this.#cell = cell;
    this.#showChips();
    this.focus();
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
        this.#images.push(await encoded(file));
      } catch {
        this.alert(`${file.name} is not an image that this browser can read. Attach other files with @.`);
      }
    }
    this.#showChips();
  }

  #showChips() {
    const images = this.#images.map(({ media_type, data }, at) => {
      const picture = h("img", { src: `data:${media_type};base64,${data}`, alt: "Attached image" });
      return this.#chip(picture, "image", () => this.#images.splice(at, 1));
    });
    const label = this.#cell?.label;
    const cells = label ? [this.#chip(label, label, () => (this.#cell = undefined))] : [];
    this.chips.replaceChildren(...cells, ...images);
  }

  #chip(content, name, forget) {
    const remove = () => {
      forget();
      this.#showChips();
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
