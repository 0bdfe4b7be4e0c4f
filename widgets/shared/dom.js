/** Strokes on a 16 by 16 grid. */
const ICON_PATHS = {
  send: "M8 13V3M3.5 7.5 8 3l4.5 4.5",
  stop: "M4.5 4.5h7v7h-7z",
  folder: "M2 4h4l1.5 1.5H14V12.5H2z",
  down: "m4.5 6.5 3.5 3.5 3.5-3.5",
  export: "M8 2.5v7.5M5 7l3 3 3-3M3 11v2.5h10V11",
  panel: "M2 3h12v10H2zM10 3v10",
  close: "m4 4 8 8M12 4l-8 8",
  check: "m3.5 8.5 3 3 6-7",
  dock: "M7 3.5H2.5v10h10V9M9.5 2.5h4v4M13.5 2.5l-6 6",
  plus: "M8 3v10M3 8h10",
  back: "M9.5 3.5 5 8l4.5 4.5",
  more: "M3.2 8h.6M7.7 8h.6M12.2 8h.6",
  search: "M11.5 7a4.5 4.5 0 1 1-9 0 4.5 4.5 0 0 1 9 0M10.3 10.3l3.2 3.2",
  group: "M2.5 4h11M5.5 8h8M5.5 12h8",
  pin: "M6 2.5h4v4l2 3H4l2-3zM8 9.5v4",
  clock: "M13.5 8a5.5 5.5 0 1 1-11 0 5.5 5.5 0 0 1 11 0M8 5v3l2 1.5",
  page: "M3.5 2.5h9v11h-9zM6 5.5h4M6 8h4M6 10.5h2",
  tidy: "m6.5 4.5 1.2 3.3L11 9l-3.3 1.2-1.2 3.3-1.2-3.3L2 9l3.3-1.2zM12 2v3M10.5 3.5h3",
  settings:
    "M2.5 5h5M10.5 5h3M2.5 11h3M8.5 11h5M10.5 5a1.5 1.5 0 1 1-3 0 1.5 1.5 0 0 1 3 0M8.5 11a1.5 1.5 0 1 1-3 0 1.5 1.5 0 0 1 3 0",
  list: "M2.5 4h11M2.5 8h11M2.5 12h7",
  notebook: "M3.5 2.5h9v11h-9zM6 2.5v11M8.5 5.5h2",
  copy: "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
  latest: "M8 3v10M3.5 8.5 8 13l4.5-4.5",
};

/**
 * Make an element. Text among `children` stays text; `on...` attributes are listeners.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: any) => unknown)>} [attributes]
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function make(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice(2), value);
    else if (typeof value === "string") node.setAttribute(name, value);
    else if (value) node.setAttribute(name, "");
  }
  node.append(...children);
  return node;
}

/** @type {(classes: string, ...children: (Node | string)[]) => HTMLElement} */
export const div = (classes, ...children) => make("div", { class: classes }, ...children);

/** @type {(classes: string, ...children: (Node | string)[]) => HTMLElement} */
export const span = (classes, ...children) => make("span", { class: classes }, ...children);

/**
 * Setting the same text again would have the browser draw a frame, which other news waits behind.
 * @param {Node} node
 * @param {string} text
 */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @param {keyof typeof ICON_PATHS} name */
export function icon(name) {
  const holder = make("span", { class: "oc-icon", "aria-hidden": "true" });
  holder.innerHTML = `<svg viewBox="0 0 16 16"><path d="${ICON_PATHS[name]}"/></svg>`;
  return holder;
}

/**
 * @param {string} classes besides `oc-button`
 * @param {((event: MouseEvent) => unknown) | undefined} onclick
 * @param {...(Node | string)} children
 */
export function button(classes, onclick, ...children) {
  return make("button", { type: "button", class: `oc-button ${classes}`, onclick }, ...children);
}

/**
 * @param {keyof typeof ICON_PATHS} name
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 */
export function iconButton(name, label, onclick) {
  return Object.assign(button("oc-tool", onclick, icon(name)), { title: label, ariaLabel: label });
}

/**
 * Keep typing inside `root` from the notebook, where Shift-Enter runs a cell and `b` adds one.
 * @param {HTMLElement} root
 * @param {(event: KeyboardEvent) => boolean} [isForNotebook]
 */
export function keepKeys(root, isForNotebook) {
  root.addEventListener("keydown", (event) => {
    const saving = (event.ctrlKey || event.metaKey) && event.key === "s";
    const isInPanel = root.closest(".ocp"); // in no notebook, so JupyterLab's keys can work
    if (!saving && !isInPanel && !isForNotebook?.(event)) event.stopPropagation();
  });
}

/**
 * Pages served over plain HTTP from another host have no `navigator.clipboard`.
 * @param {string} text
 */
export async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  /** @param {ClipboardEvent} event */
  const fill = (event) => {
    event.clipboardData?.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill, { once: true, capture: true });
  document.execCommand("copy");
}

/**
 * Move the focus within a widget when no click or key is asking for it just now, as after a reply
 * from the kernel. The person may have gone elsewhere meanwhile, and is then left there.
 * @param {HTMLElement} node
 */
export function moveFocus(node) {
  if (hasLeftWidget(node)) return;
  const widget = outermostRoot(node);
  // A notebook activates the cell in which it sees the focus arrive, and Run acts on that one.
  /** @param {Event} event */
  const hide = (event) => event.stopPropagation();
  widget.addEventListener("focusin", hide);
  node.focus({ preventScroll: true });
  widget.removeEventListener("focusin", hide);
}

/**
 * Whether the focus is on something outside the widget that holds `node`.
 * @param {Element} node
 */
export function hasLeftWidget(node) {
  const focused = document.activeElement;
  return focused !== document.body && !outermostRoot(node).contains(focused);
}

/**
 * The dashboard holds a chat, and each has a root.
 * @param {Element} node
 */
function outermostRoot(node) {
  return node.closest(".oc-root:not(.oc-root *)") ?? node;
}
