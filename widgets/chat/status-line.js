import { modeName } from "./header.js";
import { button, div, icon, iconButton, make, span } from "../shared/dom.js";

const SECONDS = /(\d+ min )?\d+ s\b/g;
const PULSE_MS = 300; // until the dot moves; a quick answer would wait behind those frames

/** What the agent is doing, for how long, and Stop. */
export class StatusLine {
  #doing = make("span", { class: "oc-doing", role: "status" });
  #clock = span("oc-clock");
  #mode = span("oc-clock");
  #timer = 0;
  #pulse = 0;
  node = div("oc-status");

  /** @param {() => unknown} stop */
  constructor(stop) {
    const stopButton = button("oc-tool oc-stop", stop, icon("stop"), "Stop");
    this.node.append(span("oc-pulse"), this.#doing, this.#clock);
    this.node.append(span("oc-gap"), this.#mode, stopButton);
  }

  /**
   * @param {Protocol.ViewState} state
   * @param {number} skew how many seconds the kernel's clock is ahead of this one
   */
  update({ status, activity, started, layout, mode }, skew) {
    const asking = status === "approval";
    const working = started ? "Working…" : "Working in the background…";
    const busy = asking || status === "working";
    const doing = asking ? "Waiting for you" : activity || working;
    this.node.dataset.status = busy ? status : "idle";
    this.#say(busy ? doing : "");
    this.#mode.textContent = layout === "chat" ? "" : `${modeName(mode)} mode`;
    if (!busy) this.#stopPulse();
    else this.#pulse ||= setTimeout(() => this.node.toggleAttribute("data-lasts", true), PULSE_MS);
    const tick = () => {
      const seconds = started && !asking ? Math.floor(Date.now() / 1000 + skew - started) : 0;
      const minutes = seconds >= 60 ? `${Math.floor(seconds / 60)} min ` : "";
      this.#clock.textContent = seconds > 1 ? `${minutes}${seconds % 60} s` : "";
    };
    tick();
    clearInterval(this.#timer);
    if (started) this.#timer = setInterval(tick, 1000);
  }

  /** @param {string} text */
  #say(text) {
    const before = this.#doing.textContent ?? "";
    if (text === before) return;
    // A screen reader is not to read out each second of a countdown.
    const onlyCounts = text.replace(SECONDS, "") === before.replace(SECONDS, "");
    this.#doing.setAttribute("aria-live", onlyCounts ? "off" : "polite");
    this.#doing.textContent = text;
  }

  #stopPulse() {
    clearTimeout(this.#pulse);
    this.#pulse = 0;
    this.node.toggleAttribute("data-lasts", false);
  }

  dispose() {
    this.#stopPulse();
    clearInterval(this.#timer);
  }
}

/** What became of the last action: good news fades, and a failure stays until dismissed. */
export class Remark {
  #text = make("span", { role: "status" });
  #timer = 0;
  #dismiss = iconButton("close", "Dismiss", () => this.say(""));
  node = make("div", { class: "oc-remark", hidden: true }, this.#text, this.#dismiss);

  /**
   * @param {string} text
   * @param {boolean} [failed]
   * @param {HTMLElement} [wayOut]
   */
  say = (text, failed = false, wayOut) => {
    this.#text.textContent = text;
    if (wayOut) this.#text.append(div("oc-choices", wayOut));
    this.node.hidden = !text;
    this.node.classList.toggle("oc-failed", failed);
    clearTimeout(this.#timer);
    if (text && !failed && !wayOut) this.#timer = setTimeout(this.say, 8000 + 50 * text.length, "");
  };
}
