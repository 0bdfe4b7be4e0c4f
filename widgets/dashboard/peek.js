import { dayAndTime, drawMark, problemLine, statusWords } from "./parts.js";
import { make } from "../shared/dom.js";

const RESTING_MS = 550;
/** Claude Code's entrypoints, in words. @type {[RegExp, string][]} */
const SOURCE_WORDS = [
  [/background$/, "Background run"],
  [/^cli$/, "Terminal"],
  [/vscode|jetbrains|ide/, "Editor"],
  [/desktop/, "Desktop app"],
  [/^sdk/, "Script"],
];

/** The card that shows a row's last answer once the pointer or the keyboard rests on it. */
export class AnswerCard {
  node = make("div", { class: "ocd-peek", role: "tooltip", hidden: true });
  #desk;
  /** @type {import("./store.js").Row | null} */
  #row = null;
  #timer = 0;

  /** @param {import("./parts.js").Desk} desk */
  constructor(desk) {
    this.#desk = desk;
  }

  /**
   * @param {import("./store.js").Row | null} row
   * @param {HTMLElement} [line]
   */
  point(row, line) {
    const delay = this.node.hidden ? RESTING_MS : RESTING_MS / 4;
    clearTimeout(this.#timer);
    this.node.hidden = true;
    this.#row = row;
    if (row && line) this.#timer = setTimeout(() => this.#show(row, line), delay);
  }

  /**
   * @param {import("./store.js").Row} row
   * @param {HTMLElement} line
   */
  async #show(row, line) {
    const answer = make("div", { class: "oc-prose" }, row.answer || "No answer yet.");
    const rendering = row.answer
      ? this.#desk.ask("last_answer", { key: row.key })
      : Promise.reject();
    const rendered = rendering.then(
      (html) => {
        answer.innerHTML = html;
      },
      () => {},
    );
    // A busy kernel may be slow to send the whole answer, and then its start is shown as it is.
    await Promise.race([rendered, new Promise((resolve) => setTimeout(resolve, 150))]);
    if (this.#row !== row || !line.isConnected) return;
    const source = row.chatId ? "Chat" : SOURCE_WORDS.find(([name]) => name.test(row.source))?.[1];
    const when = row.lastActive && dayAndTime(row.lastActive);
    const facts = [statusWords(row), source, when, row.hidden && "Hidden"];
    this.node.replaceChildren(
      make("b", {}, row.title),
      make(
        "div",
        { class: "ocd-facts" },
        drawMark(make("i"), row),
        facts.filter(Boolean).join(" · "),
      ),
      make("div", { class: "ocd-facts" }, row.project),
      problemLine(row.error),
      ...(row.outcome === "failed" ? [] : [answer]), // which may be an earlier turn's
    );
    this.node.hidden = false;
    this.#place(line);
    await rendered;
    this.#place(line);
  }

  /** Beside the list where there is room, else clear of the row. @param {HTMLElement} line */
  #place(line) {
    const [root, at] = [this.#desk.root.getBoundingClientRect(), line.getBoundingClientRect()];
    const { offsetWidth: width, offsetHeight: height } = this.node;
    const beside = at.right + width + 24 < root.right;
    const below = at.bottom + height + 8 < root.bottom;
    const top = beside ? at.top - 4 : below ? at.bottom + 2 : at.top - height - 2;
    this.node.style.left = `${beside ? at.right - root.left + 14 : 12}px`;
    this.node.style.top = `${Math.max(4, Math.min(top - root.top, root.height - height - 8))}px`;
  }
}
