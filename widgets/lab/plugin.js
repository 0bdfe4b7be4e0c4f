import { cellRunsPlugin } from "./cell-runs.js";
import { notebooksPlugin } from "./notebooks.js";

/**
 * The extension's plugins. labextension/static/entry.js hands them to JupyterLab.
 * @param {(name: string) => Promise<any>} shared gives one of JupyterLab's own packages
 */
export default async function plugins(shared) {
  return [await notebooksPlugin(shared), await cellRunsPlugin(shared)];
}
