import { div, icon, iconButton, make } from "../shared/dom.js";
import { openMenu } from "../shared/menu.js";
import { counted } from "./words.js";

/** @import { Dashboard, Grouping } from "./types.js" */

/** @type {Map<Grouping, string>} */
const GROUPINGS = new Map([
  ["status", "Status"],
  ["project", "Project"],
  ["department", "Department"],
  ["group", "Topic"],
]);
const GROUPING_KEY = "opencli-nb:grouping";

/** The search box and the choice of grouping. */
export class SearchBar {
  #box = make("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  #fullText = make("input", { type: "checkbox" });
  #progress = make("span", { role: "status" });
  #scope = div(
    "ocd-scope",
    make("label", {}, this.#fullText, "Search the full text"),
    this.#progress,
  );
  #dashboard;
  #timer = 0;
  #searches = 0;
  grouping = [...GROUPINGS.keys()].find((name) => name === localStorage[GROUPING_KEY]) ?? "status";
  /** The rows that match in text that only the kernel has. @type {Set<string>} */
  found = new Set();

  /** @param {Dashboard} dashboard */
  constructor(dashboard) {
    this.#dashboard = dashboard;
    this.#box.spellcheck = false;
    this.#scope.hidden = true;
    const choices = iconButton("group", "Group and filter", () => this.#openChoices(choices));
    const box = make("label", { class: "ocd-search" }, icon("search"), this.#box);
    this.node = make("div", {}, div("ocd-bar", box, choices), this.#scope);
    this.#box.oninput = this.#fullText.oninput = () => this.#typed();
    this.#box.addEventListener("keydown", (event) => {
      if (event.isComposing || !["ArrowDown", "Enter"].includes(event.key)) return;
      event.preventDefault();
      dashboard.list.enter();
    });
  }

  get query() {
    return this.#box.value.trim();
  }

  /** What to say when no row matches. */
  get nothingFound() {
    const { days = 0, picked } = this.#dashboard.store.state;
    if (this.#fullText.checked) return "Nothing matches.";
    const reach = picked ? "" : ` of the last ${counted(days, "day")}`;
    return `Nothing matches. Only the titles, projects and last answers${reach} were searched.`;
  }

  /** @param {Protocol.Search} search As the kernel last heard it, which a reload forgets. */
  restore({ query, full_text }) {
    if (this.query || !query) return;
    this.#box.value = query;
    this.#fullText.checked = full_text;
    this.#typed();
  }

  /** @param {Grouping} grouping */
  groupBy(grouping) {
    this.grouping = grouping;
    localStorage.setItem(GROUPING_KEY, grouping);
    this.#dashboard.drawList();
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
    this.#dashboard.drawList();
  }

  async #askKernel() {
    const number = ++this.#searches;
    this.#timer = 0;
    const full_text = this.#fullText.checked;
    const result = await this.#dashboard.send({ type: "Search", query: this.query, full_text });
    if (number !== this.#searches) return;
    this.found = new Set(result?.keys);
    this.#progress.textContent = result?.note ?? "";
    this.#dashboard.drawList();
  }

  /** @param {HTMLElement} anchor */
  #openChoices(anchor) {
    const { send, store } = this.#dashboard;
    const { background = false, hidden = false, picked } = store.state;
    const groupings = [...GROUPINGS].map(([name, label]) => ({
      label,
      checked: name === this.grouping,
      run: () => this.groupBy(name),
    }));
    const runs = {
      label: "Background runs",
      hint: "Of map, tidy and the brief",
      checked: background,
      run: () => send({ type: "ShowBackground", shown: !background }),
    };
    const hiddenRows = {
      label: "Hidden",
      hint: "And the transcripts of deleted chats",
      checked: hidden,
      run: () => send({ type: "ShowHidden", shown: !hidden }),
    };
    const filters = picked ? [] : [{ heading: "Also show" }, runs, hiddenRows];
    openMenu(anchor, [{ heading: "Group by" }, ...groupings, ...filters]);
  }
}
