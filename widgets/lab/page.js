/** What the sidebar or one of our tabs holds. `PanelView` in views/panel/view.py is the other end. */

import { DashboardView } from "../dashboard/view.js";
import { iconButton, make, span } from "../shared/dom.js";
import { theLab } from "../shared/lab.js";
import { isLeftOut, setLeftOut } from "./left-out.js";
import { ServerLine } from "./line.js";

/** @import { Opened } from "../shared/lab.js" */

const SERVER_GONE = "Jupyter's server cannot be reached, so this is out of date. Agents work on.";
const TASKS = "tasks"; // in place of a chat's id, for the chip of "Start a task"
const CHAT_GONE = "This chat is no longer there. It may have been deleted or hidden.";

/**
 * @typedef {object} Summary what the widget around a page shows of it
 * @property {Opened} opened
 * @property {string} title of the open chat
 * @property {number} waiting
 * @property {boolean} isUrgent
 */

export class PanelPage {
  #form;
  #front;
  #line;
  #opened;
  #lookedAt;
  /** A chat that was never saved comes back from a reload with another id. */
  #carriesLeftOut = false;
  #stopWatching;
  #sight = new IntersectionObserver((changes) => {
    const is_in_sight = changes[changes.length - 1].isIntersecting;
    this.view.ask({ type: "ListInSight", is_in_sight }).catch(console.debug);
  });
  #others = span("ocp-count");
  #gone = make("p", { class: "ocp-gone", hidden: true }, CHAT_GONE);

  /**
   * @param {HTMLElement} host
   * @param {object} given
   * @param {Protocol.OpenPanel["form"]} given.form
   * @param {string} given.id the same after a reload
   * @param {Opened} given.opened
   * @param {any} given.settings JupyterLab's `ServerConnection.ISettings`
   * @param {import("./front.js").FrontDocument} given.front
   * @param {(summary: Summary) => void} given.onChange
   * @param {() => void} given.reveal
   */
  constructor(host, { form, id, opened, settings, front, onChange, reveal }) {
    this.#form = form;
    this.#front = front;
    this.#opened = opened;
    this.#lookedAt = front.place;
    this.#line = new ServerLine(settings, () => {
      this.#lookedAt = front.place;
      this.#carriesLeftOut = isLeftOut(this.#opened.chat);
      return { type: "OpenPanel", form, page: id, looking_at: front.place, ...this.#opened };
    });
    const openTab = form === "sidebar" ? theLab()?.openTab : undefined;
    /** @type {DashboardView} */
    this.view = new DashboardView(this.#line, {
      tools: openTab ? [iconButton("dock", "Open the dashboard as a tab", () => openTab({}))] : [],
      whenLost: SERVER_GONE,
      panel: {
        front: this.#frontOfChat(),
        frontOfTasks: this.#frontFor(() => TASKS),
        reveal,
        onChange: () => {
          this.#carryLeftOut();
          onChange(this.#summary());
        },
        ...this.#buttons(openTab),
      },
    });
    this.#line.on("lost", () => this.view.lose());
    this.#line.on("regained", () => {
      this.view.catchUp();
      this.#watchList();
    });
    this.#watchList();
    this.#stopWatching = front.watch(() => this.#lookAround());
    host.append(this.view.root, this.#gone);
  }

  /** Ready to type. */
  async focus() {
    this.view.root.focus({ preventScroll: true });
    await this.view.loaded;
    this.view.focus();
  }

  /** @param {string} [chatId] */
  async show(chatId) {
    await this.focus();
    if (chatId) await this.view.openChat({ type: "OpenRow", key: chatId });
  }

  async newChat() {
    await this.focus();
    await this.#lookAround();
    await this.view.openChat({ type: "NewChat" });
  }

  /** @param {string} [prompt] is sent at once; without one, the person writes */
  async askAboutFront(prompt) {
    await this.focus();
    await this.#lookAround();
    const chat = await this.view.openChat({ type: "ChatHere" });
    await chat?.askAboutFront(prompt);
  }

  dispose() {
    this.#stopWatching();
    this.#sight.disconnect();
    this.view.dispose();
    this.#line.close();
  }

  /** @param {((opened: Opened) => void) | undefined} openTab */
  #buttons(openTab) {
    if (this.#form !== "sidebar") return { isCompact: this.#form === "chat" };
    const back = iconButton("list", "All conversations", () => this.view.showList());
    back.classList.add("ocp-back");
    back.append(this.#others);
    const after = [iconButton("plus", "New chat", () => this.newChat())];
    if (openTab) {
      after.push(iconButton("dock", "Open this chat as a tab", () => openTab(this.#opened)));
      after[1].classList.add("ocp-to-tab");
    }
    return { isCompact: true, before: [back], after };
  }

  #frontOfChat() {
    return this.#frontFor(() => this.view.store.state.open_chat);
  }

  /**
   * @param {() => string | null | undefined} chatId
   * @returns {import("../chat/front-chip.js").Front}
   */
  #frontFor(chatId) {
    const front = this.#front;
    return {
      glimpse: () => front.glimpse(),
      focus: () => front.focus(),
      watch: (listener) => front.watch(listener),
      isLeftOut: () => isLeftOut(chatId()),
      leaveOut: (isOut) => {
        setLeftOut(chatId(), isOut);
        front.changed(); // for the same chat in a tab
      },
    };
  }

  #carryLeftOut() {
    if (this.#carriesLeftOut) this.#frontOfChat().leaveOut(true);
    this.#carriesLeftOut = false;
  }

  /** Each beginning reports how it is now. */
  #watchList() {
    this.#sight.disconnect();
    this.#sight.observe(this.view.list.node);
  }

  async #lookAround() {
    const path = this.#front.place;
    if (path === this.#lookedAt) return;
    this.#lookedAt = path;
    await this.view.ask({ type: "LookAt", path }).catch(console.debug); // sending would say why
  }

  /** @returns {Summary} */
  #summary() {
    const { store, wanting } = this.view;
    const { open_chat, open_row } = store.state;
    this.#opened = { chat: open_chat, session: open_row === open_chat ? null : open_row };
    const others = wanting.filter((row) => row.key !== open_row);
    this.#others.textContent = others.length ? String(others.length) : "";
    this.#others.classList.toggle("ocp-urgent", others.some(isUrgent));
    this.#gone.hidden = this.#form !== "chat" || Boolean(open_chat);
    const title = store.sorted.find((row) => row.key === open_row)?.title ?? "";
    return { opened: this.#opened, title, waiting: wanting.length, isUrgent: wanting.some(isUrgent) };
  }
}

/** @param {Protocol.Entry} row */
const isUrgent = (row) => row.status === "approval";
