import { countOf } from "./parts.js";
import { icon, iconButton, make } from "../shared/dom.js";
import { openMenu } from "../shared/menu.js";

/** @typedef {import("./store.js").Grouping} Grouping */

const GROUPINGS = {
  status: "Status",
  project: "Project",
  department: "Department",
  group: "Topic",
};
const GROUPING_KEY = "opencli-nb:grouping";

/** The search box and the choice of grouping. */
export class Finder {
  #box = make("input", {
    type: "search",
    placeholder: "Search",
    "aria-label": "Search",
    spellcheck: "false",
  });
  #fullText = make("input", { type: "checkbox" });
  #progress = make("span", { role: "status" });
  #scope = make(
    "div",
    { class: "ocd-scope", hidden: true },
    make("label", {}, this.#fullText, "Search the full text"),
    this.#progress,
  );
  #desk;
  #handlers;
  #timer = 0;
  #searches = 0;
  /** @type {Grouping} */
  grouping = "status";
  /** The rows that match in text that only the kernel has. @type {Set<string>} */
  found = new Set();

  /**
   * @param {import("./parts.js").Desk} desk
   * @param {{changed: () => void, enterList: () => void, facts: () => import("./store.js").Facts}} handlers
   */
  constructor(desk, handlers) {
    this.#desk = desk;
    this.#handlers = handlers;
    const kept = localStorage.getItem(GROUPING_KEY) ?? "";
    if (Object.hasOwn(GROUPINGS, kept)) this.grouping = /** @type {Grouping} */ (kept);
    const view = iconButton("group", "Group and filter", () => this.#openChoices(view));
    const box = make("label", { class: "ocd-search" }, icon("search"), this.#box);
    this.node = make("div", {}, make("div", { class: "ocd-bar" }, box, view), this.#scope);
    for (const input of [this.#box, this.#fullText])
      input.addEventListener("input", () => this.#typed());
    this.#box.addEventListener("keydown", (event) => {
      if (event.isComposing || !["ArrowDown", "Enter"].includes(event.key)) return;
      event.preventDefault();
      handlers.enterList();
    });
  }

  get query() {
    return this.#box.value.trim();
  }

  /** What to say when no row matches. */
  get nothingFound() {
    const { days, picked } = this.#handlers.facts();
    if (this.#fullText.checked) return "Nothing matches.";
    const reach = picked ? "" : ` of the last ${countOf(days ?? 0, "day")}`;
    return `Nothing matches. Only the titles, projects and last answers${reach} were searched.`;
  }

  /** @param {[string, boolean]} search As the kernel last heard it, which a reload forgets. */
  restore([query, fullText]) {
    if (this.query || !query) return;
    [this.#box.value, this.#fullText.checked] = [query, fullText];
    this.#typed();
  }

  /** @param {Grouping} grouping */
  groupBy(grouping) {
    this.grouping = grouping;
    localStorage.setItem(GROUPING_KEY, grouping);
    this.#handlers.changed();
  }

  /** Rows have changed, so others may match now. */
  searchAgainSoon() {
    if (this.query && !this.#timer) this.#timer = setTimeout(() => this.#askKernel(), 2000);
  }

  #typed() {
    this.#searches++;
    this.found = new Set();
    this.#scope.hidden = !this.query;
    this.#progress.textContent = this.#fullText.checked ? "Searching…" : "";
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#askKernel(), this.#fullText.checked ? 250 : 120);
    this.#handlers.changed();
  }

  async #askKernel() {
    const mine = ++this.#searches;
    this.#timer = 0;
    const search = this.#desk.ask("search", {
      query: this.query,
      full_text: this.#fullText.checked,
    });
    const result = await this.#desk.attempt(search);
    if (mine !== this.#searches) return;
    this.found = new Set(result?.keys);
    this.#progress.textContent = result?.note ?? "";
    this.#handlers.changed();
  }

  /** @param {HTMLElement} anchor */
  #openChoices(anchor) {
    const { background, hidden, picked } = this.#handlers.facts();
    const groupings = Object.entries(GROUPINGS).map(([name, label]) => ({
      label,
      checked: name === this.grouping,
      run: () => this.groupBy(/** @type {Grouping} */ (name)),
    }));
    const runs = {
      label: "Background runs",
      hint: "Of map, tidy and the brief",
      checked: Boolean(background),
      run: () => this.#desk.attempt(this.#desk.ask("show_background", { shown: !background })),
    };
    const hiddenRows = {
      label: "Hidden",
      hint: "And the transcripts of deleted chats",
      checked: Boolean(hidden),
      run: () => this.#desk.attempt(this.#desk.ask("show_hidden", { shown: !hidden })),
    };
    openMenu(anchor, [
      { heading: "Group by" },
      ...groupings,
      ...(picked ? [] : [{ heading: "Also show" }, runs, hiddenRows]),
    ]);
  }
}
