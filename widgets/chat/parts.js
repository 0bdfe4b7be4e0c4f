import { make, moveFocus } from "../shared/dom.js";

/** @type {WeakMap<Element, boolean>} whether each fold was open when the kernel drew it */
const drawnOpen = new WeakMap();
/** @type {WeakMap<Element, string>} */
const drawnHtml = new WeakMap();

/** Keeps the page in step with `LiveThread` in the kernel. */
export class Parts {
  #roots;
  #onDrawn;
  /** @type {Map<string, HTMLElement>} */
  #parts = new Map();

  /**
   * @param {Record<string, HTMLElement>} roots the parents that are no parts themselves
   * @param {(node: HTMLElement) => void} onDrawn
   */
  constructor(roots, onDrawn) {
    this.#roots = roots;
    this.#onDrawn = onDrawn;
  }

  /**
   * Have exactly these parts. Those that are the same stay as they are.
   * @param {Protocol.Part[]} parts
   */
  reset(parts) {
    const wanted = new Set(parts.map(([key]) => key));
    for (const key of this.#parts.keys()) if (!wanted.has(key)) this.#remove(key);
    /** @type {Map<string, Element>} */
    const previous = new Map();
    for (const part of parts) {
      const [key, parent] = part;
      this.apply([part]);
      const node = this.#parts.get(key);
      if (!node) continue;
      const before = previous.get(parent);
      if (before && before.nextElementSibling !== node) before.after(node);
      previous.set(parent, node);
    }
  }

  /**
   * @param {Protocol.Part[]} parts
   * @param {Element | null} [first] new turns go before this one, and not at the end
   */
  apply(parts, first = null) {
    for (const [key, parent, html] of parts) {
      const known = this.#parts.get(key);
      if (html === null) this.#remove(key);
      else if (known) redraw(known, html, this.#onDrawn);
      else this.#add(key, parent, html, first);
    }
  }

  /**
   * @param {string} key
   * @param {string} parent
   * @param {string} html
   * @param {Element | null} first
   */
  #add(key, parent, html, first) {
    const slot = this.#roots[parent] ?? this.#parts.get(parent)?.querySelector("[data-slot]");
    if (!slot) return;
    const node = make("div", { class: "oc-part", "data-part": key });
    redraw(node, html, this.#onDrawn);
    slot.insertBefore(node, first?.parentElement === slot ? first : null);
    this.#parts.set(key, node);
  }

  /** @param {string} key */
  #remove(key) {
    const node = this.#parts.get(key);
    if (!node) return;
    for (const inner of [node, ...node.querySelectorAll("[data-part]")]) {
      this.#parts.delete(inner.getAttribute("data-part") ?? "");
    }
    node.remove();
  }
}

/**
 * Replace what is in `node`, keeping its own parts, the focus, and folds as the person left them.
 * @param {HTMLElement} node
 * @param {string} html
 * @param {(node: HTMLElement) => void} [onDrawn]
 */
export function redraw(node, html, onDrawn) {
  if (drawnHtml.get(node) === html) return;
  drawnHtml.set(node, html);
  const focused = document.activeElement;
  const hadFocus = focused instanceof HTMLElement && node.contains(focused);
  const focusedFold = hadFocus ? focused.closest("details") : null;
  const slot = node.querySelector("[data-slot]");
  slot?.remove();
  const toggled = new Map();
  for (const fold of node.querySelectorAll("details")) {
    if (fold.open !== drawnOpen.get(fold)) toggled.set(foldName(fold), fold.open);
  }
  node.innerHTML = html;
  const folds = [...node.querySelectorAll("details")];
  for (const fold of folds) {
    drawnOpen.set(fold, fold.open);
    fold.open = toggled.get(foldName(fold)) ?? fold.open;
  }
  onDrawn?.(node);
  if (slot) node.querySelector("[data-slot]")?.replaceWith(slot);
  if (!hadFocus) return;
  const same = focusedFold && folds.find((fold) => foldName(fold) === foldName(focusedFold));
  const target = node.contains(focused) ? focused : same?.querySelector("summary");
  // Focus that fell to the page would send the next key to the notebook.
  const next = target ?? node.closest("[tabindex]");
  if (next instanceof HTMLElement) moveFocus(next);
}

/** @param {HTMLDetailsElement} fold */
function foldName(fold) {
  const names = fold.firstElementChild?.querySelectorAll("b, .oc-label, .oc-target") ?? [];
  return [...names].map((name) => name.textContent).join(" ");
}
