import { Channel } from "./channel.js";
import { ChatView } from "./chat-view.js";
import { make } from "./dom.js";

export default {
  /** @param {{model: import("./channel.js").Model, el: HTMLElement}} context */
  render({ model, el }) {
    const channel = new Channel(model, (update) => view.receive(update));
    const view = new ChatView(el, channel.request);
    // For as long as this view is there, it stands in for the copy that is saved with the notebook.
    const saved = `.${model.get("saved_class")}`;
    el.append(make("style", {}, `${saved} { display: none; }`));
    el.classList.add("oc-host");
    return () => {
      channel.request("left").catch(() => {});
      channel.close();
      view.dispose();
    };
  },
};
