/**
 * The plugin by which agents reach the notebooks that are open in this page.
 * @param {(name: string) => Promise<any>} _shared gives one of JupyterLab's own packages
 */
export async function notebooksPlugin(_shared) {
  return { id: "opencli-nb:notebooks", autoStart: true, activate() {} };
}
