/** Lets agents reach the documents that are open here. `Page` in lab/pages.py is the other end. */

import { briefCell } from "./cells.js";
import { socketTo } from "./line.js";
import { applyPlan, MARK_STYLE } from "./notebook-edits.js";
import {
  hasUnsavedWork,
  reloadIfBehind,
  savingAfter,
  useContents,
  watchUnsavedWork,
} from "./notebook-files.js";
import { restartKernel, runCell } from "./notebook-runs.js";

const RECONNECT_MS = 1000;

class Documents {
  /** JupyterLab's `IDocumentWidget`s, once they are loaded. @type {Set<any>} */
  #open = new Set();
  /** @type {Map<number, AbortController>} */
  #calls = new Map();
  /** @type {WebSocket | undefined} */
  #socket;
  /** By document. @type {WeakMap<object, string[]>} */
  #paths = new WeakMap();
  #settings;
  #notebooks;
  #CodeCell;

  /**
   * @param {any} settings JupyterLab's `ServerConnection.ISettings`
   * @param {any} notebooks its `INotebookTracker`
   * @param {any} CodeCell its class
   */
  constructor(settings, notebooks, CodeCell) {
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
    const paths = [context.path];
    this.#paths.set(widget, paths);
    context.pathChanged.connect(() => {
      paths.push(context.path);
      this.#report();
    });
    // Not at once: a reload marks it as unsaved for an instant, and an edit would be refused.
    watchUnsavedWork(context.model, () => queueMicrotask(this.#report));
    widget.disposed.connect(() => {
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
      this.#report();
      for (const widget of this.#open) reloadIfBehind(widget).catch(console.debug);
    };
    socket.onclose = () => setTimeout(() => this.#connect(), RECONNECT_MS);
  }

  #report = () => {
    const documents = [...this.#open].map((widget) => ({
      path: widget.context.path,
      is_notebook: this.#notebooks.has(widget),
      is_dirty: hasUnsavedWork(widget.context.model),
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
    if (message.type === "ChangedOnDisk") {
      const shown = [...this.#open].filter(({ context }) => context.path === message.path);
      for (const widget of shown) await reloadIfBehind(widget).catch(console.debug);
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
   * @param {Protocol.ForPage} command
   * @param {AbortSignal} stop
   */
  async #carryOut(command, stop) {
    /** @param {any} widget */
    const isIt = (widget) => widget.context.path === command.path && this.#notebooks.has(widget);
    const panel = [...this.#open].find(isIt);
    if (!panel) return null;
    // Another tab, or a command of the agent's, may have written to it a moment ago.
    await reloadIfBehind(panel).catch(console.debug);
    if (panel.isDisposed) return null;
    switch (command.type) {
      case "ReadCells":
        return readCells(panel, command);
      case "ApplyPlan":
        return savingAfter(panel.context, () => applyPlan(panel, command.plan));
      case "RunCell":
        return savingAfter(panel.context, () => runCell(panel, command, this.#CodeCell, stop));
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
  const packages = ["notebook", "fileeditor", "cells"].map((name) => shared(`@jupyterlab/${name}`));
  const [{ INotebookTracker }, { IEditorTracker }, { CodeCell }] = await Promise.all(packages);
  return {
    id: "opencli-nb:notebooks",
    autoStart: true,
    requires: [INotebookTracker],
    optional: [IEditorTracker],
    /** @type {(app: any, notebooks: any, editors: any) => void} */
    activate(app, notebooks, editors) {
      const { serverSettings, contents } = app.serviceManager;
      useContents(contents);
      const documents = new Documents(serverSettings, notebooks, CodeCell);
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
