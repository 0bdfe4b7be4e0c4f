/** Putting a kernel's outputs into a cell's model, which is there also when it is off screen. */

/** @typedef {any} Cell JupyterLab's `ICodeCellModel` */

/**
 * Jupyter does not save a display's id, so ours have it in their metadata too.
 * @param {any} output a saved one, or a message's content
 * @returns {string | undefined}
 */
export const savedId = (output) => output.metadata?.opencli_nb?.display_id;

/** @type {(content: any) => string | undefined} */
export const displayId = (content) => content.transient?.display_id;

/** @type {(cell: Cell) => any[]} */
export const outputsOf = ({ outputs }) =>
  Array.from({ length: outputs.length }, (_, index) => outputs.get(index));

/** @type {(cell: Cell, kind: string, content: any) => void} */
export function addOutput(cell, kind, content) {
  if (kind === "clear_output") cell.outputs.clear(content.wait);
  else cell.outputs.add(asOutput(kind, content));
}

/**
 * The output stays as trusted, or as untrusted, as its cell is.
 * @type {(cell: Cell, content: any) => void}
 */
export function updateOutput(cell, content) {
  const id = displayId(content);
  outputsOf(cell).forEach((output, index) => {
    if (!id || savedId(output) !== id || inOrder(output.data) === inOrder(content.data)) return;
    cell.outputs.set(index, asOutput("display_data", content));
  });
}

/**
 * Trust the cell, as running it does, so that a widget can show. Of the outputs that came from
 * the file only printed text can stay, which is never more than text.
 * @param {Cell} cell
 */
export function startTrusted(cell) {
  const streams = outputsOf(cell).filter((output) => output.type === "stream");
  const printed = streams.map((output) => output.toJSON());
  cell.outputs.clear();
  cell.trusted = true;
  for (const output of printed) cell.outputs.add(output);
}

/** @type {(kind: string, content: any) => object} */
function asOutput(kind, { transient, ...content }) {
  const output = { ...content, output_type: kind };
  const id = transient?.display_id;
  if (id) output.metadata = { ...content.metadata, opencli_nb: { display_id: id } };
  return output;
}

/** Saving sorts the keys. @param {object} data */
function inOrder(data) {
  return JSON.stringify(data, (_, value) => {
    if (value?.constructor !== Object) return value;
    return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
  });
}
