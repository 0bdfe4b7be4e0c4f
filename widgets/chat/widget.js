import { Channel, whenKernelGoes } from "../shared/channel.js";
import { ChatView } from "./view.js";
import { make } from "../shared/dom.js";

const COPY_LAG_MS = 5000;
const COPY_IS_STALE =
  "Since the page was reloaded, the copy that is saved in this notebook has not kept up. " +
  "Show the chat in a new cell to save it, or export it.";

export default {
  /** @param {{model: import("../shared/channel.js").Model, el: HTMLElement}} context */
  render({ model, el }) {
    const saved = `.${model.get("saved_class")}`;
    let timer = 0;
    let warned = false;
    /**
     * Jupyter forgets, at a reload, which output an update is for. Our extension makes up for
     * that (lab/cell-runs.js), but the server may not have it.
     * @param {number} finished turns
     */
    const checkCopy = (finished) => {
      const copied = document.querySelector(saved)?.getAttribute("data-finished");
      if (warned || !copied || Number(copied) >= finished) return;
      warned = true;
      view.warn(COPY_IS_STALE);
    };
    /** @param {Protocol.ChatEvent} event */
    const receive = (event) => {
      view.updates.receive(event);
      if (event.type !== "ChatUpdate" || event.state?.layout !== "chat") return;
      clearTimeout(timer);
      timer = setTimeout(checkCopy, COPY_LAG_MS, event.state.finished);
    };
    /** @type {Channel<Protocol.ChatCommand, Protocol.ChatEvent>} */
    const channel = new Channel(model, receive, () => view.updates.catchUp());
    const view = new ChatView(el, model, channel.ask);
    const stopListening = whenKernelGoes(model, () => view.lose());
    // For as long as this view is there, it stands in for that copy.
    el.append(make("style", {}, `${saved} { display: none; }`));
    return () => {
      clearTimeout(timer);
      stopListening();
      channel.ask({ type: "Leave" }).catch(() => {});
      channel.close();
      view.dispose();
    };
  },
};
