/** The document in front of the person: which, where in it, what is selected and what failed. */

import { briefCell } from "./cells.js";

/** @import { Glimpse } from "../chat/front-chip.js" */

/**
 * @param {any} cell JupyterLab's `Cell`
 * @returns {string | undefined} of its last error
 */
export function errorName({ model: { outputs } }) {
  for (let index = (outputs?.length ?? 0) - 1; index >= 0; index--) {
    if (outputs.get(index).type === "error") return String(outputs.get(index).toJSON().ename);
  }
}

/** @param {any} cell JupyterLab's `Cell` */
export function hasFailed(cell) {
  const name = errorName(cell);
  return name !== undefined && name !== "KeyboardInterrupt";
}

/** Most of a `Front`, as chat/front-chip.js describes that. Each page adds the rest. */
export class FrontDocument {
  /** @type {any} JupyterLab's `IDocumentWidget` */
  #widget;
  /** A file that was chosen in the file browser. It counts until a document is used again. */
  #chosen = "";
  /** What is selected outside any editor. The browser forgets that when the focus moves on. */
  #highlighted = "";
  /** @type {Element | undefined} */
  #highlightedIn;
  /** @type {Set<() => void>} */
  #listeners = new Set();
  #timer = 0;
  #notebooks;
  #browser;

  /**
   * @param {any} shell
   * @param {any} notebooks JupyterLab's `INotebookTracker`
   * @param {any} browser its default `FileBrowser`, if there is one
   */
  constructor(shell, notebooks, browser) {
    this.#notebooks = notebooks;
    this.#browser = browser;
    const follow = () => this.#follow(shell.currentWidget);
    shell.currentChanged?.connect(follow);
    notebooks.activeCellChanged.connect(this.changed);
    notebooks.selectionChanged.connect(this.changed);
    browser?.model.pathChanged.connect(this.changed);
    document.addEventListener("selectionchange", () => this.#noteSelection());
    document.addEventListener("focusout", this.changed); // which may come before that
    addEventListener("storage", this.changed); // another tab may have switched a chip
    follow();
  }

  /** Where new chats start from. */
  get place() {
    return this.#path || (this.#browser?.model.path ?? "");
  }

  /** JupyterLab's `NotebookPanel`, if it is one. */
  get notebook() {
    return !this.#chosen && this.#notebooks.has(this.#widget) ? this.#widget : undefined;
  }

  /** @param {any} widget one that is no document leaves the last one in front, while that shows */
  use(widget) {
    this.#chosen = "";
    this.#follow(widget);
  }

  /** @param {string} path */
  choose(path) {
    this.#chosen = path === this.#widget?.context.path ? "" : path;
    this.changed();
  }

  changed = () => {
    this.#timer ||= setTimeout(() => {
      this.#timer = 0;
      this.#dropOldHighlight();
      for (const listener of this.#listeners) listener();
    });
  };

  /** @param {() => void} listener */
  watch(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** @returns {Glimpse | undefined} */
  glimpse() {
    if (!this.#path) return undefined;
    const name = this.#path.slice(this.#path.lastIndexOf("/") + 1);
    const selection = this.#selection();
    const lines = selection.trimEnd().split("\n").length;
    const selected = selection && (lines > 1 ? `${lines} lines selected` : "selection");
    const notebook = this.notebook?.content;
    if (!notebook) {
      const line = this.#line();
      const sent = `Claude is told the name of this file${selected && ", and what is selected"}.`;
      const place = selected || (line ? `line ${line}` : "");
      return { name, isNotebook: name.endsWith(".ipynb"), place, error: "", sent };
    }
    const failed = lastFailed(notebook);
    const parts = ["the code and text of its cells", "the output of the active cell"];
    if (selected) parts.push("what is selected");
    const number = notebook.widgets.indexOf(failed) + 1;
    if (failed) parts.push(`the error in cell ${number}`);
    const sent = `Claude gets ${new Intl.ListFormat("en-GB").format(parts)}, as far as they are new.`;
    const place = selected || `cell ${notebook.activeCellIndex + 1}`;
    const error = failed === notebook.activeCell ? "error" : `error in ${number}`;
    return { name, isNotebook: true, place, error: failed ? error : "", sent };
  }

  /** @returns {Protocol.Focus | undefined} */
  focus() {
    if (!this.#path) return undefined;
    const focus = { path: this.#path, selection: this.#selection().toWellFormed() };
    const notebook = this.notebook?.content;
    if (!notebook) return { ...focus, line: this.#line() };
    const active = notebook.activeCell?.model.id;
    const failed = lastFailed(notebook)?.model.id;
    /** @type {any[]} */
    const all = notebook.model.sharedModel.cells;
    const cells = all.map((cell) =>
      briefCell(cell, { outputs: [active, failed].includes(cell.getId()) }),
    );
    return { ...focus, cells, active, failed, python: kernelPython(this.notebook) };
  }

  get #path() {
    return this.#chosen || (this.#widget?.context.path ?? "");
  }

  /** @param {any} current the widget of the main area */
  #follow(current) {
    const context = current?.context;
    const isDocument = context?.model && context.path === context.localPath; // on no other drive
    const isOurs = current?.hasClass("ocp");
    if (isDocument) this.#show(current);
    else if (!isOurs && !this.#widget?.isVisible) this.#show(undefined);
  }

  /** @param {any} widget */
  #show(widget) {
    if (widget === this.#widget) return this.changed();
    this.#widget = widget;
    this.#chosen = this.#highlighted = "";
    widget?.context.pathChanged.connect(this.changed);
    widget?.context.model.contentChanged.connect(this.changed);
    widget?.context.ready.then(this.changed);
    widget?.disposed.connect(this.#forget);
    this.changed();
  }

  /** @param {any} widget */
  #forget = (widget) => void (widget === this.#widget && this.#show(undefined));

  #noteSelection() {
    const selection = document.getSelection();
    const node = selection?.anchorNode;
    const element = node instanceof Element ? node : node?.parentElement;
    if (!element || !this.#widget?.node.contains(element)) return;
    this.#chosen = "";
    this.#highlighted = element.closest(".cm-editor") ? "" : String(selection).trim();
    this.#highlightedIn = element;
    this.changed();
  }

  /** It counts until the person goes to another cell, or its output is replaced. */
  #dropOldHighlight() {
    const around = this.notebook?.content.activeCell ?? this.#widget;
    if (!around?.node.contains(this.#highlightedIn ?? null)) this.#highlighted = "";
  }

  #editor() {
    if (this.#chosen) return undefined;
    const cell = this.notebook?.content.activeCell;
    if (cell) return cell.rendered ? undefined : cell.editor;
    return this.#widget.content.editor?.getSelection ? this.#widget.content.editor : undefined;
  }

  /** @returns {string} */
  #selection() {
    if (this.#chosen) return "";
    const notebook = this.notebook?.content;
    /** @type {any[]} */
    const cells = notebook?.widgets.filter((/** @type {any} */ cell) => notebook.isSelected(cell));
    if (cells?.length > 1) return cells.map((cell) => cell.model.sharedModel.source).join("\n\n");
    const editor = this.#editor();
    if (this.#highlighted || !editor) return this.#highlighted;
    const { start, end } = editor.getSelection();
    const text = editor.model.sharedModel.getSource();
    return text.substring(editor.getOffsetAt(start), editor.getOffsetAt(end));
  }

  /** @returns {number | undefined} */
  #line() {
    const range = this.#editor()?.getSelection();
    return range && Math.min(range.start.line, range.end.line) + 1;
  }
}

/**
 * The active cell if that has failed, else the one that failed last.
 * @param {any} notebook JupyterLab's `Notebook`
 */
function lastFailed({ widgets, activeCell }) {
  /** @type {any[]} */
  const failed = widgets.filter(hasFailed);
  if (failed.includes(activeCell)) return activeCell;
  return failed.sort((a, b) => a.model.executionCount - b.model.executionCount).at(-1);
}

/**
 * The interpreter that its kernelspec names. A bare `python` is the server's own.
 * @param {any} panel JupyterLab's `NotebookPanel`
 * @returns {string | undefined}
 */
function kernelPython({ sessionContext }) {
  const specs = sessionContext.specsManager.specs?.kernelspecs;
  const program = specs?.[sessionContext.session?.kernel?.name]?.argv[0];
  return /^\/.*\/python[\d.]*$/.test(program) ? program : undefined;
}
