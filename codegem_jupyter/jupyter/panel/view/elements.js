// Making elements. Text goes in as text; only what the kernel has rendered is set as HTML.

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
  retry: "M20 5v5h-5M19.5 10A8 8 0 1 0 20 13",
  undo: "M9 14 4 9l5-5M4 9h10a5.5 5.5 0 0 1 0 11h-3",
};

/** `h("div.one.two", properties, ...children)` */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = Object.assign(document.createElement(name), properties);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

export function icon(name) {
  return h("span.cg-icon", {
    innerHTML: `<svg viewBox="0 0 24 24" aria-hidden="true"><path d="${ICONS[name]}"/></svg>`,
  });
}

export function iconButton(name, label, onclick) {
  return h("button.cg-icon-button", { title: label, ariaLabel: label, onclick }, icon(name));
}

/** Make `shown` hold what `fresh` holds. What is alike stays, and so keeps its focus, folding and clicks. */
export function morph(shown, fresh) {
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  wanted.forEach((node, at) => {
    if (!old[at]) shown.append(node);
    else if (isSameShell(old[at], node)) morph(old[at], node);
    else old[at].replaceWith(node);
  });
  old.slice(wanted.length).forEach((node) => node.remove());
}

function isSameShell(one, other) {
  const [a, b] = [one.cloneNode(), other.cloneNode()];
  a.removeAttribute?.("open");
  return a.isEqualNode(b);
}
