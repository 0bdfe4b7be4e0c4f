import { NO_ANSWER, PATIENCE_MS } from "../chat/view.js";
import { Channel } from "../shared/channel.js";
import { iconButton, keepKeys, make, moveFocus } from "../shared/dom.js";
import { keptField } from "../shared/drafts.js";
import { allowInserting } from "../shared/notebook-cells.js";
import { Updates } from "../shared/updates.js";
import { AnswerCard } from "./answer-card.js";
import { pageAttention } from "./attention.js";
import { DetailArea, PANES } from "./detail.js";
import { hasFailed } from "./duties.js";
import { div, problemLine, textButton } from "./elements.js";
import { dockBeside, labConfig, settleInDock } from "./lab.js";
import { ConversationList } from "./list.js";
import { RowMenu } from "./row-menu.js";
import { SearchBar } from "./search-bar.js";
import { ListStore, needsYou } from "./store.js";
import { SummaryStrip } from "./summary-strip.js";

/**
 * @import { Model } from "../shared/channel.js"
 * @import { Pane } from "./detail.js"
 * @import { Dashboard, OpenCommand, Row } from "./types.js"
 */

const TOAST_MS = 5000;
const UNDO_MS = 15_000;
const KERNEL_GONE = "The kernel has gone, so this list is out of date. Run the cell again.";

/** One view of a dashboard. Views share the list and the open chat, and each has its own panes. */
class DashboardView {
  root = make("div", {
    class: "oc-root ocd",
    tabindex: "-1",
    "data-jp-suppress-context-menu": true,
  });
  #id = Math.random().toString(36).slice(2);
  #store = new ListStore();
  /** @type {Updates<Protocol.DashboardSnapshot, Protocol.DashboardUpdate>} */
  #updates = new Updates({
    fetch: () => this.ask({ type: "Attach", page: this.#id }),
    reset: (snapshot) => this.#reset(snapshot),
    apply: (update) => this.#apply(update),
    fail: () => this.#loseKernel(),
  });
  #model;
  /** @type {Channel<Protocol.DashboardCommand, Protocol.DashboardEvent>} */
  #channel;
  #strip;
  #search;
  #list;
  /** @type {DetailArea} */
  #detail;
  #task = make("textarea", {
    class: "oc-input",
    rows: "1",
    placeholder: "Start a task…",
    "aria-label": "Start a task",
  });
  #keptTask = keptField(this.#task, "task");
  #problems = div("ocd-problems");
  #nothing = make("div", { class: "ocd-nothing", role: "status" });
  #toast = make("div", { class: "ocd-toast", role: "status" });
  #toastTimer = 0;
  /** @type {Map<Pane, HTMLElement>} */
  #paneButtons = new Map();
  /** The row that was clicked, until the kernel has opened it. */
  #opening = "";
  #live = true;
  #disposed = false;
  #ageTimer = setInterval(() => this.#draw(), 30_000);

  /** @param {Model} model */
  constructor(model) {
    this.#model = model;
    this.#channel = new Channel(model, (event) => this.#receive(event), this.#catchUp);
    this.ask = this.#channel.ask;
    this.#strip = new SummaryStrip(this.#tools());
    const card = new AnswerCard(this);
    this.#search = new SearchBar(this, {
      changed: () => this.#drawList(),
      enterList: () => this.#list.enter(),
      state: () => this.#store.state,
    });
    this.#list = new ConversationList({
      open: (row, byKeyboard) => this.#open(row, byKeyboard),
      menu: (row, anchor) =>
        new RowMenu(this, row).show(anchor, {
          open: () => this.#open(row, true),
          rename: () => this.#list.startRenaming(row),
        }),
      close: (row) => this.attempt(new RowMenu(this, row).closeChat()),
      hide: (row) => this.attempt(new RowMenu(this, row).toggleHidden()),
      rename: ({ key }, title) => this.attempt(this.ask({ type: "RenameRow", key, title })),
      newChat: (place) => this.openChat({ type: "NewChat", ...place }),
      point: card.point,
    });
    this.#detail = new DetailArea(this, {
      open: (row) => this.#open(row, false),
      back: () => this.#backToList(),
      closePane: () => this.#closePane(),
    });
    this.#task.addEventListener("keydown", (event) => this.#onTaskKey(event));
    const newChat = iconButton("plus", "New chat", () => this.openChat({ type: "NewChat" }));
    const side = div("ocd-side", div("ocd-bar", this.#task, newChat), this.#search.node);
    side.append(this.#nothing, this.#list.anchor, this.#list.node);
    const body = div("ocd-body", side, this.#detail.node);
    this.root.append(this.#strip.node, this.#problems, body, card.node, this.#toast);
    keepKeys(this.root);
    this.root.dataset.dashboard = model.get("_own_id");
    window.addEventListener("pagehide", this.#detach);
    model.on("comm_live_update", this.#doubtKernel);
    this.#draw();
    this.#updates.catchUp().then(() => settleInDock(this.root));
  }

  /** @type {Dashboard["say"]} */
  say = (text, failed = false, undo) => {
    clearTimeout(this.#toastTimer);
    const dismiss = iconButton("close", "Dismiss", () => this.say(""));
    const undoNow = () => {
      this.#list.node.focus({ preventScroll: true }); // as the button goes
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

  /** @type {Dashboard["openChat"]} */
  openChat = async (command) => {
    if (await this.#bringChat(command)) this.#detail.chat?.view.focus();
  };

  /** @type {Dashboard["groupBy"]} */
  groupBy = (grouping) => this.#search.groupBy(grouping);

  dispose() {
    this.#detach();
    window.removeEventListener("pagehide", this.#detach);
    this.#model.off("comm_live_update", this.#doubtKernel);
    clearInterval(this.#ageTimer);
    this.#disposed = true;
    pageAttention().report(this, null);
    this.#list.dispose();
    this.#detail.chat?.view.dispose();
    this.#keptTask.close();
    this.#channel.close();
  }

  #catchUp = () => {
    this.#updates.catchUp();
    this.#detail.chat?.view.updates.catchUp();
  };

  /** ipywidgets tells that the kernel has gone or come back, but not which. */
  #doubtKernel = () => {
    this.#loseKernel();
    this.#updates.catchUp();
  };

  #loseKernel() {
    this.#live = false;
    this.#changed(true);
  }

  #detach = () => this.ask({ type: "Detach", page: this.#id }).catch(console.debug);

  /** @param {Protocol.DashboardEvent} event */
  #receive(event) {
    const { chat } = this.#detail;
    if (event.type !== "FromChat") this.#updates.receive(event);
    else if (event.chat === chat?.id) chat.view.updates.receive(event.event);
  }

  /** @param {Protocol.DashboardSnapshot} snapshot */
  #reset(snapshot) {
    this.#live = true;
    this.#store.reset(snapshot);
    this.root.style.setProperty("--ocd-height", `${snapshot.height}px`);
    this.#search.restore(snapshot.search);
    this.#changed(true);
  }

  /** @param {Protocol.DashboardUpdate} update */
  #apply(update) {
    const before = this.#store.state;
    this.#store.apply(update);
    const { open_chat } = this.#store.state;
    if (open_chat && open_chat !== before.open_chat) this.#showChat();
    if (update.rows.length) this.#search.searchAgainSoon();
    this.#changed(before.loading);
  }

  /** @param {boolean} quietly */
  #changed(quietly) {
    if (this.#disposed) return; // a reply that came after the view had gone
    const rows = this.#live ? this.#store.sorted.filter(needsYou) : [];
    pageAttention().report(this, { rows, open: (row) => this.#open(row, false) }, quietly);
    this.#draw();
  }

  #draw() {
    const { state, overview } = this.#store;
    const problems = this.#live ? state.problems : [KERNEL_GONE, ...state.problems];
    this.root.classList.toggle("ocd-stale", !this.#live);
    if (this.#problems.textContent !== problems.join("")) {
      this.#problems.replaceChildren(...problems.map(problemLine));
    }
    const hasFailures = overview.duties.some(hasFailed);
    this.#paneButtons.get("duties")?.classList.toggle("ocd-flagged", hasFailures);
    if (!state.open_chat) this.root.classList.remove("ocd-reading");
    this.#strip.show(this.#store);
    this.#detail.show(this.#store);
    this.#drawList();
  }

  #drawList() {
    const { grouping, query, found } = this.#search;
    const { open_row, loading } = this.#store.state;
    const groups = this.#store.groups(grouping, query, found);
    const selected = this.#opening || open_row || "";
    this.#list.show(groups, { selected, searching: query !== "" });
    this.#list.node.ariaBusy = String(loading);
    const whyEmpty = query ? this.#search.nothingFound : "Nothing to list.";
    const nothing = groups.length || loading ? "" : whyEmpty;
    if (this.#nothing.textContent !== nothing) this.#nothing.textContent = nothing;
  }

  #tools() {
    for (const pane of /** @type {Pane[]} */ (Object.keys(PANES))) {
      const toggle = () => (this.#detail.pane === pane ? this.#closePane() : this.#cover(pane));
      this.#paneButtons.set(pane, iconButton(PANES[pane].icon, PANES[pane].title, toggle));
    }
    const dock = iconButton("dock", "Dock beside the notebook", () => dockBeside(this.root));
    dock.classList.add("ocd-dock");
    return [...this.#paneButtons.values(), ...(labConfig() ? [dock] : [])];
  }

  /** @param {Pane | null} pane */
  #cover(pane) {
    for (const [name, button] of this.#paneButtons) button.ariaPressed = String(name === pane);
    this.root.classList.toggle("ocd-covered", pane !== null);
    return this.#detail.cover(pane);
  }

  #closePane() {
    const pane = this.#detail.pane;
    this.#cover(null);
    if (pane) this.#paneButtons.get(pane)?.focus({ preventScroll: true });
  }

  /** Where there is room for only one side, the class says which. */
  #showChat() {
    const hadFocus = this.root.querySelector(":focus");
    this.#detail.show(this.#store);
    this.#cover(null);
    this.root.classList.add("ocd-reading");
    // If what had the focus is now out of sight, the next key must not be a notebook command.
    if (hadFocus && !hadFocus.checkVisibility()) moveFocus(this.root);
  }

  #backToList() {
    this.root.classList.remove("ocd-reading");
    this.#list.node.focus({ preventScroll: true });
  }

  /**
   * @param {Row} row
   * @param {boolean} toType Only a wish to type moves the focus, as that starts a process.
   */
  async #open(row, toType) {
    const { duty } = row;
    if (duty) return this.#cover("duties").then(() => this.#detail.duties.focusAnswer(duty));
    this.#opening = row.key;
    this.#drawList();
    const open = toType ? this.openChat : this.#bringChat;
    await open({ type: "OpenRow", key: row.key });
    if (this.#opening === row.key) this.#opening = "";
    this.#drawList();
  }

  /** @type {(command: OpenCommand) => Promise<boolean | undefined>} */
  #bringChat = async (command) => {
    const slow = setTimeout(this.say, PATIENCE_MS, NO_ANSWER);
    const opened = await this.attempt(this.ask(command).then(() => true));
    clearTimeout(slow);
    if (opened) this.#showChat();
    return opened;
  };

  /** @param {KeyboardEvent} event */
  async #onTaskKey(event) {
    if (event.key !== "Enter" || event.isComposing || event.shiftKey) return;
    event.preventDefault();
    const box = this.#task;
    if (event.altKey) return box.setRangeText("\n", box.selectionStart, box.selectionEnd, "end");
    if (!box.value.trim() || box.readOnly) return;
    box.readOnly = true; // and the words stay if no chat can be started
    if (await this.#bringChat({ type: "NewChat", task: box.value })) box.value = "";
    box.readOnly = false;
    this.#keptTask.keep();
  }
}

export default {
  /** @param {{model: Model, el: HTMLElement}} context */
  render({ model, el }) {
    const view = new DashboardView(model);
    el.classList.add("ocd-host");
    el.append(view.root);
    allowInserting(el, model);
    return () => view.dispose();
  },
};
