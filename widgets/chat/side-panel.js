import { iconButton, make } from "../shared/dom.js";
import { redraw } from "./parts.js";

const SECTIONS = ["Environment", "Context", "Connectors", "Changes", "Output"];
const REFRESH_MS = 10_000;

/** Environment, context, connectors, changes and output, beside the chat. */
export class SidePanel {
  #ask;
  /** @type {Record<string, HTMLElement>} */
  #sections = {};
  /** @type {Map<string, boolean>} requests that are out, and whether to repeat each afterwards */
  #asking = new Map();
  #timer = 0;
  #scope = make(
    "select",
    { class: "oc-input", "aria-label": "Which changes", onchange: () => this.refresh() },
    make("option", {}, "By this chat"),
    make("option", {}, "Since the last commit"),
  );
  node = make("aside", { class: "oc-panel", "aria-label": "Details", hidden: true });
  button = iconButton("panel", "Details", () => this.#toggle());

  /** @param {import("./view.js").Ask} ask */
  constructor(ask) {
    this.#ask = ask;
    this.button.ariaPressed = "false";
    for (const name of SECTIONS) {
      const body = make("div", {}, make("p", { class: "oc-cut" }, "…"));
      this.#sections[name.toLowerCase()] = body;
      const heading = make("h4", {}, name, name === "Changes" ? this.#scope : "");
      this.node.append(make("section", { "aria-label": name }, heading, body));
    }
  }

  refresh() {
    if (this.node.hidden) return;
    this.#fill("changes");
    this.#fill("environment");
  }

  dispose() {
    clearInterval(this.#timer);
  }

  #toggle() {
    const open = this.node.hidden;
    this.node.hidden = !open;
    this.button.ariaPressed = String(open);
    clearInterval(this.#timer);
    if (!open) return;
    this.refresh();
    this.#timer = setInterval(() => {
      if (!document.hidden && this.node.offsetParent) this.refresh();
    }, REFRESH_MS);
  }

  /**
   * One request of each kind at a time, so that a slow kernel gets no pile of them.
   * @param {Protocol.GetPanel["section"]} section
   */
  async #fill(section) {
    const busy = this.#asking.has(section);
    this.#asking.set(section, busy);
    if (busy) return;
    const since_commit = this.#scope.selectedIndex === 1;
    const sections = await this.#ask({ type: "GetPanel", section, since_commit }).catch(
      (error) => ({
        [section]: make("p", { class: "oc-error" }, error.message).outerHTML,
      }),
    );
    for (const [name, html] of Object.entries(sections)) redraw(this.#sections[name], html);
    const again = this.#asking.get(section);
    this.#asking.delete(section);
    if (again) this.#fill(section);
  }
}
