import { button, div, make, moveFocus, span } from "../shared/dom.js";

const ROWS_AT_ONCE = 200;
const SNAPSHOT_ONLY =
  "Snapshot: no edit tool named the file. It changed while the agent’s command ran, so an edit " +
  "that you made outside Jupyter at that moment would look the same.";
const BY_HAND = "To take a change back by hand, click its row in the answer for the diff.";

/** @param {Protocol.PreviewRow[]} rows */
function nounFor(rows) {
  if (rows.every((row) => row.is_cell)) return "cell";
  return rows.some((row) => row.is_cell) ? "change" : "file";
}

/** Shows what a revert will do, and lets the person choose the files. */
export class RevertCard {
  node = make("div", { class: "oc-revert", hidden: true });
  #actions;
  #turn = "";
  /** @type {Protocol.PreviewRow[]} */
  #rows = [];
  #files = div("oc-revert-files");
  #all = make("input", { type: "checkbox", onchange: () => this.#tickAll() });
  #confirm = make("button", { type: "submit", class: "oc-button oc-primary" });

  /** @param {import("./view.js").Actions} actions */
  constructor(actions) {
    this.#actions = actions;
    this.node.addEventListener("keydown", (event) => event.key === "Escape" && this.close());
  }

  /**
   * @param {Protocol.Revert} wanted a file that it names was chosen with its own button
   * @param {Protocol.PreviewRow[]} all
   */
  show({ turn_id, paths }, all) {
    const rows = paths ? all.filter((row) => paths.includes(row.path)) : all;
    if (!rows.length) throw new Error("There is nothing left to revert.");
    if (paths) for (const row of rows) row.ticked = row.possible;
    this.#turn = turn_id;
    this.#rows = rows;
    this.#files.replaceChildren();
    this.#showMore();
    const noun = nounFor(rows);
    const isPossible = rows.some((row) => row.possible);
    const question = rows.length > 1 ? `Revert these ${noun}s?` : `Revert this ${noun}?`;
    const title = isPossible ? question : "This cannot be reverted";
    const tone = rows.some((row) => row.warning) ? "oc-caution" : "";
    const explains = rows.some((row) => row.snapshot_only);
    const cancel = button("oc-plain", () => this.close(), isPossible ? "Cancel" : "Close");
    const card = make(
      "form",
      { class: `oc-card ${tone}`, "aria-label": title, onsubmit: (event) => this.#submit(event) },
      div("oc-card-title", make("b", {}, title)),
      isPossible && rows.length > 2 ? make("label", {}, this.#all, "All") : "",
      this.#files,
      explains ? make("p", { class: "oc-purpose" }, SNAPSHOT_ONLY) : "",
      isPossible ? "" : make("p", { class: "oc-purpose" }, BY_HAND),
      div("oc-choices", isPossible ? this.#confirm : "", cancel),
    );
    this.node.replaceChildren(card);
    this.node.hidden = false;
    this.#count();
    moveFocus(this.#confirm.disabled ? cancel : this.#confirm);
    card.scrollIntoView({ block: "nearest" });
  }

  close() {
    if (this.node.contains(document.activeElement)) this.#actions.focus();
    this.node.hidden = true;
    this.node.replaceChildren();
  }

  #showMore() {
    const shown = this.#files.querySelectorAll("label").length;
    const next = this.#rows.slice(shown, shown + ROWS_AT_ONCE).map((row) => this.#line(row));
    this.#files.append(...next);
    const rest = this.#rows.length - shown - next.length;
    if (!rest) return next;
    const onclick = () => {
      this.#showMore()[0].querySelector("input")?.focus();
      more.remove();
    };
    const more = button("oc-link", onclick, `Show more (${rest.toLocaleString()})`);
    this.#files.append(more);
    return next;
  }

  /** @type {(row: Protocol.PreviewRow) => HTMLLabelElement} */
  #line(row) {
    const box = make("input", { type: "checkbox", checked: row.ticked, disabled: !row.possible });
    box.addEventListener("change", () => {
      row.ticked = box.checked;
      this.#count();
    });
    const text = make("span", {}, make("b", {}, row.path), ` ${row.effect}`);
    if (row.snapshot_only) text.append(span("oc-badge", "Snapshot"));
    if (row.warning) text.append(span("oc-revert-warning", row.warning));
    return make("label", {}, box, text);
  }

  #tickAll() {
    for (const row of this.#rows) row.ticked = row.possible && this.#all.checked;
    for (const box of this.#files.querySelectorAll("input")) {
      box.checked = !box.disabled && this.#all.checked;
    }
    this.#count();
  }

  #count() {
    const ticked = this.#rows.filter((row) => row.ticked).length;
    const possible = this.#rows.filter((row) => row.possible).length;
    this.#all.checked = ticked > 0 && ticked === possible;
    this.#all.indeterminate = ticked > 0 && ticked < possible;
    this.#confirm.disabled = !ticked;
    const noun = nounFor(this.#rows) + (ticked === 1 ? "" : "s");
    this.#confirm.textContent = `Revert ${ticked.toLocaleString()} ${noun}`;
  }

  /** @param {SubmitEvent} event */
  async #submit(event) {
    event.preventDefault();
    if (this.#confirm.ariaBusy) return;
    const paths = this.#rows.filter((row) => row.ticked).map((row) => row.path);
    this.#confirm.ariaBusy = "true";
    const turn_id = this.#turn;
    await this.#actions.act({ type: "ReportInWords", command: { type: "Revert", turn_id, paths } });
    this.#confirm.ariaBusy = null;
    // After a refusal too: the list would no longer be true.
    this.close();
  }
}
