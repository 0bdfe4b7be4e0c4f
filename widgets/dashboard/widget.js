import { Channel } from "../shared/channel.js";
import { NO_ANSWER, PATIENCE_MS } from "../chat/view.js";
import { pageAttention } from "./attention.js";
import { hasFailed } from "./duties.js";
import { Finder } from "./finder.js";
import { dockBeside, labConfig, settleInDock } from "./lab.js";
import { ConversationList } from "./list.js";
import { closeRow, openRowMenu, toggleHidden } from "./menu.js";
import { messageOf, problemLine, textButton } from "./parts.js";
import { AnswerCard } from "./peek.js";
import { PANE_TITLES, Stage } from "./stage.js";
import { ListStore, needsYou } from "./store.js";
import { SummaryStrip } from "./strip.js";
import { iconButton, keepKeys, make } from "../shared/dom.js";
import { keptField } from "../shared/drafts.js";
import { moveFocus } from "../shared/focus.js";
import { allowInserting } from "../shared/notebook-cells.js";

/**
 * @typedef {import("./store.js").Row} Row
 * @typedef {import("./stage.js").Pane} Pane
 */

const TOAST_MS = 5000;
const UNDO_MS = 15_000;
const KERNEL_GONE = "The kernel has gone, so this list is out of date. Run the cell again.";
const PANE_ICONS = /** @type {const} */ ({
  duties: "clock",
  brief: "page",
  tidy: "tidy",
  settings: "settings",
});

/** One view of a dashboard. Views share the list and the open chat, and each has its own panes. */
class DashboardView {
  root = make("div", {
    class: "oc-root ocd",
    tabindex: "-1",
    "data-jp-suppress-context-menu": true,
  });
  #id = Math.random().toString(36).slice(2);
  #store = new ListStore();
  #model;
  #channel;
  #strip;
  #finder;
  #list;
  /** @type {Stage} */
  #stage;
  #card;
  #task = make("textarea", {
    class: "oc-input",
    rows: "1",
    placeholder: "Start a task…",
    "aria-label": "Start a task",
  });
  #keptTask = keptField(this.#task, "task");
  #problems = make("div", { class: "ocd-problems" });
  #nothing = make("div", { class: "ocd-nothing", role: "status" });
  #toast = make("div", { class: "ocd-toast", role: "status" });
  #toastTimer = 0;
  /** @type {Map<Pane, HTMLElement>} */
  #paneButtons = new Map();
  /** The row that was clicked, until the kernel has opened it. */
  #opening = "";
  #attachingSince = 0;
  #live = true;
  #disposed = false;
  #ageTimer = setInterval(() => this.#draw(), 30_000);

  /** @param {import("../shared/channel.js").Model} model */
  constructor(model) {
    this.#model = model;
    this.#channel = new Channel(model, (push) => this.#receive(push), this.#catchUp);
    /** @type {any} */
    const ask = this.#channel.ask;
    /** @type {import("./parts.js").Desk["ask"]} */
    this.ask = (action, data = {}) => ask({ type: "DeskAction", action, data });
    this.#strip = new SummaryStrip(this.#tools());
    this.#card = new AnswerCard(this);
    this.#finder = new Finder(this, {
      changed: () => this.#drawList(),
      enterList: () => this.#list.enter(),
      facts: () => this.#store.facts,
    });
    this.#list = new ConversationList({
      open: (row, byKeyboard) => this.#open(row, byKeyboard),
      menu: (row, anchor) =>
        openRowMenu(this, row, anchor, {
          open: () => this.#open(row, true),
          rename: () => this.#list.startRenaming(row),
        }),
      close: (row) => this.attempt(closeRow(this, row)),
      hide: (row) => this.attempt(toggleHidden(this, row)),
      rename: ({ key }, title) => this.attempt(this.ask("rename", { key, title })),
      newChat: (place) => this.openChat("new_chat", place),
      point: (row, line) => this.#card.point(row, line),
    });
    this.#stage = new Stage(this, {
      open: (row) => this.#open(row, false),
      back: () => this.#backToList(),
      closePane: () => this.#closePane(),
    });
    this.#task.addEventListener("keydown", (event) => this.#onTaskKey(event));
    const newChat = iconButton("plus", "New chat", () => this.openChat("new_chat"));
    const start = make("div", { class: "ocd-bar" }, this.#task, newChat);
    const side = make(
      "div",
      { class: "ocd-side" },
      start,
      this.#finder.node,
      this.#nothing,
      this.#list.anchor,
      this.#list.node,
    );
    const body = make("div", { class: "ocd-body" }, side, this.#stage.node);
    this.root.append(this.#strip.node, this.#problems, body, this.#card.node, this.#toast);
    keepKeys(this.root);
    this.root.dataset.dashboard = model.get("_own_id");
    window.addEventListener("pagehide", this.#detach);
    model.on("comm_live_update", this.#doubtKernel);
    this.#draw();
    this.#attach().then(() => settleInDock(this.root));
  }

  /**
   * @param {string} text
   * @param {boolean} [failed] A failure stays until it is dismissed.
   * @param {() => unknown} [undo]
   */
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
    if (text && !failed)
      this.#toastTimer = setTimeout(() => this.say(""), undo ? UNDO_MS : TOAST_MS);
  };

  /** @type {import("./parts.js").Desk["attempt"]} */
  attempt = (work) => work.catch((error) => void this.say(messageOf(error), true));

  /** @type {import("./parts.js").Desk["openChat"]} */
  openChat = async (action, data) => {
    if (await this.#bringChat(action, data)) this.#stage.focusChat();
  };

  /** @param {import("./store.js").Grouping} grouping */
  groupBy = (grouping) => this.#finder.groupBy(grouping);

  dispose() {
    this.#detach();
    window.removeEventListener("pagehide", this.#detach);
    this.#model.off("comm_live_update", this.#doubtKernel);
    clearInterval(this.#ageTimer);
    this.#disposed = true;
    pageAttention().report(this, null);
    for (const part of [this.#list, this.#stage]) part.dispose();
    this.#keptTask.close();
    this.#channel.close();
  }

  async #attach() {
    this.#attachingSince = Date.now();
    const everything = await this.ask("attach", { view: this.#id }).catch(() => null);
    this.#attachingSince = 0;
    this.#live = everything !== null;
    if (everything) {
      this.#store.replace(everything);
      this.root.style.setProperty("--ocd-height", `${everything.facts.height}px`);
      this.#finder.restore(everything.search);
    }
    this.#changed(true);
  }

  #catchUp = () => {
    this.#attach();
    this.#stage.catchUp();
  };

  /** ipywidgets tells that the kernel has gone or come back, but not which. */
  #doubtKernel = () => {
    this.#live = false;
    this.#changed(true);
    this.#attach();
  };

  #detach = () => this.ask("detach", { view: this.#id }).catch(() => {});

  /** @param {any} push */
  #receive(push) {
    if (push.chat) return this.#stage.receive(push);
    // The reply that is on its way includes this push, unless Jupyter has dropped that reply.
    if (Date.now() - this.#attachingSince < 3000) return;
    if (push.number === this.#store.number) return;
    if (!push.rows || push.number - 1 !== this.#store.number) return void this.#attach();
    const { loading, selected } = this.#store.facts;
    this.#store.apply(push);
    if (push.facts.selected && push.facts.selected.chat !== selected?.chat) this.#showChat();
    if (push.rows.length) this.#finder.searchAgainSoon();
    this.#changed(loading);
  }

  /** @param {boolean} quietly */
  #changed(quietly) {
    if (this.#disposed) return; // a reply that came after the view had gone
    const rows = this.#live ? this.#store.sorted.filter(needsYou) : [];
    pageAttention().report(this, { rows, open: (row) => this.#open(row, false) }, quietly);
    this.#draw();
  }

  #draw() {
    const { facts } = this.#store;
    const problems = [...new Set([...facts.problems, ...(facts.failures ?? [])])];
    this.root.classList.toggle("ocd-stale", !this.#live);
    if (!this.#live) problems.unshift(KERNEL_GONE);
    if (this.#problems.textContent !== problems.join("")) {
      this.#problems.replaceChildren(...problems.map((text) => problemLine(text)));
    }
    this.#paneButtons.get("duties")?.classList.toggle("ocd-flagged", facts.duties.some(hasFailed));
    if (!facts.selected) this.root.classList.remove("ocd-reading");
    this.#strip.show(this.#store);
    this.#stage.show(this.#store);
    this.#drawList();
  }

  #drawList() {
    const { grouping, query, found } = this.#finder;
    const { selected, loading } = this.#store.facts;
    const groups = this.#store.groups(grouping, query, found);
    this.#list.show(groups, {
      selected: this.#opening || (selected?.key ?? ""),
      searching: query !== "",
    });
    this.#list.node.ariaBusy = String(loading);
    const whyEmpty = query ? this.#finder.nothingFound : "Nothing to list.";
    const nothing = groups.length || loading ? "" : whyEmpty;
    if (this.#nothing.textContent !== nothing) this.#nothing.textContent = nothing;
  }

  #tools() {
    const panes = /** @type {Pane[]} */ (Object.keys(PANE_TITLES));
    for (const pane of panes) {
      const toggle = () => (this.#stage.pane === pane ? this.#closePane() : this.#cover(pane));
      this.#paneButtons.set(pane, iconButton(PANE_ICONS[pane], PANE_TITLES[pane], toggle));
    }
    const dock = iconButton("dock", "Dock beside the notebook", () => dockBeside(this.root));
    dock.classList.add("ocd-dock");
    return [...this.#paneButtons.values(), ...(labConfig() ? [dock] : [])];
  }

  /** @param {Pane | null} pane */
  #cover(pane) {
    for (const [name, button] of this.#paneButtons) button.ariaPressed = String(name === pane);
    this.root.classList.toggle("ocd-covered", pane !== null);
    return this.#stage.cover(pane);
  }

  #closePane() {
    const pane = this.#stage.pane;
    this.#cover(null);
    if (pane) this.#paneButtons.get(pane)?.focus({ preventScroll: true });
  }

  /** Where there is room for only one side, the class says which. */
  #showChat() {
    const hadFocus = this.root.querySelector(":focus");
    this.#stage.show(this.#store);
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
    if (row.duty) return this.#cover("duties").then(() => this.#stage.duties.focusAnswer(row.duty));
    this.#opening = row.key;
    this.#drawList();
    await (toType ? this.openChat : this.#bringChat)("open", { key: row.key });
    if (this.#opening === row.key) this.#opening = "";
    this.#drawList();
  }

  /** @type {(action: string, data?: object) => Promise<boolean | undefined>} */
  #bringChat = async (action, data) => {
    const slow = setTimeout(this.say, PATIENCE_MS, NO_ANSWER);
    const opened = await this.attempt(this.ask(action, data).then(() => true));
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
    if (await this.#bringChat("new_chat", { task: box.value })) box.value = "";
    box.readOnly = false;
    this.#keptTask.keep();
  }
}

export default {
  /** @param {{model: import("../shared/channel.js").Model, el: HTMLElement}} context */
  render({ model, el }) {
    const view = new DashboardView(model);
    el.classList.add("ocd-host");
    el.append(view.root);
    allowInserting(el, model);
    return () => view.dispose();
  },
};
