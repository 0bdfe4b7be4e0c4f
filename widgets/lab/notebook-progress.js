/** Showing a run of an agent's that this page did not start, as after a reload. */

const SILENCE_MS = 5000; // after which the chat's process is taken to have gone

/** @type {WeakMap<object, number>} by cell, the timer that ends its run */
const shown = new WeakMap();

/**
 * @param {any} cell JupyterLab's `ICodeCellModel`
 * @returns {boolean} whether it was shown as running already
 */
export function showRunning(cell) {
  const wasShown = shown.has(cell);
  clearTimeout(shown.get(cell));
  shown.set(cell, setTimeout(endShownRun, SILENCE_MS, cell));
  if (cell.executionState !== "running") cell.executionState = "running";
  return wasShown;
}

/** @param {any} cell */
export function endShownRun(cell) {
  clearTimeout(shown.get(cell));
  if (shown.delete(cell) && !cell.isDisposed) cell.executionState = "idle";
}
