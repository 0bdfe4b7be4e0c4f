import { make } from "../shared/dom.js";
import { div, drawMark, problemLine } from "./elements.js";
import { dayAndTime, dotted, statusWords } from "./words.js";

/** @import { Dashboard, Row } from "./types.js" */

const RESTING_MS = 550;
/** Claude Code's entrypoints, in words. @type {[RegExp, string][]} */
const SOURCES = [
  [/background$/, "Background run"],
  [/^cli$/, "Terminal"],
  [/vscode|jetbrains|ide/, "Editor"],
  [/desktop/, "Desktop app"],
  [/^sdk/, "Script"],
];

/** The card that shows a row's last answer once the pointer or the keyboard rests on it. */
export class AnswerCard {
  node = make("div", { class: "ocd-answer-card", role: "tooltip", hidden: true });
  #dashboard;
  /** @type {Row | null} */
  #row = null;
  #timer = 0;

  /** @param {Dashboard} dashboard */
  constructor(dashboard) {
    this.#dashboard = dashboard;
  }

  /** @type {(row: Row | null, line?: HTMLElement) => void} */
  point = (row, line) => {
    const delay = this.node.hidden ? RESTING_MS : RESTING_MS / 4;
    clearTimeout(this.#timer);
    this.node.hidden = true;
    this.#row = row;
    if (row && line) this.#timer = setTimeout(() => this.#show(row, line), delay);
  };

  /** @type {(row: Row, line: HTMLElement) => Promise<void>} */
  async #show(row, line) {
    const answer = div("oc-prose", row.last_answer || "No answer yet.");
    const render = async () => {
      answer.innerHTML = await this.#dashboard.ask({ type: "GetLastAnswer", key: row.key });
    };
    // A busy kernel may be slow to send the whole answer, and then its start is shown as it is.
    const rendered = row.last_answer && render().catch(console.debug);
    await Promise.race([rendered, new Promise((resolve) => setTimeout(resolve, 150))]);
    if (this.#row !== row || !line.isConnected) return;
    const entrypoint = SOURCES.find(([name]) => name.test(row.source ?? ""))?.[1];
    const source = row.chat_id ? "Chat" : entrypoint;
    const when = row.last_active && dayAndTime(row.last_active);
    const facts = dotted(statusWords(row), source, when, row.hidden && "Hidden");
    this.node.replaceChildren(
      make("b", {}, row.title),
      div("ocd-facts", drawMark(row), facts),
      div("ocd-facts", row.project),
      problemLine(row.error),
      row.outcome === "failed" ? "" : answer, // which may be an earlier turn's
    );
    this.node.hidden = false;
    this.#place(line);
    await rendered;
    this.#place(line);
  }

  /** Beside the list where there is room, else clear of the row. @param {HTMLElement} line */
  #place(line) {
    const root = this.#dashboard.root.getBoundingClientRect();
    const row = line.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = this.node;
    const fitsBeside = row.right + width + 24 < root.right;
    const fitsBelow = row.bottom + height + 8 < root.bottom;
    const clearOfRow = fitsBelow ? row.bottom + 2 : row.top - height - 2;
    const top = fitsBeside ? row.top - 4 : clearOfRow;
    this.node.style.left = `${fitsBeside ? row.right - root.left + 14 : 12}px`;
    this.node.style.top = `${Math.max(4, Math.min(top - root.top, root.height - height - 8))}px`;
  }
}
