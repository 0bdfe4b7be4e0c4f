import { whenKernelGoes } from "../shared/channel.js";
import { iconButton } from "../shared/dom.js";
import { theLab } from "../shared/lab.js";
import { DashboardView } from "./view.js";

const KERNEL_GONE = "The kernel has gone, so this list is out of date. Run the cell again.";

export default {
  /** @param {{model: import("../shared/channel.js").Model, el: HTMLElement}} context */
  render({ model, el }) {
    const lab = theLab();
    const tools = lab ? [iconButton("panel", "Open the panel", () => lab.showPanel())] : [];
    const view = new DashboardView(model, { tools, whenLost: KERNEL_GONE });
    // ipywidgets tells that the kernel has gone or come back, but not which.
    const doubtKernel = () => {
      view.lose();
      view.catchUp();
    };
    const stopListening = whenKernelGoes(model, doubtKernel);
    el.classList.add("ocd-host");
    el.append(view.root);
    return () => {
      stopListening();
      view.dispose();
    };
  },
};
