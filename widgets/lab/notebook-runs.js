/** Running an agent's cells in an open notebook's kernel. */

import { briefCell } from "./cells.js";

/**
 * Not by JupyterLab's command, which would take the user out of the cell that they are typing in.
 * @param {any} panel JupyterLab's `NotebookPanel`
 * @param {string} id
 * @param {any} CodeCell JupyterLab's class
 * @param {AbortSignal} stop
 * @returns {Promise<Protocol.Ran>}
 */
export async function runCell(panel, id, CodeCell, stop) {
  const kernel = freeKernel(panel);
  if (!kernel) return { outcome: "busy", cell: null };
  const widget = panel.content.widgets.find((/** @type {any} */ each) => each.model.id === id);
  if (!widget) throw new Error(`Cell ${id} has been deleted.`);
  let isRunning = false; // one of the user's may yet get in ahead of it
  /** @type {(sender: unknown, message: any) => void} */
  const watch = (_, { header, parent_header, content }) => {
    const isOurs = parent_header.msg_id === widget.outputArea.future?.msg.header.msg_id;
    if (!isOurs) return;
    if (header.msg_type === "execute_input") isRunning = true;
    if (content.execution_state === "idle") isRunning = false;
    if (header.msg_type === "execute_input" && stop.aborted) interrupt();
  };
  const interrupt = () => void (isRunning && kernel.interrupt());
  kernel.iopubMessage.connect(watch);
  stop.addEventListener("abort", interrupt);
  try {
    const reply = await CodeCell.execute(widget, panel.sessionContext).catch(() => {
      throw new Error(`Cell ${id} did not finish: the kernel ended, or the user ran it again.`);
    });
    const cell = briefCell(widget.model.sharedModel, { outputs: true, pictures: true });
    return { outcome: !reply || reply.content.status === "ok" ? "ok" : "error", cell };
  } finally {
    isRunning = false;
    kernel.iopubMessage.disconnect(watch);
  }
}

/**
 * @param {any} panel
 * @returns {Promise<Protocol.Ran>}
 */
export async function restartKernel(panel) {
  const isDead = panel.sessionContext.session?.kernel?.status === "dead";
  if (!isDead && !freeKernel(panel)) return { outcome: "busy", cell: null };
  await panel.sessionContext.restartKernel();
  return { outcome: "ok", cell: null };
}

/** Null while it starts, or has cells of the user's to run. @param {any} panel */
function freeKernel({ sessionContext, model }) {
  const kernel = sessionContext.session?.kernel;
  if (sessionContext.isReady && sessionContext.hasNoKernel) {
    throw new Error("The notebook has no kernel. Ask the user to choose one.");
  }
  if (kernel?.status === "dead") throw new Error("The kernel has died. Restart it.");
  /** @type {any[]} */
  const cells = model.sharedModel.cells;
  const isIdle = kernel?.status === "idle" && kernel.connectionStatus === "connected";
  return isIdle && !cells.some((cell) => cell.executionState === "running") ? kernel : null;
}
