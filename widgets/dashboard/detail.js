import { ChatView } from "../chat/view.js";
import { div, icon, iconButton, make, span } from "../shared/dom.js";
import { CopyBar } from "./copy-bar.js";
import { DutiesPane, hasFailed } from "./duties.js";
import { busyLine, drawMark, hintParagraph, problemLine, textButton } from "./elements.js";
import { settingsPane } from "./settings.js";
import { tidyPane } from "./tidy.js";
import { ageOf, dotted, lastWords, projectName } from "./words.js";

/**
 * @import { ListStore } from "./store.js"
 * @import { Dashboard, Row } from "./types.js"
 * @typedef {keyof typeof PANES | "attempts"} Pane
 */

const PANES = /** @type {const} */ ({
  duties: { title: "Departments and duties", icon: "clock" },
  brief: { title: "Brief", icon: "page" },
  tidy: { title: "Tidy", icon: "tidy" },
  settings: { title: "Settings", icon: "settings" },
});
const RECENT_SHOWN = 5;
const MARKDOWN_SIGNS = /\*\*|`|^ *(#+|[-*>]) /gm;
const PICK_UP = "Open any conversation to read and continue it, or type a task to start one.";
const FIRST_STEP = "Type a task to start a chat. Those in terminals and editors appear here too.";

/** Beside the list: the open chat, or a pane that covers it, or else where to pick up. */
export class DetailArea {
  #dashboard;
  #welcome = div("ocd-welcome");
  #welcomeShows = "";
  #chatHost = div("ocd-chat");
  #paneTitle = make("h2");
  #paneBody = make("div", { class: "ocd-pane-body", tabindex: "-1" });
  #paneHost = make("section", { class: "ocd-pane" });
  /** @type {{id: string, view: ChatView} | undefined} */
  chat;
  /** @type {HTMLElement | undefined} */
  #tidy;
  /** Under the open chat, if that works in a copy. @type {CopyBar | undefined} */
  copy;
  /** @type {Pane | null} */
  #pane = null;
  /** For the strip. @type {Map<Pane, HTMLElement>} */
  paneButtons = new Map();

  /** @param {Dashboard} dashboard */
  constructor(dashboard) {
    this.#dashboard = dashboard;
    for (const pane of /** @type {(keyof typeof PANES)[]} */ (Object.keys(PANES))) {
      const toggle = () => (this.#pane === pane ? this.#closePane() : this.cover(pane));
      this.paneButtons.set(pane, iconButton(PANES[pane].icon, PANES[pane].title, toggle));
    }
    this.duties = new DutiesPane(dashboard);
    const close = iconButton("close", "Close this pane", () => this.#closePane());
    this.#paneHost.append(make("header", {}, this.#paneTitle, close), this.#paneBody);
    const onclick = () => dashboard.showList();
    const back = make("button", { type: "button", class: "ocd-back", onclick });
    back.append(icon("back"), "All conversations");
    this.node = div("ocd-detail", back, this.#welcome, this.#chatHost, this.#paneHost);
    this.#arrange();
  }

  /** @param {ListStore} store */
  show(store) {
    const id = store.state.open_chat ?? undefined;
    if (id !== this.chat?.id) this.#showChat(id);
    this.#showCopy(store.state.open_attempt);
    this.duties.show(store.overview);
    const hasFailures = store.overview.duties.some(hasFailed);
    this.paneButtons.get("duties")?.classList.toggle("ocd-flagged", hasFailures);
    if (!this.chat) this.#showWelcome(store);
    this.#arrange();
  }

  /** @param {Pane | null} pane */
  async cover(pane) {
    this.#pane = pane;
    for (const [name, button] of this.paneButtons) button.ariaPressed = String(name === pane);
    this.#dashboard.root.classList.toggle("ocd-covered", pane !== null);
    this.#arrange();
    if (!pane) return this.#paneBody.replaceChildren();
    const title = pane === "attempts" ? "Review" : PANES[pane].title;
    this.#paneTitle.textContent = this.#paneHost.ariaLabel = title;
    this.#paneBody.classList.toggle("ocd-wide", pane === "attempts");
    this.#paneBody.replaceChildren(busyLine("Loading…"));
    this.#paneBody.focus({ preventScroll: true });
    const parts = await this.#partsOf(pane).catch((error) => [problemLine(error)]);
    if (this.#pane === pane) this.#paneBody.replaceChildren(...parts);
  }

  #closePane() {
    const pane = this.#pane;
    this.cover(null);
    if (pane === "attempts") this.copy?.review.focus({ preventScroll: true });
    else if (pane) this.paneButtons.get(pane)?.focus({ preventScroll: true });
  }

  /** @param {string} [id] */
  #showChat(id) {
    this.chat?.view.dispose();
    this.chat = undefined;
    const host = make("div");
    this.#chatHost.replaceChildren(host);
    if (!id) return;
    this.#chatHost.hidden = this.#pane !== null;
    /** @type {import("../chat/view.js").Ask} */
    const ask = (command) => {
      const reply = this.#dashboard.ask({ type: "ToChat", chat: id, command });
      if (command.type === "Fork") this.#dashboard.list.openGroup("resting"); // its row goes there
      return reply;
    };
    const { model, panel } = this.#dashboard;
    this.chat = { id, view: new ChatView(host, model, ask, { fill: true, frame: panel }) };
  }

  /** @param {Protocol.AttemptPlace | null} [place] */
  #showCopy(place) {
    if (place?.attempts !== this.copy?.id) {
      this.copy?.dispose();
      this.copy = undefined;
      if (this.#pane === "attempts") this.cover(null);
    }
    if (!place) return;
    this.copy ??= new CopyBar(this.#dashboard, place.attempts, {
      review: () => this.cover("attempts"),
      showChat: () => this.cover(null).then(() => this.chat?.view.focus()),
    });
    this.copy.show(place.number);
    if (this.copy.node.parentNode !== this.#chatHost) this.#chatHost.append(this.copy.node);
  }

  /** @param {Pane} pane */
  async #partsOf(pane) {
    if (pane === "attempts") return this.copy ? [this.copy.board.node] : [];
    if (pane === "settings") return settingsPane(this.#dashboard);
    if (pane === "duties") return [this.duties.node];
    if (pane === "tidy") {
      this.#tidy ??= tidyPane(this.#dashboard);
      return [this.#tidy];
    }
    const { html, path } = await this.#dashboard.ask({ type: "WriteBrief" });
    const brief = make("div");
    brief.innerHTML = html;
    return [brief, hintParagraph("Kept in ", make("code", {}, path))];
  }

  #arrange() {
    this.#paneHost.hidden = !this.#pane;
    this.#chatHost.hidden = !this.chat || this.#pane !== null;
    this.#welcome.hidden = Boolean(this.chat || this.#pane);
  }

  /** @param {ListStore} store */
  #showWelcome({ sorted, state }) {
    const rows = sorted.slice(0, RECENT_SHOWN);
    const cards = rows.map((row) => this.#recentCard(row));
    // Drawing the same again would lose the focus, and a click that has begun.
    const shows = JSON.stringify([state.loading, cards.map((card) => card.outerHTML)]);
    if (shows === this.#welcomeShows) return;
    this.#welcomeShows = shows;
    if (state.loading && !rows.length) return this.#welcome.replaceChildren();
    this.#welcome.replaceChildren(
      make("h2", {}, rows.length ? "Pick up where you left off" : "No conversations yet"),
      hintParagraph(rows.length ? PICK_UP : FIRST_STEP),
      ...cards,
    );
    if (globalThis.Notification?.permission === "default") {
      const ask = () => Notification.requestPermission().then(() => offer.remove());
      const offer = textButton("Notify me when an agent needs me", ask, "link");
      this.#welcome.append(offer);
    }
  }

  /** @param {Row} row */
  #recentCard(row) {
    const onclick = () => this.#dashboard.openRow(row, false);
    return make(
      "button",
      { type: "button", class: "ocd-recent", "data-key": row.key, onclick },
      drawMark(row),
      span("ocd-title", row.title),
      span("ocd-hint", dotted(projectName(row.project), ageOf(row.last_active))),
      span("ocd-hint ocd-said", lastWords(row).replace(MARKDOWN_SIGNS, "")),
    );
  }
}
