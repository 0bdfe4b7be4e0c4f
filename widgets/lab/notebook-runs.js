/** Running an agent's cells in an open notebook's kernel. */

import { briefCell } from "./cells.js";
import { hasRunningCell } from "./notebook-files.js";
import { holdPlace } from "./notebook-place.js";

// Else an error or a stop would drop the cells that the user has queued behind the agent's.
const KEEPS_THE_QUEUE = { tags: ["raises-exception"] };

/**
 * Not by JupyterLab's command, which would take the user out of the cell that they are typing in.
 * @param {any} panel JupyterLab's `NotebookPanel`
 * @param {Protocol.RunCell} command
 * @param {any} CodeCell JupyterLab's class
 * @param {AbortSignal} stop
 * @returns {Promise<Protocol.Ran>}
 */
export async function runCell(panel, { cell_id: id, source }, CodeCell, stop) {
  stop.throwIfAborted();
  if (lacksKernel(panel)) return startKernel(panel);
  const kernel = freeKernel(panel);
  if (!kernel) return { outcome: "busy", cell: null };
  const widget = panel.content.widgets.find((/** @type {any} */ each) => each.model.id === id);
  if (!widget) throw new Error(`Cell ${id} has been deleted.`);
  if (widget.model.sharedModel.getSource() !== source) {
    throw new Error(`Cell ${id} was not run, as the user has just changed it. Read it again.`);
  }
  /** @type {any} */
  let future;
  let isRunning = false; // one of the user's may yet get in ahead of it
  /** @type {string | undefined} */
  let session;
  /** @type {(sender: unknown, message: any) => void} */
  const watch = (_, { header, parent_header, content }) => {
    // JupyterLab ends a run at a restart only in the tab that asked for that.
    // Only a status tells: the server adds outputs of its own, as when a cell prints too fast.
    const isNewProcess = header.msg_type === "status" && session && session !== header.session;
    if (header.msg_type === "shutdown_reply" || isNewProcess) return future.dispose();
    if (parent_header.msg_id !== future.msg.header.msg_id) return;
    session ??= header.session;
    if (header.msg_type === "execute_input") isRunning = true;
    if (content.execution_state === "idle") isRunning = false;
    if (header.msg_type === "execute_input" && stop.aborted) interrupt();
  };
  const interrupt = () => void (isRunning && kernel.interrupt());
  kernel.iopubMessage.connect(watch);
  stop.addEventListener("abort", interrupt);
  const release = holdPlace(panel.content);
  try {
    const running = CodeCell.execute(widget, panel.sessionContext, KEEPS_THE_QUEUE);
    future = widget.outputArea.future;
    const status = (await running.catch(() => null))?.content.status;
    if (widget.isDisposed) return { outcome: "left", cell: null }; // closed, or the cell was moved
    if (status !== "ok" && status !== "error") {
      throw new Error(
        `Cell ${id} did not finish: the kernel died or was restarted, or the user got in ahead.`,
      );
    }
    const cell = briefCell(widget.model.sharedModel, { outputs: true, pictures: true });
    return { outcome: status, cell };
  } finally {
    release();
    isRunning = false;
    kernel.iopubMessage.disconnect(watch);
  }
}

/**
 * @param {any} panel
 * @returns {Promise<Protocol.Ran>}
 */
export async function restartKernel(panel) {
  if (lacksKernel(panel)) return startKernel(panel);
  const isDead = panel.sessionContext.session?.kernel?.status === "dead";
  if (!isDead && !freeKernel(panel)) return { outcome: "busy", cell: null };
  await panel.sessionContext.restartKernel();
  // A reload cuts the request off. The server is then asked directly, and names any other cause.
  return { outcome: panel.sessionContext.isReady ? "ok" : "left", cell: null };
}

/** One that has only just been opened has none yet, and starts its own. @param {any} panel */
function lacksKernel({ sessionContext: { hasNoKernel, isReady, isTerminating, prevKernelName } }) {
  return hasNoKernel && !isTerminating && Boolean(isReady || prevKernelName);
}

/**
 * As JupyterLab does when the user runs a cell.
 * @param {any} panel
 * @returns {Promise<Protocol.Ran>}
 */
async function startKernel({ sessionContext }) {
  const mustBeChosen = await sessionContext.startKernel();
  if (mustBeChosen) throw new Error("The notebook has no kernel. Ask the user to choose one.");
  return { outcome: "started", cell: null };
}

/** Null while it starts, or has cells of the user's to run. @param {any} panel */
function freeKernel({ sessionContext, model }) {
  const kernel = sessionContext.session?.kernel;
  if (kernel?.status === "dead") throw new Error("The kernel has died. Restart it.");
  const isIdle = kernel?.status === "idle" && kernel.connectionStatus === "connected";
  return isIdle && !hasRunningCell(model) ? kernel : null;
}
