import { div, make } from "../shared/dom.js";
import { drawMark, problemLine } from "./elements.js";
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

/**
 * The card that shows a row's last answer once the pointer or the keyboard rests on it.
 * @param {Dashboard} dashboard
 */
export function answerCard({ ask, root }) {
  const node = make("div", { class: "ocd-answer-card", role: "tooltip", hidden: true });
  /** @type {Row | null} */
  let pointedAt = null;
  let timer = 0;

  /** @type {(row: Row | null, line?: HTMLElement) => void} */
  const point = (row, line) => {
    const delay = node.hidden ? RESTING_MS : RESTING_MS / 4;
    clearTimeout(timer);
    node.hidden = true;
    pointedAt = row;
    if (row && line) timer = setTimeout(() => show(row, line), delay);
  };

  /** @type {(row: Row, line: HTMLElement) => Promise<void>} */
  async function show(row, line) {
    const answer = div("oc-prose", row.last_answer || "No answer yet.");
    const render = async () => {
      answer.innerHTML = await ask({ type: "GetLastAnswer", key: row.key });
    };
    // A busy kernel may be slow to send the whole answer, and then its start is shown as it is.
    const rendered = row.last_answer && render().catch(console.debug);
    await Promise.race([rendered, new Promise((resolve) => setTimeout(resolve, 150))]);
    if (pointedAt !== row || !line.isConnected) return;
    const entrypoint = SOURCES.find(([name]) => name.test(row.source ?? ""))?.[1];
    const chat = row.name ? `Chat “${row.name}”` : "Chat";
    const source = row.chat_id ? chat : entrypoint;
    const when = row.last_active && dayAndTime(row.last_active);
    const facts = dotted(statusWords(row), source, when, row.hidden && "Hidden");
    node.replaceChildren(
      make("b", {}, row.title),
      div("ocd-facts", drawMark(row), facts),
      div("ocd-facts", row.project),
      row.owner_note ? div("ocd-facts", row.owner_note) : "",
      problemLine(row.error),
      row.outcome === "failed" ? "" : answer, // which may be an earlier turn's
    );
    node.hidden = false;
    place(line);
    await rendered;
    place(line);
  }

  /** Beside the list where there is room, else clear of the row. @param {HTMLElement} line */
  function place(line) {
    const frame = root.getBoundingClientRect();
    const row = line.getBoundingClientRect();
    const { offsetWidth: width, offsetHeight: height } = node;
    const fitsBeside = row.right + width + 24 < frame.right;
    const fitsBelow = row.bottom + height + 8 < frame.bottom;
    const clearOfRow = fitsBelow ? row.bottom + 2 : row.top - height - 2;
    const top = fitsBeside ? row.top - 4 : clearOfRow;
    node.style.left = `${fitsBeside ? row.right - frame.left + 14 : 12}px`;
    node.style.top = `${Math.max(4, Math.min(top - frame.top, frame.height - height - 8))}px`;
  }

  return { node, point };
}
