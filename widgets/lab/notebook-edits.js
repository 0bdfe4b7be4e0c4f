/** Making an agent's changes in an open notebook, around whoever is working in it. */

import { holdPlace } from "./notebook-place.js";
import { endShownRun, showRunning } from "./notebook-progress.js";

const MARK = "oc-by-agent";
const MINOR_WITH_IDS = 5;

/** @type {WeakMap<object, () => void>} for each marked cell, what unmarks it */
const unmarkers = new WeakMap();

/**
 * All in one go, so no key that the user presses comes between the check and the change.
 * @param {any} panel JupyterLab's `NotebookPanel`
 * @param {Protocol.Plan} plan
 * @returns {Protocol.Applied}
 */
export function applyPlan(panel, { expected, removed = [], rewritten = {}, placed = [], marks }) {
  const notebook = panel.content;
  const shared = panel.model.sharedModel;
  /** @param {string | null} id */
  const indexOf = (id) => shared.cells.findIndex((/** @type {any} */ cell) => cell.getId() === id);
  /** As they are before the change. @type {Map<string, any>} */
  const found = new Map(shared.cells.map((/** @type {any} */ cell) => [cell.getId(), cell]));
  /** @param {string} id */
  const find = (id) => found.get(id);
  const touched = Object.keys(expected);
  const differs = touched.some((id) => (find(id)?.getSource() ?? null) !== expected[id]);
  const lacksAnchor = placed.some(({ after }) => after && !(after in expected) && !find(after));
  if (differs || lacksAnchor) return { has_conflict: true, before: {} };
  if (panel.model.readOnly || panel.context.contentsModel?.writable === false) {
    throw new Error("The notebook is read-only.");
  }
  for (const id of [...removed, ...Object.keys(rewritten)]) {
    const lock = removed.includes(id) ? "deletable" : "editable";
    if (find(id).getMetadata(lock) === false) throw new Error(`The user has locked cell ${id}.`);
  }
  const before = Object.fromEntries(touched.filter(find).map((id) => [id, find(id).toJSON()]));

  // An older format is saved without ids, and a revert after a reload would find no cell.
  if (shared.nbformat_minor < MINOR_WITH_IDS) shared.nbformat_minor = MINOR_WITH_IDS;
  keepingPlace(notebook, () => {
    shared.undoManager.stopCapturing();
    for (const id of removed) shared.deleteCell(indexOf(id));
    for (const [id, cell] of Object.entries(rewritten)) rewrite(notebook.widgets[indexOf(id)], cell);
    for (const { id, after, cell } of placed) {
      const to = indexOf(after) + 1;
      const from = indexOf(id);
      if (cell) shared.insertCell(to, withTrust(cell));
      else if (from !== to) shared.moveCell(from, from < to ? to - 1 : to);
    }
    shared.undoManager.stopCapturing();
  });
  for (const widget of notebook.widgets) {
    const id = widget.model.id;
    if (!(id in expected)) continue;
    if (widget.model.type === "markdown" && !(id in before)) widget.rendered = true;
    const isChanged = id in rewritten || placed.some((placement) => placement.id === id);
    if (!isChanged) continue;
    if (marks) mark(widget);
    else if (rewritten[id]?.source !== expected[id]) unmarkers.get(widget)?.();
  }
  return { has_conflict: false, before };
}

/**
 * Replace only what differs, so that a cursor in the text stays where it is.
 * @param {any} text JupyterLab's `ISharedText`
 * @param {string} wanted
 */
function changeSource(text, wanted) {
  const old = Array.from(text.getSource());
  const fresh = Array.from(wanted);
  let start = 0;
  while (start < old.length && old[start] === fresh[start]) start++;
  let tail = 0;
  const room = Math.min(old.length, fresh.length) - start;
  while (tail < room && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++;
  const middle = fresh.slice(start, fresh.length - tail).join("");
  const from = old.slice(0, start).join("").length;
  const to = old.slice(0, old.length - tail).join("").length;
  if (from === to && !middle) return;
  // Else one undo would also take back what the user has just typed.
  text.undoManager?.stopCapturing();
  text.updateSource(from, to, middle);
  text.undoManager?.stopCapturing();
}

/** @type {(widget: any, cell: Record<string, any>) => void} */
function rewrite(widget, { source, outputs, execution_count, metadata }) {
  const { model } = widget;
  changeSource(model.sharedModel, source);
  if (!outputs) return;
  // They come from a file, unless this page kept them or a kernel has just given them.
  setOutputs(model, outputs, metadata?.trusted === true);
  model.executionCount = execution_count;
  endShownRun(model);
}

/**
 * @param {any} panel
 * @param {Protocol.ShowRun} run
 * @returns {boolean} whether the cell has the latest outputs
 */
export function showRun({ content: notebook }, { cell_id, source, outputs }) {
  const widget = notebook.widgets.find((/** @type {any} */ each) => each.model.id === cell_id);
  const model = widget?.model;
  if (model?.type !== "code" || model.sharedModel.getSource() !== source) return false;
  if (!outputs) return showRunning(model);
  keepingPlace(notebook, () => setOutputs(model, outputs, true));
  model.executionCount = null;
  showRunning(model);
  return true;
}

/** @type {(model: any, outputs: any[], isTrusted: boolean) => void} */
function setOutputs(model, outputs, isTrusted) {
  if (isTrusted) model.outputs.clear(); // else those from the file would be drawn as trusted first
  model.trusted = isTrusted;
  model.outputs.fromJSON(outputs.map(withJoinedText));
}

/** JupyterLab would put a line break between the lines of a list. @param {any} output */
function withJoinedText(output) {
  return Array.isArray(output.text) ? { ...output, text: output.text.join("") } : output;
}

/** A cell with no outputs has nothing to distrust. @param {Record<string, any>} cell */
function withTrust(cell) {
  if (cell.cell_type !== "code" || cell.outputs.length) return cell;
  return { ...cell, metadata: { ...cell.metadata, trusted: true } };
}

/**
 * The active cell stays the same, and what is on screen stays where it is.
 * @param {any} notebook JupyterLab's `Notebook`
 * @param {() => void} change
 */
function keepingPlace(notebook, change) {
  const release = holdPlace(notebook);
  const activeId = notebook.activeCell?.model.id;
  change();
  const index = notebook.widgets.findIndex((/** @type {any} */ each) => each.model.id === activeId);
  if (index >= 0 && index !== notebook.activeCellIndex) notebook.activeCellIndex = index;
  release();
}

/** Until the user changes the cell. @param {any} widget */
function mark(widget) {
  const text = widget.model.sharedModel;
  unmarkers.get(widget)?.();
  /** @type {(sender: unknown, change: {sourceChange?: unknown}) => void} */
  const onChange = (_, { sourceChange }) => void (sourceChange && unmark());
  const unmark = () => {
    widget.removeClass(MARK);
    text.changed.disconnect(onChange);
    unmarkers.delete(widget);
  };
  widget.addClass(MARK);
  text.changed.connect(onChange);
  unmarkers.set(widget, unmark);
}

export const MARK_STYLE = `
.jp-Cell.${MARK} .jp-InputArea-editor, .jp-Cell.${MARK} .jp-MarkdownOutput {
  box-shadow: -3px 0 0 #d97757;
}
.jp-Cell.${MARK} {
  --jp-cell-prompt-not-active-opacity: 0.85;
}
.jp-Cell.${MARK} .jp-InputArea-prompt::after {
  content: "Claude";
  display: block;
  color: color-mix(in srgb, #d97757 70%, var(--jp-ui-font-color0));
  font: 600 10px/1.2 var(--jp-ui-font-family);
}`;
