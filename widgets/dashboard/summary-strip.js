import { div, make, span } from "../shared/dom.js";
import { PlanGauges } from "./gauges.js";

/** The line at the top: who waits, what today has cost, and the days before it. */
export class SummaryStrip {
  #waiting = make("span", { class: "ocd-count", role: "status" });
  #working = span("ocd-count ocd-optional");
  #scripted = span("oc-badge oc-warn", "Scripted");
  #spent = make("span", { class: "ocd-spent", title: "An estimate at list prices" });
  #bars = make("span", {
    class: "ocd-days ocd-optional",
    role: "group",
    "aria-label": "Recent days",
  });
  /** @type {Protocol.DaySpending[]} */
  #days = [];
  #gauges = new PlanGauges();

  /** @param {HTMLElement[]} tools */
  constructor(tools) {
    this.#scripted.title = "A script stands in for the model. The tools are real.";
    const line = div("ocd-counts", this.#waiting, this.#working, this.#scripted, span("oc-gap"));
    line.append(this.#spent, this.#bars, span("ocd-tools", ...tools));
    this.node = div("ocd-strip", line, this.#gauges.node);
    this.#bars.addEventListener("pointerleave", () => this.#tell(this.#days.at(-1)));
  }

  /** @param {import("./store.js").ListStore} store */
  show({ sorted, state, waits }) {
    const waiting = sorted.filter(waits).length;
    const working = sorted.filter((row) => row.status === "working").length;
    const nobody = state.loading && !sorted.length ? "Looking…" : "Nobody waiting";
    showCount(this.#waiting, waiting, "waiting", nobody);
    showCount(this.#working, working, "working", "");
    this.#waiting.classList.toggle("ocd-urgent", waiting > 0);
    this.#gauges.show(state.plan);
    this.#scripted.hidden = !state.scripted;
    if (state.spending !== this.#days) this.#showDays(state.spending);
  }

  /** @param {Protocol.DaySpending[]} days */
  #showDays(days) {
    this.#days = days;
    const most = Math.max(...days.map((day) => day.tokens));
    const bars = days.map((day) => {
      const percent = day.tokens ? Math.max(14, (100 * day.tokens) / most) : 0;
      const bar = make("i", { style: `height: ${percent}%` });
      const label = `${day.day}: ${day.text}`;
      const onpointerenter = () => this.#tell(day);
      return make("span", { role: "img", "aria-label": label, onpointerenter }, bar);
    });
    this.#bars.replaceChildren(...bars);
    this.#tell(days.at(-1));
  }

  /** @param {Protocol.DaySpending} [day] */
  #tell(day) {
    if (!day) return;
    const name = day === this.#days.at(-1) ? "Today" : day.day;
    this.#spent.replaceChildren(make("span", {}, `${name} `), day.text);
  }
}

/** @type {(node: HTMLElement, count: number, status: string, none: string) => void} */
function showCount(node, count, status, none) {
  const text = count ? `${count} ${status}` : none;
  if (node.textContent === text) return;
  node.textContent = text;
  if (count) node.prepend(make("i", { class: `ocd-mark ocd-${status}` }));
}
