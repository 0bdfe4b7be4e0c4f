import { cellRunsPlugin } from "./cell-runs.js";
import { notebooksPlugin } from "./notebooks.js";
import { panelPlugin } from "./panel.js";

/**
 * The extension's plugins. labextension/static/entry.js hands them to JupyterLab.
 * @param {(name: string) => Promise<any>} shared gives one of JupyterLab's own packages
 */
export default async function plugins(shared) {
  const { PageConfig } = await shared("@jupyterlab/coreutils");
  const canRunChats = PageConfig.getOption("opencliPanel");
  const makers = canRunChats ? [cellRunsPlugin, notebooksPlugin, panelPlugin] : [cellRunsPlugin];
  return Promise.all(makers.map((make) => make(shared)));
}
