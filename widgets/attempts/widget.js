import { ChatView } from "../chat/view.js";
import { KERNEL_GONE } from "../dashboard/attempt-actions.js";
import { AttemptsBoard } from "../dashboard/attempts.js";
import { Channel, whenKernelGoes } from "../shared/channel.js";
import { div, iconButton, keepKeys, make } from "../shared/dom.js";

/** @import { Model } from "../shared/channel.js" */

/** Attempts in a cell. `ComparisonView` in views/attempts/comparison.py is the other end. */
class Comparison {
  root = make("div", { class: "oc-root ocd oca", tabindex: "-1" });
  #model;
  /** @type {Channel<Protocol.ComparisonCommand, Protocol.ComparisonEvent>} */
  #channel;
  #board;
  /** @type {{id: string, view: ChatView, pane: HTMLElement} | undefined} */
  #chat;

  /** @param {Model} model */
  constructor(model) {
    this.#model = model;
    this.#channel = new Channel(model, (event) => this.#receive(event), this.#catchUp);
    const { ask } = this.#channel;
    this.#board = new AttemptsBoard({ ask, root: this.root, showChat: this.#showChat });
    this.#board.onChange = () => this.root.classList.remove("ocd-stale");
    this.root.append(this.#board.node);
    keepKeys(this.root);
  }

  /** ipywidgets tells that the kernel has gone or come back, but not which. */
  doubtKernel = () => {
    this.root.classList.add("ocd-stale");
    this.#board.warn(KERNEL_GONE);
    this.#chat?.view.lose();
    this.#catchUp();
  };

  dispose() {
    this.#closeChat();
    this.#board.dispose();
    this.#channel.close();
  }

  #catchUp = () => {
    this.#board.updates.catchUp();
    this.#chat?.view.updates.catchUp();
  };

  /** @param {Protocol.ComparisonEvent} event */
  #receive(event) {
    if (event.type !== "FromAttemptsChat") this.#board.updates.receive(event);
    else if (event.chat === this.#chat?.id) this.#chat.view.updates.receive(event.event);
  }

  /** @type {(id: string, name: string) => void} */
  #showChat = (id, name) => {
    const opener = document.activeElement;
    this.#closeChat();
    const close = iconButton("close", "Close this chat", () => {
      this.#closeChat();
      (opener instanceof HTMLElement ? opener : this.root).focus();
    });
    const host = make("div");
    const header = make("header", {}, make("h2", {}, name), close);
    const pane = make("section", { class: "ocd-pane" }, header, div("ocd-chat", host));
    this.root.append(pane);
    /** @type {import("../chat/view.js").Ask} */
    const ask = (command) => this.#channel.ask({ type: "ToAttemptsChat", chat: id, command });
    this.#chat = { id, pane, view: new ChatView(host, this.#model, ask, { fill: true }) };
    pane.scrollIntoView({ block: "nearest" });
    this.#chat.view.focus();
  };

  #closeChat() {
    if (!this.#chat) return;
    const { id, view, pane } = this.#chat;
    this.#chat = undefined;
    const { ask } = this.#channel;
    ask({ type: "ToAttemptsChat", chat: id, command: { type: "Leave" } }).catch(console.debug);
    view.dispose();
    pane.remove();
  }
}

export default {
  /** @param {{model: Model, el: HTMLElement}} context */
  render({ model, el }) {
    const view = new Comparison(model);
    const stopListening = whenKernelGoes(model, view.doubtKernel);
    el.classList.add("ocd-host");
    // For as long as this view is there, it stands in for the saved copy.
    el.append(view.root, make("style", {}, `.${model.get("saved_class")} { display: none; }`));
    return () => {
      stopListening();
      view.dispose();
    };
  },
};
