import { needsYou } from "./store.js";
import { make } from "../shared/dom.js";

/** The line at the top: who waits, what today has cost, and the days before it. */
export class SummaryStrip {
  #waiting = make("span", { class: "ocd-count", role: "status" });
  #working = make("span", { class: "ocd-count ocd-optional" });
  #scripted = make(
    "span",
    { class: "oc-badge oc-warn", title: "A script stands in for the model. The tools are real." },
    "Scripted",
  );
  #spent = make("span", { class: "ocd-spent", title: "An estimate at list prices" });
  #days = make("span", {
    class: "ocd-days ocd-optional",
    role: "group",
    "aria-label": "Recent days",
  });
  /** @type {import("./store.js").Facts["spending"]} */
  #spending;

  /** @param {HTMLElement[]} tools */
  constructor(tools) {
    this.#scripted.hidden = true;
    this.node = make(
      "div",
      { class: "ocd-strip" },
      ...[this.#waiting, this.#working, this.#scripted, make("span", { class: "oc-gap" })],
      ...[this.#spent, this.#days, make("span", { class: "ocd-tools" }, ...tools)],
    );
    this.#days.addEventListener("pointerleave", () => this.#tell(-1));
  }

  /** @param {import("./store.js").ListStore} store */
  show({ sorted, facts }) {
    const waiting = sorted.filter(needsYou).length;
    const working = sorted.filter((row) => row.status === "working").length;
    const none = facts.loading && !sorted.length ? "Looking…" : "Nobody waiting";
    showCount(this.#waiting, waiting ? `${waiting} waiting` : none, waiting ? "waiting" : "");
    showCount(this.#working, working ? `${working} working` : "", working ? "working" : "");
    this.#waiting.classList.toggle("ocd-urgent", waiting > 0);
    this.#scripted.hidden = !facts.scripted;
    if (facts.spending && facts.spending !== this.#spending) this.#showDays(facts.spending);
  }

  /** @param {NonNullable<import("./store.js").Facts["spending"]>} days */
  #showDays(days) {
    this.#spending = days;
    const most = Math.max(1, ...days.map((day) => day.tokens));
    const bars = days.map(({ day, tokens, text }, index) => {
      const bar = make("i", {
        style: `height: ${tokens ? Math.max(14, (100 * tokens) / most) : 0}%`,
      });
      const onpointerenter = () => this.#tell(index);
      return make("span", { role: "img", "aria-label": `${day}: ${text}`, onpointerenter }, bar);
    });
    this.#days.replaceChildren(...bars);
    this.#tell(-1);
  }

  /** @param {number} index */
  #tell(index) {
    const day = this.#spending?.at(index);
    const name = day === this.#spending?.at(-1) ? "Today" : day?.day;
    if (day) this.#spent.replaceChildren(make("span", {}, `${name} `), day.text);
  }
}

/**
 * @param {HTMLElement} node
 * @param {string} text
 * @param {string} status
 */
function showCount(node, text, status) {
  if (node.textContent === text) return;
  node.replaceChildren(...(status ? [make("i", { class: `ocd-mark ocd-${status}` })] : []), text);
}
