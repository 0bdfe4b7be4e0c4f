/** "Fix this" under each cell that has failed. */

import { errorName, hasFailed } from "./front.js";

/**
 * It becomes the chat's title, so it tells one fix from another.
 * @param {any} cell JupyterLab's `Cell`
 * @param {number} number its place from the top
 */
export function fixPrompt(cell, number) {
  // Anyone's notebook can name its error anything, and these become the person's own words.
  const name = errorName(cell)?.match(/^[A-Za-z]{1,40}(Error|Exception)$/)?.[0];
  return `Fix the ${name ?? "error"} in cell ${number}.`;
}

/**
 * @param {any} notebooks JupyterLab's `INotebookTracker`
 * @param {{icon: any, fix: (panel: any, cell: any) => Promise<unknown>, changed: () => void}} given
 */
export function offerFixes(notebooks, { icon, fix, changed }) {
  /** @type {WeakSet<object>} */
  const watched = new WeakSet();

  /** @type {(panel: any, cell: any) => HTMLElement} */
  function offerFor(panel, cell) {
    const button = document.createElement("button");
    button.append(icon.element({ tag: "span" }), "Fix this");
    button.title = "Ask Claude to fix this error";
    button.onclick = async (event) => {
      if (event.detail > 1 || button.ariaBusy) return;
      button.ariaBusy = "true";
      await fix(panel, cell).finally(() => (button.ariaBusy = null));
    };
    // The notebook takes Enter to mean "edit the cell".
    button.onkeydown = (event) => void (event.key === "Enter" && event.stopPropagation());
    const row = Object.assign(document.createElement("div"), { className: "ocp-fix" });
    row.append(button);
    return row;
  }

  /** @type {(panel: any, cell: any) => void} */
  function watchCell(panel, cell) {
    if (watched.has(cell) || !cell.model.outputs) return;
    watched.add(cell);
    /** @type {HTMLElement | undefined} */
    let offer;
    const update = () => {
      if (cell.isDisposed || hasFailed(cell) === Boolean(offer)) return;
      offer?.remove();
      offer = offer ? undefined : cell.node.appendChild(offerFor(panel, cell));
      changed();
    };
    cell.model.outputs.changed.connect(update);
    update();
  }

  /** @param {any} panel */
  function watchNotebook(panel) {
    const watchCells = () => {
      for (const cell of panel.content.widgets) watchCell(panel, cell);
    };
    panel.model.cells.changed.connect(watchCells);
    watchCells();
  }

  notebooks.forEach(watchNotebook);
  notebooks.widgetAdded.connect((/** @type {unknown} */ _, /** @type {any} */ panel) =>
    watchNotebook(panel),
  );
}
