import { button, div, make } from "../shared/dom.js";
import { badEnding, statusWords } from "./words.js";

/** @import { Row } from "./types.js" */

/** @param {...(Node | string)} children */
export const hintParagraph = (...children) => make("p", { class: "ocd-hint" }, ...children);

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {"plain" | "primary" | "link"} [kind]
 */
export const textButton = (label, onclick, kind = "plain") => button(`oc-${kind}`, onclick, label);

/** @param {string | Error} [problem] */
export function problemLine(problem = "") {
  const text = problem instanceof Error ? problem.message : problem;
  return make("div", { class: "ocd-problem", role: "alert" }, text);
}

/** @param {string} text */
export function busyLine(text) {
  const wheel = make("i", { class: "ocd-mark ocd-working" });
  return make("div", { class: "ocd-busy", role: "status" }, wheel, text);
}

/**
 * Each status has a shape of its own, so that none is told by colour alone.
 * @param {Row} row
 * @param {Element} [mark] One to change in place.
 */
export function drawMark(row, mark = make("i")) {
  const ending = row.status === "todos" ? "" : badEnding(row);
  const classes = `ocd-mark ocd-${row.status} ${ending && `ocd-ended-${ending}`}`;
  if (mark.ariaLabel === statusWords(row) && mark.className === classes) return mark;
  mark.className = classes;
  mark.role = "img";
  mark.ariaLabel = statusWords(row);
  mark.textContent = signOf(row);
  return mark;
}

/** @param {Row} row */
function signOf({ status, duty, open_todos = 0 }) {
  if (status === "approval") return duty ? "?" : "!";
  if (status !== "todos") return "";
  return open_todos > 9 ? "9+" : String(open_todos);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Node | string} [hint]
 */
export function formField(label, control, hint = "") {
  control.classList.add("oc-input");
  const labelled = make("label", {}, make("span", {}, label), control);
  return div("ocd-field", labelled, div("ocd-hint", hint));
}

/**
 * @param {string[][]} choices Each a value and its label.
 * @param {string} chosen
 */
export function select(choices, chosen) {
  const node = make("select", {}, ...choices.map(([value, label]) => new Option(label, value)));
  node.value = chosen;
  return node;
}

/**
 * Ask before something is lost. The rest of the dashboard waits meanwhile.
 * @param {HTMLElement} root
 * @param {{title: string, text: string, verb: string}} question
 * @returns {Promise<boolean>}
 */
export function confirmIn(root, { title, text, verb }) {
  const focused = document.activeElement;
  const others = [...root.children];
  return new Promise((resolve) => {
    /** @param {boolean} agreed */
    const end = (agreed) => {
      for (const other of others) other.removeAttribute("inert");
      shade.remove();
      if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
      resolve(agreed);
    };
    const cancel = textButton("Cancel", () => end(false));
    const agree = textButton(verb, () => end(true), "primary");
    const box = make(
      "div",
      { class: "ocd-dialog", role: "alertdialog", "aria-label": title, tabindex: "-1" },
      make("b", {}, title),
      make("p", {}, text),
      div("ocd-buttons", cancel, agree),
    );
    const shade = div("ocd-shade", box);
    shade.addEventListener("keydown", (event) => event.key === "Escape" && end(false));
    for (const other of others) other.setAttribute("inert", "");
    root.append(shade);
    cancel.focus({ preventScroll: true });
  });
}
