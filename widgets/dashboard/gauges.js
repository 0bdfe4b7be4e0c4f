import { make, span } from "../shared/dom.js";
import { ageOf, dayAndTime } from "./words.js";

/** @type {Intl.DateTimeFormatOptions} */
const WITHIN_A_WEEK = { month: undefined, day: undefined, hour: "numeric" };

/** How much of a subscription's limits is used. With no reading there is nothing to see. */
export class PlanGauges {
  node = make("div", { class: "ocd-gauges", role: "group", "aria-label": "Your plan's limits" });
  #drawn = "";

  /** @param {Protocol.PlanState | null | undefined} plan */
  show(plan) {
    const now = Date.now() / 1000;
    const current = plan?.gauges.filter(({ resets_at }) => !resets_at || resets_at > now) ?? [];
    const parts = current.map(gauge);
    if (plan && parts.length) {
      const isOverage = (plan.overage_until ?? 0) > now;
      if (isOverage) parts.push(span("oc-badge oc-warn", "Paid extra usage"));
      const age = ageOf(plan.seen_at);
      parts.push(span("ocd-seen", age === "now" ? "as of now" : `as of ${age} ago`));
    }
    const drawn = parts.map((part) => part.outerHTML).join("");
    if (drawn !== this.#drawn) this.node.replaceChildren(...parts);
    this.#drawn = drawn;
  }
}

/** @param {Protocol.Gauge} facts */
function gauge({ name, used, resets_at, is_near }) {
  const percent = `${Math.round(100 * used)} %`;
  const meter = make("span", {
    class: `ocd-meter ${used >= 1 ? "ocd-full" : is_near ? "ocd-near" : ""}`,
    role: "meter",
    "aria-label": `${name} limit`,
    "aria-valuenow": String(Math.round(100 * used)),
  });
  meter.append(make("i", { style: `width: ${100 * used}%` }));
  const reset = span("ocd-reset", resets_at ? `resets ${dayAndTime(resets_at, WITHIN_A_WEEK)}` : "");
  return span("ocd-gauge", span("ocd-window", name), meter, make("b", {}, percent), reset);
}
