import { FrontChip } from "../chat/front-chip.js";
import { NO_ANSWER, PATIENCE_MS } from "../chat/view.js";
import { Channel } from "../shared/channel.js";
import { div, iconButton, keepKeys, make, moveFocus } from "../shared/dom.js";
import { keptField } from "../shared/drafts.js";
import { Updates } from "../shared/updates.js";
import { pageAttention } from "./attention.js";
import { DetailArea } from "./detail.js";
import { problemLine, textButton } from "./elements.js";
import { ConversationList } from "./list.js";
import { SearchBar } from "./search-bar.js";
import { hasNews, ListStore, needsYou } from "./store.js";
import { SummaryStrip } from "./summary-strip.js";

/**
 * @import { Model } from "../shared/channel.js"
 * @import { Dashboard, InPanel, OpenCommand, Row } from "./types.js"
 */

const TOAST_MS = 5000;
const UNDO_MS = 15_000;

/** One view of a dashboard. Views share the list and the open chat, and each has its own panes. */
export class DashboardView {
  root = make("div", {
    class: "oc-root ocd",
    tabindex: "-1",
    "data-jp-suppress-context-menu": true,
  });
  #id = Math.random().toString(36).slice(2);
  store = new ListStore();
  /** @type {Updates<Protocol.DashboardSnapshot, Protocol.DashboardUpdate>} */
  #updates = new Updates({
    fetch: () => this.ask({ type: "Attach", page: this.#id }),
    reset: (snapshot) => this.#reset(snapshot),
    apply: (update) => this.#apply(update),
    fail: () => this.lose(),
  });
  /** @type {Channel<Protocol.PanelCommand, Protocol.DashboardEvent>} */
  #channel;
  #strip;
  #search;
  /** @type {DetailArea} */
  #detail;
  #task = make("textarea", {
    class: "oc-input",
    rows: "1",
    "aria-label": "Start a task",
  });
  #keptTask = keptField(this.#task, "task");
  #inCopy = iconButton("copy", "Work in a copy of the folder", () => {
    this.#showWhereTasksGo(this.#inCopy.ariaPressed !== "true");
    this.#task.focus({ preventScroll: true });
  });
  /** @type {FrontChip | undefined} */
  #taskChip;
  #problems = div("ocd-problems");
  #nothing = make("div", { class: "ocd-nothing", role: "status" });
  #toast = make("div", { class: "ocd-toast", role: "status" });
  #toastTimer = 0;
  /** The row that was clicked, until it has been opened. */
  #opening = "";
  #live = true;
  #hasLoaded = false;
  #disposed = false;
  #ageTimer = setInterval(() => this.#draw(), 30_000);
  #whenLost;
  /** The rows that the person is told of outside this view. @type {Row[]} */
  wanting = [];

  /**
   * @param {Model} model
   * @param {{tools: HTMLElement[], whenLost: string, panel?: InPanel}} options
   */
  constructor(model, { tools, whenLost, panel }) {
    this.model = model;
    this.panel = panel;
    this.#whenLost = whenLost;
    this.#channel = new Channel(model, (event) => this.#receive(event), this.catchUp);
    this.ask = this.#channel.ask;
    this.#search = new SearchBar(this);
    /** @type {ConversationList} */
    this.list = new ConversationList(this);
    this.#detail = new DetailArea(this);
    this.#strip = new SummaryStrip([...this.#detail.paneButtons.values(), ...tools]);
    this.#task.addEventListener("keydown", (event) => this.#onTaskKey(event));
    const newChat = iconButton("plus", "New chat", () => this.openChat({ type: "NewChat" }));
    if (panel) {
      this.store.waits = hasNews;
      this.#taskChip = new FrontChip(panel.frontOfTasks);
      this.#taskChip.isUsual = true;
    }
    this.#showWhereTasksGo(false);
    const taskBar = div("ocd-bar", this.#task, this.#inCopy, newChat);
    const side = div("ocd-side", taskBar, this.#taskChip?.node ?? "", this.#search.node);
    side.append(this.#nothing, this.list.anchor, this.list.node);
    const body = div("ocd-body", side, this.#detail.node);
    this.root.append(this.#strip.node, this.#problems, body, this.list.card.node, this.#toast);
    keepKeys(this.root);
    window.addEventListener("pagehide", this.#detach);
    this.#draw();
    this.loaded = this.#updates.catchUp();
  }

  /** @type {Dashboard["say"]} */
  say = (text, failed = false, undo) => {
    clearTimeout(this.#toastTimer);
    const dismiss = iconButton("close", "Dismiss", () => this.say(""));
    const undoNow = () => {
      this.list.node.focus({ preventScroll: true }); // as the button goes
      this.say("");
      undo?.();
    };
    const buttons = undo ? [textButton("Undo", undoNow, "link"), dismiss] : [dismiss];
    this.#toast.replaceChildren(...(text ? [make("span", {}, text), ...buttons] : []));
    this.#toast.classList.toggle("ocd-failed", failed);
    const lifetime = undo ? UNDO_MS : TOAST_MS;
    if (text && !failed) this.#toastTimer = setTimeout(() => this.say(""), lifetime);
  };

  /** @type {Dashboard["attempt"]} */
  attempt = (work) => work.catch((error) => void this.say(error.message, true));

  /** `Dashboard` ties each command to its reply. @type {(command: any) => Promise<any>} */
  send = (command) => this.attempt(this.ask(command));

  /** @type {Dashboard["openChat"]} */
  openChat = async (command) => {
    const view = (await this.#bringChat(command)) && this.#detail.chat?.view;
    if (view) view.focus();
    return view || undefined;
  };

  /** Where one types: in the chat if that shows, else in the task box. */
  focus() {
    const chat = this.#detail.chat?.view;
    if (chat?.isVisible) chat.focus();
    else if (this.#task.checkVisibility()) moveFocus(this.#task);
  }

  showList() {
    this.#detail.cover(null);
    this.root.classList.remove("ocd-reading");
    this.list.node.focus({ preventScroll: true });
  }

  /** @type {Dashboard["groupBy"]} */
  groupBy = (grouping) => this.#search.groupBy(grouping);

  dispose() {
    this.#detach();
    window.removeEventListener("pagehide", this.#detach);
    clearInterval(this.#ageTimer);
    this.#disposed = true;
    pageAttention().report(this, null);
    this.list.dispose();
    this.#detail.chat?.view.dispose();
    this.#detail.copy?.dispose();
    this.#keptTask.close();
    this.#taskChip?.dispose();
    this.#channel.close();
  }

  catchUp = () => {
    this.#updates.catchUp();
    this.#detail.chat?.view.updates.catchUp();
    this.#detail.copy?.board.updates.catchUp();
  };

  lose() {
    this.#live = false;
    this.#changed(true);
  }

  #detach = () => this.ask({ type: "LeaveList", page: this.#id }).catch(console.debug);

  /** @param {Protocol.DashboardEvent} event */
  #receive(event) {
    const { chat, copy } = this.#detail;
    if (event.type === "FromAttempts") {
      if (event.attempts === copy?.id) copy.board.updates.receive(event.event);
    } else if (event.type !== "FromChat") this.#updates.receive(event);
    else if (event.chat === chat?.id) chat.view.updates.receive(event.event);
  }

  /** @param {Protocol.DashboardSnapshot} snapshot */
  #reset(snapshot) {
    const isFirst = !this.#hasLoaded;
    this.#live = this.#hasLoaded = true;
    this.store.reset(snapshot);
    if (isFirst && this.panel && snapshot.state.open_chat) this.#showChat();
    this.root.style.setProperty("--ocd-height", `${snapshot.height}px`);
    this.#search.restore(snapshot.search);
    this.#changed(true);
  }

  /** @param {Protocol.DashboardUpdate} update */
  #apply(update) {
    const before = this.store.state;
    this.store.apply(update);
    const { open_chat } = this.store.state;
    if (open_chat && open_chat !== before.open_chat) this.#showChat();
    if (update.rows.length) this.#search.searchAgainSoon();
    this.#changed(before.loading);
  }

  /** An answer in sight is marked as read a moment later. @param {Row} row */
  #isNews = (row) => {
    const isOpen = row.key === this.store.state.open_row && row.status === "waiting";
    return hasNews(row) && !(isOpen && !document.hidden && this.#detail.chat?.view.isVisible);
  };

  /** @param {boolean} quietly */
  #changed(quietly) {
    if (this.#disposed) return; // a reply that came after the view had gone
    // The panel is always there, and a count that never went back to nothing would be ignored.
    this.wanting = this.#live ? this.store.sorted.filter(this.panel ? this.#isNews : needsYou) : [];
    /** @param {Row} row */
    const open = (row) => {
      this.panel?.reveal();
      this.openRow(row, false);
    };
    pageAttention().report(this, { rows: this.wanting, open }, quietly);
    this.#draw();
    if (this.#live) this.panel?.onChange();
  }

  #draw() {
    const { state } = this.store;
    const problems = this.#live ? state.problems : [this.#whenLost, ...state.problems];
    this.root.classList.toggle("ocd-stale", !this.#live);
    if (this.#problems.textContent !== problems.join("")) {
      this.#problems.replaceChildren(...problems.map(problemLine));
    }
    if (!state.open_chat) this.root.classList.remove("ocd-reading");
    this.#strip.show(this.store);
    this.#detail.show(this.store);
    this.drawList();
  }

  drawList() {
    const { grouping, query, found } = this.#search;
    const { open_row, loading } = this.store.state;
    const groups = this.store.groups(grouping, query, found);
    const selected = this.#opening || open_row || "";
    this.list.show(groups, { selected, searching: query !== "" });
    this.list.node.ariaBusy = String(loading);
    const whyEmpty = query ? this.#search.nothingFound : "Nothing to list.";
    const nothing = groups.length || loading ? "" : whyEmpty;
    if (this.#nothing.textContent !== nothing) this.#nothing.textContent = nothing;
  }

  /** Where there is room for only one side, the class says which. */
  #showChat() {
    const hadFocus = this.root.querySelector(":focus");
    this.#detail.show(this.store);
    this.#detail.cover(null);
    this.root.classList.add("ocd-reading");
    // If what had the focus is now out of sight, the next key must not be a notebook command.
    if (hadFocus && !hadFocus.checkVisibility()) moveFocus(this.root);
  }

  /**
   * @param {Row} row
   * @param {boolean} toType Only a wish to type moves the focus, as that starts a process.
   */
  async openRow(row, toType) {
    const { duty } = row;
    const detail = this.#detail;
    if (duty) return detail.cover("duties").then(() => detail.duties.focusAnswer(duty));
    this.#opening = row.key;
    this.drawList();
    const open = toType ? this.openChat : this.#bringChat;
    await open({ type: "OpenRow", key: row.key });
    if (this.#opening === row.key) this.#opening = "";
    this.drawList();
  }

  /** @type {(command: OpenCommand) => Promise<boolean | undefined>} */
  #bringChat = async (command) => {
    const slow = setTimeout(this.say, PATIENCE_MS, NO_ANSWER);
    const opened = await this.attempt(this.ask(command).then(() => true));
    clearTimeout(slow);
    if (opened) this.#showChat();
    return opened;
  };

  /** @param {boolean} inCopy */
  #showWhereTasksGo(inCopy) {
    this.#inCopy.ariaPressed = String(inCopy);
    this.#task.placeholder = inCopy ? "Start a task in a copy…" : "Start a task…";
  }

  /** @param {KeyboardEvent} event */
  async #onTaskKey(event) {
    if (event.key !== "Enter" || event.isComposing || event.shiftKey) return;
    event.preventDefault();
    const box = this.#task;
    if (event.altKey) return box.setRangeText("\n", box.selectionStart, box.selectionEnd, "end");
    if (!box.value.trim() || box.readOnly) return;
    box.readOnly = true; // and the words stay if no chat can be started
    const in_a_copy = this.#inCopy.ariaPressed === "true";
    // Told of the notebook, an agent in a copy would edit the original.
    const focus = in_a_copy ? undefined : this.#taskChip?.focus;
    if (await this.#bringChat({ type: "NewChat", task: box.value, in_a_copy, focus })) {
      box.value = "";
      if (this.panel?.frontOfTasks.isLeftOut()) this.panel.front.leaveOut(true);
    }
    box.readOnly = false;
    this.#keptTask.keep();
  }
}
