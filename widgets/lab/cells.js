/** Cells of an open notebook, as `Cell` in cells/model.py has them. */

const LONGEST_TEXT = 8000; // characters of one output; Python cuts further
const MOST_OUTPUTS = 24;
const PICTURES = ["image/png", "image/jpeg"];
const TEXTS = ["text/plain", "text/markdown", "text/html", "text/latex"];

/**
 * @param {any} cell JupyterLab's `ISharedCell`
 * @param {{outputs?: boolean, pictures?: boolean}} [wanted]
 * @returns {Protocol.Cell}
 */
export function briefCell(cell, { outputs = false, pictures = false } = {}) {
  /** @type {any[]} */
  const all = outputs && cell.cell_type === "code" ? cell.getOutputs() : [];
  return {
    id: cell.getId(),
    type: cell.cell_type,
    source: cell.getSource(),
    count: cell.execution_count ?? null,
    running: cell.executionState === "running",
    outputs: bothEnds(all).map((output) => briefOutput(output, pictures)),
  };
}

/** @param {any[]} outputs */
function bothEnds(outputs) {
  const leftOut = outputs.length - MOST_OUTPUTS;
  if (leftOut <= 0) return outputs;
  const gap = { output_type: "stream", text: `[${leftOut} outputs left out]\n` };
  return outputs.toSpliced(MOST_OUTPUTS / 2, leftOut, gap);
}

/** @type {(output: any, pictures: boolean) => Record<string, unknown>} */
function briefOutput({ output_type, text, ename, evalue, traceback, data = {} }, pictures) {
  if (output_type === "stream") return { output_type, text: cut(text) };
  if (output_type === "error") {
    return { output_type, ename, evalue: cut(evalue), traceback: [cut(traceback?.join("\n"))] };
  }
  /** @type {Record<string, unknown>} */
  const kept = {};
  for (const kind of Object.keys(data)) {
    if (TEXTS.includes(kind)) kept[kind] = cut(data[kind]);
    else kept[kind] = pictures && PICTURES.includes(kind) ? data[kind] : "";
  }
  return { output_type, data: kept };
}

/** @param {string | string[] | undefined} lines */
function cut(lines) {
  const text = Array.isArray(lines) ? lines.join("") : String(lines ?? "");
  if (text.length <= LONGEST_TEXT) return text;
  const half = LONGEST_TEXT / 2;
  return `${text.slice(0, half)}\n[…]\n${text.slice(-half)}`.toWellFormed();
}
