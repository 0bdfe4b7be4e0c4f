import { statusWords } from "./words.js";

/**
 * @import { Row } from "./types.js"
 * @typedef {{rows: Row[], open: (row: Row) => void}} Report
 */

const COUNT_IN_TITLE = /^\(\d+\) /;

/** Tells of waiting agents outside the page: in the tab's title, and by notification. */
class Attention {
  /** @type {Map<object, Report>} */
  #reports = new Map();
  /** @type {Set<string>} */
  #known = new Set();
  #count = 0;
  // JupyterLab writes the title afresh whenever another document comes forward.
  #titleWatcher = new MutationObserver(() => this.#writeTitle());

  /**
   * @param {object} view
   * @param {Report | null} report The rows that wait, or null once the view has gone.
   * @param {boolean} [quietly] These are not news, as the view has only just loaded them.
   */
  report(view, report, quietly = true) {
    if (report) this.#reports.set(view, report);
    else this.#reports.delete(view);
    const rows = [...this.#reports.values()].flatMap((each) => each.rows);
    /** @param {Row} row */
    const need = (row) => `${row.session_id ?? row.key} ${row.status}`;
    const fresh = report?.rows.filter((row) => !this.#known.has(need(row))) ?? [];
    this.#known = new Set(rows.map(need));
    this.#count = new Set(rows.map((row) => row.session_id ?? row.key)).size;
    this.#writeTitle();
    const title = document.querySelector("title");
    if (title && this.#count) this.#titleWatcher.observe(title, { childList: true });
    else this.#titleWatcher.disconnect();
    if (report && fresh.length && !quietly) notifyOf(fresh, report.open);
  }

  #writeTitle() {
    const count = this.#count ? `(${this.#count}) ` : "";
    const title = count + document.title.replace(COUNT_IN_TITLE, "");
    if (document.title !== title.trim()) document.title = title;
  }
}

/**
 * @param {Row[]} rows
 * @param {(row: Row) => void} open
 */
function notifyOf(rows, open) {
  const watching = document.hasFocus() && !document.hidden;
  if (watching || globalThis.Notification?.permission !== "granted") return;
  const [row] = rows;
  const title = rows.length > 1 ? `${rows.length} agents are waiting for you` : row.title;
  const body = rows.length > 1 ? rows.map((each) => each.title).join("\n") : statusWords(row);
  // The tag makes one notification of those from several browser tabs.
  const notification = new Notification(title, { body, tag: `${row.key} ${row.last_active}` });
  notification.onclick = () => {
    window.focus();
    open(row);
    notification.close();
  };
}

/** Kernels with other versions bring other copies of this file, and all must share one title. */
export function pageAttention() {
  const page = /** @type {{opencliAttention?: Attention}} */ (globalThis);
  page.opencliAttention ??= new Attention();
  return page.opencliAttention;
}
