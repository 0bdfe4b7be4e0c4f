/** Keeping open documents and their files in step after an agent has changed either. */

import { outputsOf, savedId, updateOutput } from "./cell-outputs.js";
import { UnsavedCells } from "./notebook-unsaved.js";

const SAVE_MS = 400;
const LARGE = 10e6; // bytes; such a save freezes the page, so it waits for a longer pause
const LARGE_SAVE_MS = 10_000;
const TYPED_MEANWHILE =
  "You changed this document while a newer version was being loaded, so yours was kept.";

/** @type {any} JupyterLab's `Contents.IManager` */
let contents;
/** @type {WeakMap<object, Saver>} by context */
const savers = new WeakMap();
/** @type {WeakMap<object, Promise<void>>} by context */
const reloads = new WeakMap();
/** @type {WeakMap<object, boolean>} by notebook model, whether a cell has changed since a save */
const touched = new WeakMap();

/** @param {any} manager */
export function useContents(manager) {
  contents = manager;
}

/**
 * A kernel that starts notes its version in the notebook, which JupyterLab counts as unsaved work.
 * @param {any} model JupyterLab's `DocumentRegistry.IModel`
 */
export function hasUnsavedWork(model) {
  return model.dirty && touched.get(model) !== false;
}

/**
 * @param {any} model
 * @param {() => void} tell is called when `hasUnsavedWork` may have changed
 */
export function watchUnsavedWork(model, tell) {
  if (model.cells && !touched.has(model)) {
    touched.set(model, false); // it has only just been loaded
    model.sharedModel.ydoc.getArray("cells").observeDeep((/** @type {any[]} */ events) => {
      if (touched.get(model) || events.every(updatesAChat)) return;
      touched.set(model, true);
      // Some changes are not for the file, as whether a cell is running.
      queueMicrotask(() => model.dirty || touched.set(model, false));
      tell();
    });
  }
  model.stateChanged.connect((/** @type {unknown} */ _, /** @type {any} */ { name, newValue }) => {
    if (name !== "dirty") return;
    if (!newValue && model.cells) touched.set(model, false);
    tell();
  });
}

/**
 * A chat's saved copy changes in every tab that shows it, also in one that nobody works in.
 * @param {any} event Yjs's `YEvent`, from within the list of cells
 */
function updatesAChat({ path, changes }) {
  if (path.length !== 2 || path[1] !== "outputs") return false;
  /** @type {any[]} */
  const added = changes.delta.flatMap((/** @type {any} */ step) => step.insert ?? []);
  const isOneForOne = added.length === 1 && changes.deleted.size === 1;
  return isOneForOne && Boolean(savedId({ metadata: added[0].get("metadata") }));
}

/** Saves a notebook for as long as all that is unsaved in it is an agent's. */
class Saver {
  #context;
  /** The cells as the agent left them; empty if the user has unsaved work. */
  #left = "";
  #timer = 0;
  #size = 0;
  #saving = Promise.resolve();

  /**
   * @param {any} context
   * @param {(message: Protocol.UnsavedCells) => void} send
   */
  constructor(context, send) {
    this.#context = context;
    this.unsaved = new UnsavedCells(context, send);
  }

  /**
   * Save afterwards, so that other tabs and commands see it, unless that would save the user's work.
   * @template T
   * @param {() => T | Promise<T>} change which changes no source once it has returned
   */
  async around(change, { saves = true } = {}) {
    const wasClean = !hasUnsavedWork(this.#context.model) || this.#left === this.#cells();
    this.unsaved.waitForUser = !wasClean;
    const result = change();
    this.#left = wasClean ? this.#cells() : "";
    try {
      return await result;
    } finally {
      if (saves) this.saveSoon();
    }
  }

  /** Resolves once a save that is under way has ended. */
  get settled() {
    return this.#saving;
  }

  /** The server has put the agent's cells into a newer file, so that can be loaded. */
  takeAsSaved() {
    const isAll = this.unsaved.areAllHandedOver && this.#left === this.#cells();
    if (isAll) this.#context.model.dirty = false;
  }

  saveSoon() {
    const context = this.#context;
    if (!this.#left || context.isDisposed || !context.model.dirty) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      // In turn, as JupyterLab takes a save that overlaps another for a conflict.
      this.#saving = this.#saving.then(() => this.#save()).catch(console.debug);
    }, this.#size > LARGE ? LARGE_SAVE_MS : SAVE_MS);
  }

  async #save() {
    const context = this.#context;
    if (context.isDisposed) return;
    const { size, isNewer } = await fileOf(context);
    const isEarly = size > LARGE && this.#size <= LARGE;
    this.#size = size;
    const cells = this.#cells();
    if (cells !== this.#left || !context.model.dirty) return;
    if (isNewer) return this.unsaved.handOver(); // JupyterLab would ask the user which to keep
    if (isEarly) return this.saveSoon();
    await saveUnasked(context);
    // Older versions of JupyterLab count as saved what was typed during the save.
    if (!context.isDisposed && cells !== this.#cells()) {
      touched.set(context.model, true);
      context.model.dirty = true;
    }
  }

  #cells() {
    /** @type {any[]} */
    const cells = this.#context.model.sharedModel.cells;
    /** @param {any} cell */
    const typed = (cell) => [cell.getId(), cell.cell_type, cell.getSource(), cell.getMetadata("tags")];
    return JSON.stringify(cells.map(typed));
  }
}

/**
 * If the notebook is closed meanwhile, the server saves instead, so the user needs no error dialog.
 * @param {any} context
 */
async function saveUnasked(context) {
  const showError = context._handleError;
  context._handleError = async (/** @type {unknown[]} */ ...error) => {
    if (!context.isDisposed) await showError.apply(context, error);
  };
  try {
    await context.save();
  } finally {
    context._handleError = showError;
  }
}

/**
 * The first call is to come as soon as the notebook has loaded.
 * @param {any} context JupyterLab's `DocumentRegistry.Context`
 * @param {(message: Protocol.UnsavedCells) => void} send
 */
export function saverOf(context, send) {
  const saver = savers.get(context) ?? new Saver(context, send);
  savers.set(context, saver);
  return saver;
}

/** @param {any} context */
async function fileOf(context) {
  const known = context.contentsModel?.last_modified;
  const onDisk = await contents.get(context.path, { content: false });
  const wasSavedMeanwhile = known !== context.contentsModel?.last_modified;
  return { size: onDisk.size, isNewer: onDisk.last_modified !== known && !wasSavedMeanwhile };
}

/**
 * Unless it has unsaved work, or a cell that runs.
 * @param {any} widget JupyterLab's `IDocumentWidget`
 */
export function reloadIfBehind(widget) {
  const { context } = widget;
  const isInUse = () => hasUnsavedWork(context.model) || hasRunningCell(context.model);
  const check = async () => {
    if (!isInUse() && (await fileOf(context)).isNewer && !isInUse()) await reload(widget);
  };
  const checked = (reloads.get(context) ?? Promise.resolve()).then(check, check);
  reloads.set(context, checked);
  return checked;
}

/** @param {any} model JupyterLab's `DocumentRegistry.IModel` */
export function hasRunningCell(model) {
  /** @type {any[]} */
  const cells = model.sharedModel.cells ?? [];
  return cells.some((cell) => cell.executionState === "running");
}

/** @param {any} widget */
async function reload({ context, content }) {
  const { model } = context;
  const restorePlace = content.editor ? placeInText(content.editor) : placeInNotebook(content);
  // JupyterLab would put the file over what is typed while it is fetched.
  const method = content.editor ? "fromString" : "fromJSON";
  const load = model[method];
  model[method] = (/** @type {unknown} */ loaded) => {
    if (hasUnsavedWork(model)) throw new Error(TYPED_MEANWHILE);
    const restoreChats = model.cells && chatsIn(model);
    load.call(model, loaded);
    restoreChats?.();
    model.dirty = false;
    if (model.cells) touched.set(model, false);
  };
  try {
    await context.revert();
  } finally {
    model[method] = load;
  }
  restorePlace();
}

/**
 * The file may have older copies of them than the page has.
 * @param {any} model JupyterLab's `INotebookModel`
 */
function chatsIn(model) {
  const withOutputs = () => [...model.cells].filter((cell) => cell.outputs?.length);
  /** @param {any} output */
  const asUpdate = (output) => ({ ...output.toJSON(), transient: { display_id: savedId(output) } });
  const updates = new Map(
    withOutputs().map((cell) => [cell.id, outputsOf(cell).filter(savedId).map(asUpdate)]),
  );
  return () => {
    for (const cell of withOutputs()) {
      for (const update of updates.get(cell.id) ?? []) updateOutput(cell, update);
    }
  };
}

/** @param {any} editor JupyterLab's `CodeMirrorEditor` */
function placeInText(editor) {
  const selection = editor.getSelection();
  const top = editor.editor?.scrollDOM.scrollTop;
  /** @param {{line: number, column: number}} place */
  const isThere = ({ line, column }) =>
    line < editor.lineCount && column <= editor.getLine(line).length;
  return () => {
    if (isThere(selection.start) && isThere(selection.end)) editor.setSelection(selection);
    editor.editor?.scrollDOM.scrollTo({ top });
  };
}

/** @param {any} notebook JupyterLab's `Notebook` */
function placeInNotebook(notebook) {
  const activeId = notebook.activeCell?.model.id;
  const top = notebook.outerNode.scrollTop;
  return () => {
    /** @type {any[]} */
    const cells = notebook.widgets;
    const index = cells.findIndex(({ model }) => model.id === activeId);
    if (index >= 0) notebook.activeCellIndex = index;
    requestAnimationFrame(() => notebook.outerNode?.scrollTo({ top }));
  };
}
