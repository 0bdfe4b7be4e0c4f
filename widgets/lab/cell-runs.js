/**
 * Follows cells that use a chat but were run before a reload, or in another tab. Jupyter gives a
 * cell's outputs only to the page that ran it. notebook/cell_runs.py is the other end.
 */

import {
  addOutput,
  displayId,
  outputsOf,
  savedId,
  startTrusted,
  updateOutput,
} from "./cell-outputs.js";

/** @typedef {import("./cell-outputs.js").Cell} Cell */

/**
 * @typedef {object} Followed
 * @property {string} cellId
 * @property {number | null} count
 * @property {unknown} future the cell's, which is replaced when it is run in this page
 * @property {boolean} isRunning
 * @property {boolean} isAnotherTabs it began while this page was open
 * @property {number} heard when the kernel last sent something for it, in seconds
 */

const ADDRESS = "opencli-nb:cell-runs";
const OUTPUTS = ["stream", "display_data", "execute_result", "error", "clear_output"];
const KERNEL_HAS_GONE = ["restarting", "autorestarting", "terminating", "dead"];
const ANSWER_MS = 1000;

/** @param {string} date */
const seconds = (date) => Date.parse(date) / 1000;

class CellRuns {
  /** By the run's id. @type {Map<string, Followed>} */
  #followed = new Map();
  /** Every run that the kernel has told of. @type {Set<string>} */
  #known = new Set();
  #wasHeard = false;
  /** The id of our latest request. */
  #request = "";
  #isAnswered = false;
  #panel;
  #sessions;
  #createMessage;

  /**
   * @param {any} panel JupyterLab's `NotebookPanel`
   * @param {any} sessions its `Session.IManager`
   * @param {(options: object) => object} createMessage its function
   */
  constructor(panel, sessions, createMessage) {
    this.#panel = panel;
    this.#sessions = sessions;
    this.#createMessage = createMessage;
    /** @type {(signal: any, listener: (value: any) => void) => void} */
    const on = (signal, listener) =>
      signal.connect((/** @type {any} */ _, /** @type {any} */ value) => listener(value), panel);
    const { sessionContext } = panel;
    on(sessionContext.iopubMessage, (message) => this.#receive(message));
    on(sessionContext.connectionStatusChanged, () => this.#ask());
    on(sessionContext.kernelChanged, () => this.#letGo());
    on(sessionContext.statusChanged, (status) => KERNEL_HAS_GONE.includes(status) && this.#letGo());
    this.#ask();
  }

  get #kernel() {
    return this.#panel.sessionContext.session?.kernel;
  }

  #ask(isFirstTry = true) {
    const kernel = this.#panel.isDisposed ? undefined : this.#kernel;
    if (kernel?.connectionStatus !== "connected") return;
    const request = { msgType: "kernel_info_request", channel: "shell", content: {} };
    const metadata = { [ADDRESS]: { has_widgets: kernel.handleComms } };
    const message = this.#createMessage({ ...request, session: kernel.clientId, metadata });
    const future = kernel.sendShellMessage(message, true);
    future.done.catch(console.debug); // a restart cancels it
    this.#request = future.msg.header.msg_id;
    this.#isAnswered = false;
    // The server opens a connection to a busy kernel before it hears it, so the answer can be lost.
    const check = () => !this.#isAnswered && kernel.status !== "idle" && this.#ask(false);
    if (isFirstTry) future.onReply = () => void setTimeout(check, ANSWER_MS);
  }

  /** @returns {boolean} whether any was running */
  #endRuns() {
    const running = [...this.#followed].filter(([, { isRunning }]) => isRunning);
    for (const [id, followed] of running) {
      followed.isRunning = false;
      const cell = this.#cellFollowing(id);
      if (cell) cell.executionState = "idle";
    }
    return running.length > 0;
  }

  #letGo() {
    this.#endRuns();
    this.#followed.clear();
    this.#wasHeard = false;
  }

  /** @param {any} message */
  #receive(message) {
    const { header, parent_header: parent, content } = message;
    // Once the kernel itself gets to our request, no cell runs. One whose end we have missed, as in
    // a restart while we were cut off, may have more outputs.
    const isOurTurn = parent.msg_id === this.#request && content.execution_state === "busy";
    if (isOurTurn && this.#endRuns()) this.#ask(false);
    if (header.msg_type !== "comm_msg") {
      return this.#changing(parent.msg_id, () => this.#apply(message));
    }
    const wasAsked = parent.session === this.#kernel?.clientId;
    const isForAnotherPage = parent.session && !wasAsked;
    if (content.comm_id !== ADDRESS || isForAnotherPage) return;
    for (const run of /** @type {Protocol.CellRuns} */ (content.data).runs) {
      this.#changing(run.id, () => this.#catchUp(run, wasAsked, seconds(header.date)));
      this.#known.add(run.id);
    }
    this.#isAnswered ||= wasAsked;
    // The kernel listens only from its first chat on, so it may not know of this page yet.
    if (!wasAsked && !this.#wasHeard) this.#ask();
    this.#wasHeard = true;
  }

  /**
   * A tab that only looks on gets no unsaved changes, or its autosave would clash with the other's.
   * @param {string} runId
   * @param {() => void} change
   */
  #changing(runId, change) {
    const { model } = this.#panel;
    const wasDirty = model.dirty;
    change();
    if (this.#followed.get(runId)?.isAnotherTabs && !document.hasFocus()) model.dirty = wasDirty;
  }

  /** @param {any} message */
  #apply({ header, parent_header: parent, content }) {
    const kind = header.msg_type;
    if (kind === "update_display_data" && savedId(content)) return this.#update(content);
    const followed = this.#followed.get(parent.msg_id);
    const cell = this.#cellFollowing(parent.msg_id);
    if (!followed || !cell) return;
    followed.heard = seconds(header.date);
    if (kind === "update_display_data") updateOutput(cell, content);
    if (OUTPUTS.includes(kind)) addOutput(cell, kind, content);
    if (content.execution_state === "idle") showState(cell, followed, false);
  }

  /** In any cell, since the output may have been moved or copied. @param {any} content */
  #update(content) {
    for (const cell of this.#panel.model.cells) {
      if (cell.type === "code") updateOutput(cell, content);
    }
  }

  /**
   * @param {Protocol.CellRun} run
   * @param {boolean} wasAsked else the run has only just begun, in another tab or here
   * @param {number} now by the kernel's clock
   */
  #catchUp(run, wasAsked, now) {
    for (const { content } of run.outputs) if (savedId(content)) this.#update(content);
    if (run.client === this.#kernel.clientId) return;
    const saved = seconds(this.#panel.context.contentsModel.last_modified);
    if (!this.#known.has(run.id)) this.#follow(run, saved, wasAsked);
    const followed = this.#followed.get(run.id);
    const cell = this.#cellFollowing(run.id);
    if (!followed || !cell) return;
    const isRunning = run.ended === null;
    if (isRunning && !cell.trusted) startTrusted(cell, run.outputs);
    for (const { kind, content, date } of run.outputs) {
      const id = displayId(content);
      const isThere = id && outputsOf(cell).some((output) => savedId(output) === id);
      const isNeeded = isRunning && savedId(content);
      if (!isThere && (seconds(date) > followed.heard || isNeeded)) addOutput(cell, kind, content);
    }
    followed.heard = now;
    showState(cell, followed, isRunning);
  }

  /**
   * @param {Protocol.CellRun} run
   * @param {number} saved when the file was, so what came after is not in it
   * @param {boolean} wasAsked
   */
  #follow(run, saved, wasAsked) {
    const cell = this.#cellOf(run) ?? (wasAsked ? this.#insertCell(run) : undefined);
    if (!cell) return;
    const earlier = [...this.#followed].find(([, each]) => each.cellId === cell.id);
    if (cell.executionState === "running" && !earlier?.[1].isRunning) return; // queued from here
    const isEmpty = !cell.outputs.length && cell.executionCount === null;
    const isAnother = isOfAnotherRun(cell, run, saved);
    const hasBeenChanged = run.ended !== null && saved > run.ended && (isEmpty || isAnother);
    if (hasBeenChanged) return; // cleared, say, or checked out
    if (isAnother || isEmpty) cell.clearExecution();
    if (earlier) this.#followed.delete(earlier[0]);
    this.#followed.set(run.id, {
      cellId: cell.id,
      count: run.count,
      future: this.#widget(cell.id).outputArea.future,
      isRunning: false,
      isAnotherTabs: !wasAsked,
      heard: isAnother || isEmpty ? 0 : saved,
    });
  }

  /**
   * An answer must not land under a prompt other than its own.
   * @param {Protocol.CellRun} run
   * @returns {Cell | undefined}
   */
  #cellOf(run) {
    const ids = run.outputs.map(({ content }) => savedId(content)).filter(Boolean);
    /** @param {Cell} cell */
    const isIt = (cell) =>
      cell?.sharedModel.getSource() === run.source ||
      (cell && outputsOf(cell).some((output) => ids.includes(savedId(output))));
    return [run.id, run.cell_id].map((id) => this.#widget(id)?.model).find(isIt);
  }

  /**
   * A cell that was never saved as it runs may be waiting for an answer, so it is brought back.
   * @param {Protocol.CellRun} run
   * @returns {Cell | undefined}
   */
  #insertCell(run) {
    const { cells, sharedModel } = this.#panel.model;
    const index = [...cells].findIndex((cell) => cell.id === run.cell_id);
    const sessions = [...this.#sessions.running()];
    const users = sessions.filter(({ kernel }) => kernel?.id === this.#kernel.id);
    const mayBeAnothers = index < 0 && users.length > 1; // a console's, or a second notebook's
    if (run.ended !== null || mayBeAnothers || this.#widget(run.id)) return undefined;
    const asSaved = this.#widget(run.cell_id)?.model;
    if (asSaved?.sharedModel.getSource() === "") {
      asSaved.sharedModel.setSource(run.source);
      return asSaved;
    }
    const [place, id] = index < 0 ? [cells.length, run.cell_id] : [index + 1, run.id];
    sharedModel.insertCell(place, { id, cell_type: "code", source: run.source });
    return cells.get(place);
  }

  /**
   * @param {string} runId
   * @returns {Cell | undefined} unless it has been deleted, or run again from here
   */
  #cellFollowing(runId) {
    const followed = this.#followed.get(runId);
    const widget = followed && this.#widget(followed.cellId);
    return widget && widget.outputArea.future === followed.future ? widget.model : undefined;
  }

  /** @param {string} id of a code cell */
  #widget(id) {
    /** @type {any[]} */
    const widgets = this.#panel.content.widgets;
    return widgets.find(({ model }) => model.id === id && model.type === "code");
  }
}

/** @type {(cell: Cell, run: Protocol.CellRun, saved: number) => boolean} */
function isOfAnotherRun(cell, run, saved) {
  // Saved while it ran, it has no number.
  if (cell.executionCount !== null) return saved < run.started || cell.executionCount !== run.count;
  return saved < run.started && outputsOf(cell).some(savedId);
}

/** @type {(cell: Cell, followed: Followed, isRunning: boolean) => void} */
function showState(cell, followed, isRunning) {
  followed.isRunning = isRunning;
  if (!isRunning && cell.executionCount !== followed.count) cell.executionCount = followed.count;
  cell.executionState = isRunning ? "running" : "idle";
}

/** @param {(name: string) => Promise<any>} shared gives one of JupyterLab's own packages */
export async function cellRunsPlugin(shared) {
  const packages = ["notebook", "services"].map((name) => shared(`@jupyterlab/${name}`));
  const [{ INotebookTracker }, { KernelMessage }] = await Promise.all(packages);
  return {
    id: "opencli-nb:cell-runs",
    autoStart: true,
    requires: [INotebookTracker],
    /** @type {(app: any, notebooks: any) => void} */
    activate({ serviceManager }, notebooks) {
      /** @param {any} panel */
      const add = async (panel) => {
        await panel.context.ready;
        // In a shared document, each page would add the same output.
        if (panel.isDisposed || panel.model.collaborative) return;
        new CellRuns(panel, serviceManager.sessions, KernelMessage.createMessage);
      };
      notebooks.forEach(add);
      notebooks.widgetAdded.connect((/** @type {unknown} */ _, /** @type {any} */ one) => add(one));
    },
  };
}
