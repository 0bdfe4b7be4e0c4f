import { commentOnApproval, fillIn, KeptReasons, wireCards } from "./cards.js";
import { NO_KERNEL } from "../shared/channel.js";
import { ChatHeader } from "./header.js";
import { addCodeButtons } from "./code-blocks.js";
import { Composer } from "./composer.js";
import { button, copyText, div, keepKeys, make, moveFocus, span } from "../shared/dom.js";
import { theLab } from "../shared/lab.js";
import { Parts, redraw } from "./parts.js";
import { RetryCard } from "./retry-card.js";
import { RevertCard } from "./revert-card.js";
import { Scrolling } from "./scrolling.js";
import { SidePanel } from "./side-panel.js";
import { Remark, StatusLine } from "./status-line.js";
import { Updates } from "../shared/updates.js";

/** @typedef {import("../shared/channel.js").Ask<Protocol.ChatCommand>} Ask */
/** @typedef {Protocol.ChatCommand | Protocol.ReportInWords["command"]} Wanted what a button asks for */

/**
 * @typedef {object} Actions
 * @property {Ask} ask
 * @property {(command: Wanted) => Promise<boolean>} act shows the outcome itself
 * @property {(text: string, failed?: boolean) => void} say
 * @property {() => void} focus
 * @property {import("../shared/channel.js").Model} model
 * @property {Frame} [frame]
 */

/**
 * What JupyterLab's panel adds to a chat.
 * @typedef {object} Frame
 * @property {import("./front-chip.js").Front} front
 * @property {boolean} isCompact with one bar above, and the controls below the message box
 * @property {HTMLElement[]} [before] in that bar, before the title
 * @property {HTMLElement[]} [after]
 */

/** @type {Wanted["type"][]} */
const MOVES_THE_CHAT_ON = ["SendDraft", "SendAgain", "Reconsider", "Answer", "RetryDraft"];

const GOES_ON = "This view has lost its kernel, but the chat goes on.";
const CUT_OFF = "The kernel has gone, which cut off this turn. What it had done is kept.";
const IS_KEPT = "This view has lost its kernel. The conversation is kept.";
const WHERE_ELSE = "Find it in any dashboard or, if it has a name, run the cell again.";

export const PATIENCE_MS = 5000;
export const NO_ANSWER = "There is no answer yet. This goes through as soon as it can.";

/**
 * Nothing if running the cell again is the way back. That would send a cell's prompt again.
 * @param {Protocol.ViewState} state as it was when the kernel went
 */
function whatBecameOf(state) {
  if (state.outlives_kernel) return GOES_ON;
  if (state.started) return CUT_OFF;
  return state.layout === "turn" ? IS_KEPT : "";
}

/** A chat on the page. `ChatView` in views/chat/view.py is the other end. */
export class ChatView {
  /** @type {Ask} */
  #ask;
  #root = make("div", { class: "oc-root oc-chat", tabindex: "-1" });
  #banners = make("div");
  #turns = div("oc-turns");
  #cards = make("div", { class: "oc-cards", "aria-live": "polite" });
  #reasons = new KeptReasons();
  #earlier = button("oc-link oc-earlier", undefined);
  #welcome = make("p", { class: "oc-welcome" });
  #thread = div("oc-thread", this.#earlier, this.#welcome, this.#turns);
  #scrolling = new Scrolling(this.#thread, this.#turns);
  #scripted = span("oc-badge oc-warn oc-scripted", "Scripted");
  #remark = new Remark();
  #status = new StatusLine(() => this.#act({ type: "Stop" }));
  #resizes = new ResizeObserver(() => this.#onResize());
  /** @type {ResizeObserver | undefined} */
  #tabResizes;
  #parts;
  #revert;
  #retry;
  #header;
  #composer;
  #panel;
  /** @type {Protocol.ViewState | undefined} */
  #state;
  /** @type {Updates<Protocol.ChatSnapshot, Protocol.ChatUpdate>} */
  updates = new Updates({
    fetch: () => this.#ask({ type: "GetChat" }),
    reset: (snapshot) => this.#reset(snapshot),
    apply: (update) => this.#apply(update),
    fail: (error) => {
      if (!this.#state) this.#root.append(this.#remark.node);
      else if (error.message === NO_KERNEL) return this.lose();
      this.warn(error.message);
    },
  });
  #skew = 0;
  #height = 0;

  /**
   * @param {HTMLElement} host
   * @param {Actions["model"]} model
   * @param {Ask} ask
   * @param {{fill?: boolean, frame?: Frame}} [options] `fill` takes the host's whole height
   */
  constructor(host, model, ask, { fill = false, frame } = {}) {
    this.#ask = ask;
    const { say } = this.#remark;
    const actions = { ask, act: this.#act, say, focus: this.focus, model, frame };
    const roots = { thread: this.#turns, cards: this.#cards };
    this.#parts = new Parts(roots, (node) => addCodeButtons(node, actions));
    this.#revert = new RevertCard(actions);
    this.#retry = new RetryCard(actions);
    this.#panel = new SidePanel(ask);
    this.#header = new ChatHeader(actions, this.#scripted, this.#panel.button);
    this.#composer = new Composer(actions, frame?.isCompact ? this.#header.model.node : undefined);
    this.#scripted.title = "A script stands in for the model. The tools are real.";
    /** @type {Protocol.ShowEarlier} */
    const showEarlier = { type: "ShowEarlier" };
    this.#earlier.dataset.command = JSON.stringify(showEarlier);
    this.#root.classList.toggle("oc-fill", fill);
    this.#root.classList.toggle("oc-compact", Boolean(frame?.isCompact));
    this.#listen();
    host.append(this.#root);
    this.updates.catchUp();
  }

  /** The kernel has gone, so this view knows of no work any more. */
  lose() {
    if (!this.#state) return;
    this.#status.update({ ...this.#state, status: "resting", started: null }, 0);
    this.#composer.showHint(false);
    this.#keepingFocus(() => this.#showLost(true));
    if (this.#state.layout === "chat" || this.#state.started) this.warn(NO_KERNEL);
  }

  /** @param {string} text stays until it is dismissed */
  warn(text) {
    const state = this.#state;
    const said = text === NO_KERNEL && state && whatBecameOf(state);
    if (!state || !said) return this.#remark.say(text, true);
    const lab = theLab();
    if (!lab) return this.#remark.say(`${said} ${WHERE_ELSE}`, true);
    const open = () => lab.showPanel(state.chat_id);
    this.#remark.say(said, true, button("oc-plain", open, "Continue in the panel"));
  }

  focus = () => {
    if (this.#composer.node.isConnected) this.#composer.focus();
    else moveFocus(this.#root);
  };

  get isVisible() {
    return this.#root.checkVisibility();
  }

  /** @param {string} [prompt] asks for a fix. It is sent at once, and leaves the draft as it is */
  async askAboutFront(prompt) {
    const { chip } = this.#composer;
    chip?.choose(true);
    if (!prompt) return;
    const focus = chip?.focus;
    await this.#act({ type: "SendDraft", prompt, focus: focus && { ...focus, asks_for_fix: true } });
  }

  dispose() {
    this.#composer.dispose();
    this.#reasons.dispose();
    this.#retry.dispose();
    this.#resizes.disconnect();
    this.#tabResizes?.disconnect();
    this.#panel.dispose();
    this.#status.dispose();
    this.#root.remove();
  }

  /** @param {Protocol.ChatUpdate} update */
  #apply({ earlier, parts, state }) {
    const hasNewTurn = state && this.#state && state.turns > this.#state.turns;
    this.#keepingFocus(() => {
      const first = this.#turns.firstElementChild;
      const top = earlier.length && first?.getBoundingClientRect().top;
      this.#parts.apply(earlier, first);
      this.#parts.apply(parts);
      this.#reasons.follow(this.#cards);
      if (state) this.#show(state);
      if (first && top) this.#thread.scrollTop += first.getBoundingClientRect().top - top;
    });
    // Left until its size is observed, the scroll would take a second frame.
    if (hasNewTurn) this.#scrolling.keepUp();
  }

  /** @param {Protocol.ChatSnapshot} snapshot */
  #reset(snapshot) {
    this.#skew = snapshot.now - Date.now() / 1000;
    if (!this.#state) this.#build(snapshot.state.layout);
    this.#keepingFocus(() => {
      this.#parts.reset(snapshot.parts);
      this.#reasons.follow(this.#cards);
      this.#show(snapshot.state);
    });
  }

  /** @param {Protocol.ViewState["layout"]} layout */
  #build(layout) {
    const root = this.#root;
    root.dataset.layout = layout;
    root.classList.toggle("oc-in-cell", layout === "turn");
    this.#resizes.observe(root);
    const cards = [this.#cards, this.#revert.node, this.#retry.node];
    const below = [...cards, this.#remark.node, this.#status.node];
    if (layout !== "chat") return root.append(this.#scripted, this.#banners, this.#turns, ...below);
    const reading = div("oc-reading", this.#thread, this.#scrolling.latest);
    const main = div("oc-main", reading, ...below, this.#composer.node);
    if (!this.#header.controls.parentNode) main.append(this.#header.controls);
    const columns = div("oc-columns", main, this.#panel.node);
    root.append(this.#header.node, this.#banners, columns);
    this.#resizes.observe(this.#turns);
    this.#resizes.observe(this.#thread);
    if (document.activeElement === root) this.#composer.focus();
  }

  /** @param {Protocol.ViewState} state */
  #show(state) {
    const turnEnded = state.finished !== this.#state?.finished;
    const isNewlyOver = turnEnded && this.#state && state.layout === "chat";
    const said = this.#state ? [] : [...this.#turns.querySelectorAll(".oc-said")];
    this.#state = state;
    if (state.layout === "cards") this.#root.dataset.status = state.status;
    if (state.layout === "chat") this.#composer.useDraft(state.draft_key, said.at(-1)?.textContent);
    this.#showLost(false);
    if (this.#composer.chip) this.#composer.chip.isUsual = state.notebook_tools;
    this.#root.toggleAttribute("data-blank", !state.turns);
    this.#header.update(state);
    this.#status.update(state, this.#skew);
    this.#composer.showHint(Boolean(state.started));
    redraw(this.#banners, state.banners);
    this.#scripted.hidden = !state.scripted;
    this.#earlier.hidden = !state.earlier;
    if (state.earlier) {
      this.#earlier.textContent = `Show earlier messages (${state.earlier.toLocaleString()})`;
    }
    this.#welcome.hidden = state.turns > 0;
    if (!state.turns) this.#greet(state);
    if (turnEnded) this.#panel.refresh();
    this.#scrolling.keepLastPainted();
    if (isNewlyOver) this.#scrolling.skipTheFar();
    this.#noteSeen();
  }

  /** @param {boolean} isLost then no card can be answered here, and no step is known to run */
  #showLost(isLost) {
    this.#cards.hidden = isLost;
    this.#root.classList.toggle("oc-lost", isLost);
  }

  /** @param {Protocol.ViewState} state */
  #greet(state) {
    this.#welcome.replaceChildren(
      make("span", {}, "Claude works in ", make("b", {}, state.folder)),
      state.modes[state.mode],
      this.#composer.chip ? make("small", {}, "@ adds a file, and / runs a skill.") : "",
    );
  }

  #listen() {
    const root = this.#root;
    // A click on the text under `%%claude` selects the cell, as with any other output.
    keepKeys(root, ({ target }) => target === root && this.#state?.layout === "turn");
    wireCards(this.#cards);
    root.addEventListener("click", (event) => this.#onClick(event));
    root.addEventListener("pointerenter", () => this.#noteSeen());
  }

  /** @param {MouseEvent} event */
  async #onClick(event) {
    const target = event.target instanceof Element ? event.target : null;
    const pressed = target?.closest("[data-command]");
    if (!(pressed instanceof HTMLButtonElement)) {
      // What someone opens in order to read it must not scroll away.
      if (target?.closest(".oc-thread summary") && this.#state?.status !== "working") {
        this.#scrolling.stay();
      }
      return;
    }
    event.preventDefault();
    // The second half of a double click would land on whatever came next, such as another card.
    if (event.detail > 1 || pressed.ariaBusy) return;
    /** @type {Wanted} */
    const command = JSON.parse(pressed.dataset.command ?? "");
    if (command.type === "PreviewRetry") return this.#retry.openMenu(pressed, command);
    const card = pressed.form;
    if (card && command.type === "Answer" && !fillIn(card, command.decision)) return;
    pressed.ariaBusy = "true";
    const comment = card && command.type === "Answer" && commentOnApproval(card, command.decision);
    if (comment) await this.#act({ type: "SendDraft", prompt: comment, steer: true });
    if (command.type === "SendDraft") this.focus(); // the new turn hides Continue
    await this.#act(command);
    pressed.ariaBusy = null;
  }

  /** @type {Actions["act"]} */
  #act = async (command) => {
    const { say } = this.#remark;
    const slow = setTimeout(say, PATIENCE_MS, NO_ANSWER, true);
    if (command.type === "ShowEarlier") this.#scrolling.stay();
    if (MOVES_THE_CHAT_ON.includes(command.type)) this.#scrolling.follow();
    try {
      const outcome = await this.#carryOut(command);
      if (outcome !== null) say(outcome ?? "", command.type === "TakeBack");
      return true;
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (message === NO_KERNEL && this.#state?.layout !== "chat") this.warn(message);
      else say(message, true, this.#wayOut(command));
      return false;
    } finally {
      clearTimeout(slow);
    }
  };

  /**
   * @param {Wanted} command
   * @returns {HTMLElement | undefined} another way to do what has just failed
   */
  #wayOut(command) {
    if (command.type !== "BringBack" || command.revert === false) return;
    const changesNoFiles = () => this.#act({ ...command, revert: false });
    return button("oc-plain", changesNoFiles, "Bring back only the conversation");
  }

  /**
   * A dashboard has opened the fork by now. A cell stays with its own chat.
   * @param {Protocol.Forked} forked
   */
  #offerFork({ chat_id, session_id }) {
    const lab = theLab();
    const open = lab && button("oc-plain", () => lab.showPanel(chat_id), "Open in the panel");
    const code = `oc.Chat(resume="${session_id}")`;
    const copy = button("oc-plain", () => copyText(code), "Copy the code");
    const buttons = div("oc-refusal", open ?? "", copy);
    this.#remark.say(`Forked. It is in the dashboard, and ${code} opens it.`, false, buttons);
    return null;
  }

  /**
   * @param {Wanted} command
   * @returns {Promise<string | undefined | null>} what to tell the person; null if that is done
   */
  async #carryOut(command) {
    const typed = command.type === "SendDraft" ? command.prompt : "";
    if (typed === "/rewind") return void (await this.#retry.offerPrompts(this.#composer.field));
    if (typed === "/fork") return this.#carryOut({ type: "Fork" });
    if (typed === "/model" || typed === "/effort") return void this.#header.model.open();
    if (typed === "/plan") return this.#carryOut({ type: "SetMode", mode: "plan" });
    switch (command.type) {
      case "PreviewRetry":
        return void (await this.#retry.show(command));
      case "Fork":
        return this.#offerFork(await this.#ask(command));
      case "TakeBack": {
        const message = await this.#ask(command);
        this.#composer.restore(message);
        const missing = message.left_out.join(", ");
        return missing && `Attach ${missing} again with @.`;
      }
      case "Revert": {
        const rows = await this.#ask({ type: "PreviewRevert", turn_id: command.turn_id });
        return void this.#revert.show(command, rows); // it waits for the person's choice
      }
      case "UndoRevert":
        return this.#carryOut({ type: "ReportInWords", command });
      case "ReportInWords": {
        const outcome = await this.#ask(command);
        this.#panel.refresh();
        return outcome;
      }
      case "TrustFolder":
        await this.#ask(command);
        return "This folder is trusted from the next message on.";
      default:
        await this.#ask(command);
        if (command.type === "SendDraft") this.#revert.close();
        if (command.type === "SetFolder") await this.#ask({ type: "Warm" });
    }
  }

  /** In "New View for Cell Output" a chat has a tab to itself. */
  #fillOwnTab() {
    const tab = this.#root.closest(".jp-LinkedOutputView");
    if (!tab || this.#state?.layout !== "chat" || this.#root.matches(".oc-fill")) return;
    const fit = () => this.#root.style.setProperty("height", `${tab.clientHeight - 12}px`);
    this.#root.classList.add("oc-fill");
    this.#tabResizes = new ResizeObserver(fit);
    this.#tabResizes.observe(tab);
  }

  #onResize() {
    if (!this.#height) {
      this.#fillOwnTab();
      this.#noteSeen();
    }
    this.#scrolling.keepUp();
    const { bottom, height } = this.#root.getBoundingClientRect();
    const grown = this.#height ? height - this.#height : 0;
    this.#height = height;
    // Growing must not push the composer or a card off the screen, if the end was on it.
    const needed = this.#composer.node.matches(":focus-within") || this.#cards.firstChild;
    if (grown > 0 && needed && bottom > 0 && bottom - grown < innerHeight) {
      const end = this.#composer.node.isConnected ? this.#composer.node : this.#status.node;
      end.scrollIntoView({ block: "nearest" });
    }
  }

  /**
   * When the focused button goes, the next key must not become a notebook command.
   * @param {() => void} change
   */
  #keepingFocus(change) {
    const focused = document.activeElement;
    const ours = this.#root.contains(focused);
    change();
    if (!ours || !focused) return;
    const isHidden = focused.closest("[hidden], [data-status=idle]");
    const isLost = focused.isConnected ? isHidden : !this.#root.contains(document.activeElement);
    if (isLost) this.focus();
  }

  #noteSeen() {
    if (!this.#state?.unseen || document.hidden) return;
    const { top, bottom, height } = this.#root.getBoundingClientRect();
    if (height && bottom > 0 && top < innerHeight) this.#ask({ type: "MarkSeen" }).catch(() => {});
  }
}
