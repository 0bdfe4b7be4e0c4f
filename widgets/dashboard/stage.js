import { ChatView } from "../chat/view.js";
import { DutiesPane } from "./duties.js";
import {
  ageOf,
  busyLine,
  drawMark,
  lastWords,
  messageOf,
  problemLine,
  textButton,
} from "./parts.js";
import { settingsPane } from "./settings.js";
import { projectName } from "./store.js";
import { TidyPane } from "./tidy.js";
import { icon, iconButton, make } from "../shared/dom.js";

/**
 * @typedef {import("./store.js").Row} Row
 * @typedef {keyof typeof PANE_TITLES} Pane
 */

export const PANE_TITLES = {
  duties: "Departments and duties",
  brief: "Brief",
  tidy: "Tidy",
  settings: "Settings",
};
const RECENT_SHOWN = 5;
const MARKDOWN_SIGNS = /\*\*|`|^ *(#+|[-*>]) /gm;

/** The right-hand side: the open chat, or a pane that covers it, or else where to pick up. */
export class Stage {
  #desk;
  #handlers;
  #welcome = make("div", { class: "ocd-welcome" });
  #chatHost = make("div", { class: "ocd-chat" });
  #paneTitle = make("h2");
  #paneBody = make("div", { class: "ocd-pane-body", tabindex: "-1" });
  #paneHost = make("section", { class: "ocd-pane" });
  /** @type {{id: string, view: ChatView} | null} */
  #chat = null;
  /** @type {TidyPane | undefined} */
  #tidy;
  #recent = "";
  /** @type {Pane | null} */
  pane = null;

  /**
   * @param {import("./parts.js").Desk} desk
   * @param {{open: (row: Row) => void, back: () => void, closePane: () => void}} handlers
   */
  constructor(desk, handlers) {
    this.#desk = desk;
    this.#handlers = handlers;
    this.duties = new DutiesPane(desk);
    const close = iconButton("close", "Close this pane", handlers.closePane);
    this.#paneHost.append(make("header", {}, this.#paneTitle, close), this.#paneBody);
    const back = make(
      "button",
      { type: "button", class: "ocd-back", onclick: handlers.back },
      icon("back"),
      "All conversations",
    );
    this.node = make(
      "div",
      { class: "ocd-stage" },
      back,
      this.#welcome,
      this.#chatHost,
      this.#paneHost,
    );
    this.#arrange();
  }

  /** @param {import("./store.js").ListStore} store */
  show(store) {
    const id = store.facts.selected?.chat;
    if (id !== this.#chat?.id) {
      this.dispose();
      /** @type {import("../chat/view.js").Ask} */
      const ask = (command) => this.#desk.ask("chat", { chat: id, command });
      const host = make("div");
      this.#chatHost.replaceChildren(host);
      this.#chatHost.hidden = !id || this.pane !== null;
      this.#chat = id ? { id, view: new ChatView(host, ask, { fill: true }) } : null;
    }
    this.duties.show(store.facts);
    if (!this.#chat) this.#showWelcome(store);
    this.#arrange();
  }

  /** @param {{chat: string, message: any}} push */
  receive({ chat, message }) {
    if (chat === this.#chat?.id) this.#chat.view.receive(message);
  }

  catchUp() {
    this.#chat?.view.catchUp();
  }

  focusChat() {
    this.#chat?.view.focus();
  }

  /** @param {Pane | null} pane */
  async cover(pane) {
    this.pane = pane;
    this.#arrange();
    if (!pane) return this.#paneBody.replaceChildren();
    this.#paneTitle.textContent = this.#paneHost.ariaLabel = PANE_TITLES[pane];
    this.#paneBody.replaceChildren(busyLine("Loading…"));
    this.#paneBody.focus({ preventScroll: true });
    const parts = await this.#partsOf(pane).catch((error) => [problemLine(messageOf(error))]);
    if (this.pane === pane) this.#paneBody.replaceChildren(...parts);
  }

  dispose() {
    this.#chat?.view.dispose();
  }

  /** @param {Pane} pane */
  async #partsOf(pane) {
    if (pane === "settings") return settingsPane(this.#desk);
    if (pane === "duties") return [this.duties.node];
    if (pane === "tidy") {
      this.#tidy ??= new TidyPane(this.#desk);
      return [this.#tidy.node];
    }
    const { html, path } = await this.#desk.ask("write_brief");
    const brief = make("div");
    brief.innerHTML = html;
    return [brief, make("p", { class: "ocd-hint" }, "Kept in ", make("code", {}, path))];
  }

  #arrange() {
    this.#paneHost.hidden = !this.pane;
    this.#chatHost.hidden = !this.#chat || this.pane !== null;
    this.#welcome.hidden = this.#chat !== null || this.pane !== null;
  }

  /** @param {import("./store.js").ListStore} store */
  #showWelcome({ sorted, facts }) {
    const rows = sorted.slice(0, RECENT_SHOWN);
    const shown = rows.map((row) => [
      row.key,
      row.title,
      row.status,
      lastWords(row),
      ageOf(row.lastActive),
    ]);
    const recent = JSON.stringify([shown, facts.loading]);
    if (recent === this.#recent) return;
    this.#recent = recent;
    const cards = rows.map((row) =>
      make(
        "button",
        { type: "button", class: "ocd-recent", onclick: () => this.#handlers.open(row) },
        drawMark(make("i"), row),
        make("span", { class: "ocd-title" }, row.title),
        make(
          "span",
          { class: "ocd-hint" },
          [projectName(row.project), ageOf(row.lastActive)].filter(Boolean).join(" · "),
        ),
        make("span", { class: "ocd-hint ocd-said" }, lastWords(row).replace(MARKDOWN_SIGNS, "")),
      ),
    );
    const [heading, hint] = rows.length
      ? [
          "Pick up where you left off",
          "Open any conversation to read and continue it, or type a task to start one.",
        ]
      : [
          "No conversations yet",
          "Type a task to start a chat. Those in terminals and editors appear here too.",
        ];
    /** @type {HTMLElement[]} */
    const parts = [make("h2", {}, heading), make("p", { class: "ocd-hint" }, hint), ...cards];
    if (globalThis.Notification?.permission === "default") {
      const ask = () => Notification.requestPermission().then(() => offer.remove());
      const offer = textButton("Notify me when an agent needs me", ask, "link");
      parts.push(offer);
    }
    this.#welcome.replaceChildren(...(facts.loading && !rows.length ? [] : parts));
  }
}
