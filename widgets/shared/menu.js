import { div, icon, make } from "./dom.js";

/**
 * @typedef {object} MenuItem
 * @property {string} [heading] in place of all the rest
 * @property {HTMLElement} [content] so is this; Page Up and Page Down scroll its first child
 * @property {string} [label]
 * @property {string} [hint]
 * @property {boolean} [checked]
 * @property {boolean} [isSwitch] else it is one of several choices, if it can be checked
 * @property {() => unknown} [run]
 */

/**
 * Show a popover under its anchor, or above it where there is more room. Popovers are drawn above
 * the page, so no output area clips them.
 * @param {HTMLElement} popover
 * @param {Element} anchor
 * @param {{above?: boolean, right?: boolean}} [prefer]
 */
export function showBeside(popover, anchor, { above = false, right = false } = {}) {
  if (!popover.matches(":popover-open")) popover.showPopover();
  const box = anchor.getBoundingClientRect();
  const { offsetWidth: width, offsetHeight: height } = popover;
  const fitsAbove = box.top > height + 8;
  const up = fitsAbove && (above || box.bottom + height + 8 > innerHeight);
  const top = up ? box.top - height - 4 : Math.min(box.bottom + 4, innerHeight - height - 4);
  const left = Math.min(right ? box.right - width : box.left, innerWidth - width - 4);
  popover.style.top = `${Math.max(4, top)}px`;
  popover.style.left = `${Math.max(4, left)}px`;
}

/**
 * Open a menu beside a button. Arrow keys move in it, and Escape or a click elsewhere closes it.
 * @param {HTMLElement} anchor
 * @param {MenuItem[]} items
 */
export function openMenu(anchor, items) {
  // The press that dismisses a menu would otherwise open it again, when it is on the anchor.
  if (anchor.getAttribute("aria-expanded") === "true") return;
  const menu = make("div", { class: "oc-menu", role: "menu", popover: "auto" });
  const close = () => {
    menu.hidePopover();
    anchor.focus({ preventScroll: true });
  };
  for (const item of items) menu.append(entry(item, close));
  const buttons = [...menu.querySelectorAll("button")];
  const list = items.find((item) => item.content)?.content?.firstElementChild;
  menu.addEventListener("keydown", (event) => {
    const at = buttons.indexOf(/** @type {HTMLButtonElement} */ (document.activeElement));
    const next = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: -1 }[event.key];
    const pages = { PageDown: 0.9, PageUp: -0.9 }[event.key];
    if (next !== undefined) buttons.at(next % buttons.length)?.focus();
    else if (event.key === "Escape" || event.key === "Tab") close();
    else if (list && pages) list.scrollBy(0, pages * list.clientHeight);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  menu.addEventListener("toggle", () => {
    if (menu.matches(":popover-open")) return;
    menu.remove();
    anchor.setAttribute("aria-expanded", "false");
  });
  anchor.after(menu);
  anchor.setAttribute("aria-expanded", "true");
  const { left, width } = (anchor.closest(".oc-root") ?? document.body).getBoundingClientRect();
  showBeside(menu, anchor, { right: anchor.getBoundingClientRect().left > left + width / 2 });
  const chosen = buttons.find((button) => button.getAttribute("aria-checked") === "true");
  (chosen ?? buttons[0])?.focus({ preventScroll: true });
}

/**
 * @param {MenuItem} item
 * @param {() => void} close
 */
function entry({ heading, content, label = "", hint, checked, isSwitch, run }, close) {
  if (content) return content;
  if (heading) return div("oc-menu-heading", heading);
  const checkable = checked !== undefined;
  return make(
    "button",
    {
      type: "button",
      role: checkable ? `menuitem${isSwitch ? "checkbox" : "radio"}` : "menuitem",
      "aria-checked": checkable && String(checked),
      onclick: () => {
        close();
        run?.();
      },
    },
    checkable ? icon("check") : "",
    make("span", {}, label, hint ? make("small", {}, hint) : ""),
  );
}
