/** JupyterLab tells only the tab in which a file is renamed, and that then forgets what it loaded. */

/**
 * @param {any} context JupyterLab's `DocumentRegistry.Context`
 * @param {Protocol.FollowRename} rename of a file or a folder
 */
export function followRename(context, { old_path, new_path }) {
  if (!`${context.path}/`.startsWith(`${old_path}/`)) return;
  context._updatePath(new_path + context.path.slice(old_path.length));
}

/**
 * Else a page that is behind would take itself for current, and save over the newer file.
 * @param {any} context
 */
export function keepVersionAtRenames(context) {
  let known = context.contentsModel;
  const isOfItsFile = () => context.contentsModel.path === context.path;
  const note = () => {
    if (isOfItsFile()) known = context.contentsModel;
  };
  const restore = () => {
    const { path } = context;
    context._updateContentsModel({ ...known, path, name: path.split("/").at(-1) });
  };
  context.fileChanged.connect(note);
  context.pathChanged.connect(restore);
  context.saveState.connect((/** @type {unknown} */ _, /** @type {string} */ state) => {
    if (state !== "completed" || isOfItsFile()) return note();
    restore(); // the save was overtaken by a rename, and went to the old name
    context.model.dirty = true;
  });
}
