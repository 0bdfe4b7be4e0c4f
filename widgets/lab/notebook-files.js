/** Keeping open documents and their files in step after an agent has changed either. */

const SAVE_MS = 400;

/** @type {WeakMap<object, number>} documents whose only unsaved changes are an agent's */
const saveTimers = new WeakMap();

/**
 * Save afterwards, so that other tabs and commands see it, unless that would save the user's work.
 * @template T
 * @param {any} context JupyterLab's `DocumentRegistry.Context`
 * @param {() => T | Promise<T>} change
 */
export async function savingAfter(context, change) {
  const wasClean = saveTimers.has(context) || !context.model.dirty;
  clearTimeout(saveTimers.get(context));
  const save = async () => {
    const timer = saveTimers.get(context);
    const isOutdated = await isBehind(context); // JupyterLab would then ask the user
    if (!context.isDisposed && context.model.dirty && !isOutdated) await context.save();
    if (timer === saveTimers.get(context)) saveTimers.delete(context);
  };
  try {
    return await change();
  } finally {
    if (wasClean) saveTimers.set(context, setTimeout(() => save().catch(console.debug), SAVE_MS));
  }
}

/** @type {any} JupyterLab's `Contents.IManager` */
let contents;

/** @param {any} manager */
export function useContents(manager) {
  contents = manager;
}

/** @param {any} context */
async function isBehind(context) {
  const onDisk = await contents.get(context.path, { content: false });
  return onDisk.last_modified !== context.contentsModel?.last_modified;
}

/**
 * Unless it has unsaved work.
 * @param {any} widget JupyterLab's `IDocumentWidget`
 */
export async function reloadIfBehind({ context, content }) {
  if (context.model.dirty || !(await isBehind(context)) || context.model.dirty) return;
  const { editor } = content;
  const selection = editor?.getSelection();
  const scrolled = editor?.editor?.scrollDOM.scrollTop;
  await context.revert();
  if (!editor || selection.end.line >= editor.lineCount) return;
  const { start, end } = selection;
  /** @param {{line: number, column: number}} place */
  const isThere = ({ line, column }) => column <= (editor.getLine(line)?.length ?? -1);
  if (isThere(start) && isThere(end)) editor.setSelection(selection);
  editor.editor?.scrollDOM.scrollTo({ top: scrolled });
}
