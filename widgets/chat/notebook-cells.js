const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";

/**
 * Add a cell, unrun, below the one that holds `near` and after those added from there before.
 * From a view outside the notebook it goes at the end. The focus and the active cell stay.
 * @param {import("../shared/channel.js").Model} model of the widget that shows `near`
 * @param {Element} near
 * @param {string} source
 * @returns {"below" | "end" | null} where it went; null if this front end offers no notebook
 */
export function insertCell(model, near, source) {
  const notebook = model.widget_manager?.context?.model;
  if (!notebook || notebook.readOnly) return null;
  /** @type {string[]} */
  const ids = notebook.sharedModel.cells.map((/** @type {{id: string}} */ cell) => cell.id);
  const own = near.closest(".jp-Cell");
  const index = own ? Number(own.getAttribute("data-windowed-list-index")) : ids.length - 1;
  // Where two notebooks share a kernel, widgets are told only of the first.
  if (own && !isSameCell(own, notebook.sharedModel.cells[index])) return null;
  if (!own && !showsWidget(notebook, model.get("_own_id"))) return null;
  // The id tells where a cell came from, which keeps the order through a rerun or a reload.
  const origin = `from-${ids[index]?.slice(-12)}-`;
  const last = ids.findLastIndex((id) => id.startsWith(origin));
  notebook.sharedModel.insertCell(Math.max(index, last) + 1, {
    id: origin + Math.random().toString(36).slice(2, 14),
    cell_type: "code",
    source,
    metadata: { trusted: true }, // as for any new cell, which has no output to distrust
  });
  return own ? "below" : "end";
}

/**
 * @param {any} notebook JupyterLab's `INotebookModel`
 * @param {string} id
 */
function showsWidget(notebook, id) {
  /** @type {{outputs?: {data?: Record<string, any>}[]}[]} */
  const cells = notebook.sharedModel.cells;
  const outputs = cells.flatMap((cell) => cell.outputs ?? []);
  return outputs.some((output) => output.data?.[WIDGET_VIEW]?.model_id === id);
}

/**
 * @param {Element} shown
 * @param {{execution_count: number | null, executionState: string} | undefined} cell
 */
function isSameCell(shown, cell) {
  const prompt = shown.querySelector(".jp-InputArea-prompt")?.textContent ?? "";
  if (prompt.includes("*")) return cell?.executionState === "running";
  return Boolean(cell) && prompt.includes(`[${cell?.execution_count ?? " "}]`);
}
