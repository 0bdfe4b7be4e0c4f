/** Putting a kernel's outputs into a cell's model, which is there also when it is off screen. */

/** @typedef {any} Cell JupyterLab's `ICodeCellModel` */

const HARMLESS = ["text/plain", "image/png", "image/jpeg", "image/gif", "image/webp"];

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
 * Trust the cell, as running it does, so that a widget can show. What came from the file gives way
 * to the kernel's own copy. Where it has none, only text and pictures stay, which can do nothing.
 * @param {Cell} cell
 * @param {Protocol.CellOutput[]} fromKernel
 */
export function startTrusted(cell, fromKernel) {
  const fromFile = outputsOf(cell).map((output) => output.toJSON());
  cell.outputs.clear();
  cell.trusted = true;
  for (const output of fromFile) {
    const own = output.data && fromKernel.find(({ content }) => isSameDisplay(output, content));
    if (own) addOutput(cell, own.kind, own.content);
    else cell.outputs.add(output.data ? harmless(output) : output);
  }
}

/** @type {(output: any, content: any) => boolean} */
function isSameDisplay(output, content) {
  const id = savedId(output);
  return id ? id === displayId(content) : inOrder(output.data) === inOrder(content.data);
}

/** @param {any} output */
function harmless(output) {
  const data = Object.entries(output.data).filter(([type]) => HARMLESS.includes(type));
  return { ...output, data: Object.fromEntries(data) };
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
