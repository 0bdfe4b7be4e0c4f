import { notebooksPlugin } from "./notebooks.js";
import { panelPlugin } from "./panel.js";

/**
 * The extension's plugins. labextension/static/entry.js hands them to JupyterLab.
 * @param {(name: string) => Promise<any>} shared gives one of JupyterLab's own packages
 */
export default async function plugins(shared) {
  const { PageConfig } = await shared("@jupyterlab/coreutils");
  if (!PageConfig.getOption("opencliPanel")) return []; // this server cannot run chats
  return Promise.all([notebooksPlugin(shared), panelPlugin(shared)]);
}
