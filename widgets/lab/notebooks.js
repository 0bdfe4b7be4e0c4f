/** Lets agents reach the documents that are open here. `Page` in lab/pages.py is the other end. */

import { briefCell } from "./cells.js";
import { HeldBackNotes } from "./held-back.js";
import { socketTo } from "./line.js";
import { applyPlan, MARK_STYLE, showRun } from "./notebook-edits.js";
import {
  hasUnsavedWork,
  reloadIfBehind,
  saverOf,
  useContents,
  watchUnsavedWork,
} from "./notebook-files.js";
import { restartKernel, runCell } from "./notebook-runs.js";
import { followRename, keepVersionAtRenames } from "./renames.js";

const RECONNECT_MS = 1000;

class Documents {
  /** JupyterLab's `IDocumentWidget`s, once they are loaded. @type {Set<any>} */
  #open = new Set();
  /** The notebooks among them. JupyterLab forgets a closed one before its save has ended. */
  #panels = new WeakSet();
  /** @type {Map<number, AbortController>} */
  #calls = new Map();
  /** @type {WebSocket | undefined} */
  #socket;
  /** By document. @type {WeakMap<object, string[]>} */
  #paths = new WeakMap();
  #settings;
  #notebooks;
  #CodeCell;
  #heldBack;

  /**
   * @param {any} settings JupyterLab's `ServerConnection.ISettings`
   * @param {any} notebooks its `INotebookTracker`
   * @param {any} CodeCell its class
   * @param {HeldBackNotes} heldBack
   */
  constructor(settings, notebooks, CodeCell, heldBack) {
    this.#heldBack = heldBack;
    this.#settings = settings;
    this.#notebooks = notebooks;
    this.#CodeCell = CodeCell;
    window.addEventListener("focus", this.#report);
    this.#connect();
  }

  /** @param {any} widget */
  async add(widget) {
    const { context } = widget;
    await context.ready;
    if (widget.isDisposed || context.path !== context.localPath) return; // on another drive
    this.#open.add(widget);
    if (this.#notebooks.has(widget)) this.#panels.add(widget);
    const paths = [context.path];
    this.#paths.set(widget, paths);
    keepVersionAtRenames(context);
    context.pathChanged.connect(() => {
      paths.push(context.path);
      this.#report();
      this.#catchUp(widget); // a save or a reload may have looked under the old name
    });
    // Not at once: a reload marks it as unsaved for an instant, and an edit would be refused.
    watchUnsavedWork(context.model, () => queueMicrotask(this.#report));
    context.sessionContext.kernelChanged.connect(this.#report);
    const saver = this.#saverOf(widget);
    widget.disposed.connect(async () => {
      // Else the server would save beside that, and JupyterLab would ask which to keep.
      await saver?.settled;
      this.#open.delete(widget);
      this.#report();
    });
    this.#report();
    // An agent may have written to the file while it was being loaded.
    reloadIfBehind(widget).catch(console.debug);
  }

  #connect() {
    const socket = socketTo(this.#settings, "documents");
    this.#socket = socket;
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onopen = () => {
      this.#heldBack.show([]); // the server tells each connection afresh
      this.#report();
      for (const widget of this.#open) {
        this.#saverOf(widget)?.unsaved.tellAll();
        this.#catchUp(widget);
      }
    };
    socket.onclose = () => setTimeout(() => this.#connect(), RECONNECT_MS);
  }

  /** @param {any} widget */
  #saverOf(widget) {
    return widget.context.model.cells ? saverOf(widget.context, this.#send) : undefined;
  }

  /** @param {any} widget whose file may have changed */
  #catchUp(widget) {
    const saver = this.#saverOf(widget);
    if (saver && !saver.unsaved.isEmpty) saver.saveSoon(); // else only the user's outputs can be unsaved
    reloadIfBehind(widget).catch(console.debug);
  }

  #report = () => {
    const documents = [...this.#open].map((widget) => ({
      path: widget.context.path,
      is_notebook: this.#panels.has(widget),
      is_dirty: hasUnsavedWork(widget.context.model),
      kernel_id: widget.context.sessionContext.session?.kernel?.id ?? "",
      former_paths: this.#paths.get(widget)?.slice(0, -1) ?? [],
    }));
    this.#send({ type: "OpenDocuments", documents, has_focus: document.hasFocus() });
  };

  /** @type {(message: Protocol.FromDocuments, socket?: WebSocket) => void} */
  #send = (message, socket = this.#socket) => {
    if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
  };

  /** @param {Protocol.ToDocuments} message */
  async #receive(message) {
    if (message.type === "CallOff") return this.#calls.get(message.id)?.abort();
    if (message.type === "HeldBack") return this.#heldBack.show(message.paths);
    if (message.type === "ChangedOnDisk" || message.type === "CellsSaved") {
      const shown = [...this.#open].filter(({ context }) => context.path === message.path);
      for (const widget of shown) {
        if (message.type === "CellsSaved") this.#saverOf(widget)?.takeAsSaved();
        this.#catchUp(widget);
      }
      return;
    }
    const { id, command } = message;
    const socket = this.#socket; // a later connection counts its calls afresh
    const stop = new AbortController();
    this.#calls.set(id, stop);
    try {
      const value = await this.#carryOut(command, stop.signal);
      this.#send({ type: "DocumentReply", id, value }, socket);
    } catch (error) {
      const said = error instanceof Error ? error.message : String(error);
      this.#send({ type: "DocumentReply", id, error: said || "The page failed." }, socket);
    } finally {
      if (this.#calls.get(id) === stop) this.#calls.delete(id);
    }
  }

  /**
   * @param {Protocol.DocumentCall["command"]} command
   * @param {AbortSignal} stop
   */
  async #carryOut(command, stop) {
    if (command.type === "FollowRename") {
      for (const { context } of this.#open) if (!context.isDisposed) followRename(context, command);
      return null;
    }
    /** @param {any} widget */
    const isIt = (widget) => widget.context.path === command.path && this.#panels.has(widget);
    const panel = [...this.#open].find(isIt);
    if (!panel) return null;
    // Another tab, or a command of the agent's, may have written to it a moment ago.
    if (!panel.isDisposed) await reloadIfBehind(panel).catch(console.debug);
    const saver = saverOf(panel.context, this.#send);
    if (panel.isDisposed) return saver.settled.then(() => null);
    switch (command.type) {
      case "ReadCells":
        return readCells(panel, command);
      case "ApplyPlan":
        return saver.around(() => {
          const applied = applyPlan(panel, command.plan);
          if (!applied.has_conflict) saver.unsaved.notePlan(command.plan);
          return applied;
        });
      case "RunCell":
        return saver.around(async () => {
          const ran = await runCell(panel, command, this.#CodeCell, stop);
          if (ran.cell?.source === command.source) saver.unsaved.noteRun(command.cell_id);
          return ran;
        });
      case "ShowRun":
        return saver.around(() => !stop.aborted && showRun(panel, command), { saves: false });
      case "RestartKernel":
        return restartKernel(panel);
    }
  }
}

/** @type {(panel: any, wanted: Protocol.ReadCells) => Protocol.Notebook} */
function readCells({ model }, { outputs, pictures_of }) {
  /** @type {any[]} */
  const cells = model.sharedModel.cells;
  const brief = cells.map((cell) => {
    const pictures = pictures_of.includes(cell.getId());
    return briefCell(cell, { outputs: outputs || pictures, pictures });
  });
  return { cells: brief, kernel: model.defaultKernelName };
}

/** @param {(name: string) => Promise<any>} shared gives one of JupyterLab's own packages */
export async function notebooksPlugin(shared) {
  const packages = ["notebook", "fileeditor", "cells", "apputils"];
  const found = await Promise.all(packages.map((name) => shared(`@jupyterlab/${name}`)));
  const [{ INotebookTracker }, { IEditorTracker }, { CodeCell }, { Notification }] = found;
  return {
    id: "opencli-nb:notebooks",
    autoStart: true,
    requires: [INotebookTracker],
    optional: [IEditorTracker],
    /** @type {(app: any, notebooks: any, editors: any) => void} */
    activate(app, notebooks, editors) {
      const { serverSettings, contents } = app.serviceManager;
      useContents(contents);
      const heldBack = new HeldBackNotes(Notification);
      const documents = new Documents(serverSettings, notebooks, CodeCell, heldBack);
      for (const tracker of [notebooks, editors].filter(Boolean)) {
        /** @param {any} widget */
        const add = (widget) => documents.add(widget).catch(console.debug);
        tracker.forEach(add);
        tracker.widgetAdded.connect((/** @type {unknown} */ _, /** @type {any} */ one) => add(one));
      }
      document.head.append(Object.assign(document.createElement("style"), { textContent: MARK_STYLE }));
    },
  };
}
