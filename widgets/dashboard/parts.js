import { make } from "../shared/dom.js";

/**
 * What the parts of a dashboard can ask of it.
 * @typedef {object} Desk
 * @property {HTMLElement} root
 * @property {(action: string, data?: object) => Promise<any>} ask
 * @property {(text: string, failed?: boolean, undo?: () => unknown) => void} say
 * @property {<T>(work: Promise<T>) => Promise<T | undefined>} attempt Shows a failure.
 * @property {(action: string, data?: object) => Promise<void>} openChat
 * @property {(grouping: import("./store.js").Grouping) => void} groupBy
 */

/** @typedef {import("./store.js").Row} Row */

/** @type {[number, string][]} */
const TIME_UNITS = [
  [365 * 86400, "y"],
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
];

/** @param {number} moment Seconds since the epoch. */
export function ageOf(moment) {
  if (!moment) return "";
  const seconds = Date.now() / 1000 - moment;
  const unit = TIME_UNITS.find(([size]) => seconds >= size);
  return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]}` : "now";
}

/**
 * In the browser's time zone, which need not be the kernel's.
 * @param {number} moment
 * @param {Intl.DateTimeFormatOptions} [more]
 */
export const dayAndTime = (moment, more) =>
  new Date(moment * 1000).toLocaleString(undefined, {
    weekday: "short",
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    ...more,
  });

/**
 * @param {number} count
 * @param {string} noun
 */
export const countOf = (count, noun) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

const BAD_ENDINGS = { failed: "Failed", stopped: "Stopped before it finished" };

/** @param {Row} row */
const badEnding = ({ outcome }) => (outcome === "failed" || outcome === "stopped" ? outcome : "");

/** @param {Row} row */
export function statusWords(row) {
  if (row.duty) return "Has a question";
  const todos = countOf(row.todos, "open todo");
  const ending = badEnding(row);
  if (ending) return BAD_ENDINGS[ending] + (row.status === "todos" ? `, ${todos}` : "");
  return {
    working: "Working",
    approval: row.guessed ? "May need approval" : "Needs approval",
    waiting: "Has answered",
    todos,
    resting: "Resting",
  }[row.status];
}

/** One line on where a conversation stands. An earlier turn's answer must not pass for this one's. @param {Row} row */
export function lastWords(row) {
  const ending = badEnding(row);
  return ending ? row.error || `${BAD_ENDINGS[ending]}.` : row.answer;
}

/**
 * Each status has a shape of its own, so that none is told by colour alone.
 * @param {HTMLElement} mark
 * @param {Row} row
 */
export function drawMark(mark, row) {
  const ending = row.status === "todos" ? "" : badEnding(row);
  const classes = `ocd-mark ocd-${row.status} ${ending && `ocd-ended-${ending}`}`;
  if (mark.ariaLabel === statusWords(row) && mark.className === classes) return mark;
  mark.className = classes;
  mark.role = "img";
  mark.ariaLabel = statusWords(row);
  const todos = row.todos > 9 ? "9+" : String(row.todos);
  mark.textContent = { approval: row.duty ? "?" : "!", todos }[String(row.status)] ?? "";
  return mark;
}

/**
 * @param {string} label
 * @param {(event: MouseEvent) => unknown} onclick
 * @param {"plain" | "primary" | "link"} [kind]
 */
export const textButton = (label, onclick, kind = "plain") =>
  make("button", { type: "button", class: `oc-button oc-${kind}`, onclick }, label);

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {Node | string} [hint]
 */
export function formField(label, control, hint = "") {
  control.classList.add("oc-input");
  const labelled = make("label", {}, make("span", {}, label), control);
  return make("div", { class: "ocd-field" }, labelled, make("div", { class: "ocd-hint" }, hint));
}

/**
 * @param {string} name
 * @param {Record<string, string>} labels By value.
 * @param {string} chosen
 */
export function choiceOf(name, labels, chosen) {
  const options = Object.entries(labels).map(([value, label]) =>
    make("option", { value, selected: value === chosen }, label),
  );
  return make("select", { name }, ...options);
}

export const problemLine = (text = "") =>
  make("div", { class: "ocd-problem", role: "alert" }, text);

/** @param {string} text */
export const busyLine = (text) =>
  make(
    "div",
    { class: "ocd-busy", role: "status" },
    make("i", { class: "ocd-mark ocd-working" }),
    text,
  );

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Ask before something is lost. The rest of the dashboard waits meanwhile.
 * @param {HTMLElement} root
 * @param {{title: string, text: string, verb: string}} question
 * @returns {Promise<boolean>}
 */
export function confirmIn(root, { title, text, verb }) {
  const [focused, others] = [document.activeElement, [...root.children]];
  return new Promise((resolve) => {
    /** @param {boolean} agreed */
    const end = (agreed) => {
      for (const other of others) other.removeAttribute("inert");
      shade.remove();
      if (focused instanceof HTMLElement) focused.focus({ preventScroll: true });
      resolve(agreed);
    };
    const cancel = textButton("Cancel", () => end(false));
    const box = make(
      "div",
      { class: "ocd-dialog", role: "alertdialog", "aria-label": title, tabindex: "-1" },
      make("b", {}, title),
      make("p", {}, text),
      make(
        "div",
        { class: "ocd-buttons" },
        cancel,
        textButton(verb, () => end(true), "primary"),
      ),
    );
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => event.key === "Escape" && end(false);
    const shade = make("div", { class: "ocd-shade", onkeydown }, box);
    for (const other of others) other.setAttribute("inert", "");
    root.append(shade);
    cancel.focus({ preventScroll: true });
  });
}
