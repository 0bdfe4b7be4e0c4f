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
  const note = () => {
    if (context.contentsModel.path === context.path) known = context.contentsModel;
  };
  context.fileChanged.connect(note);
  context.saveState.connect(note);
  context.pathChanged.connect(() => {
    const { last_modified, hash, hash_algorithm } = known;
    context._updateContentsModel({ ...context.contentsModel, last_modified, hash, hash_algorithm });
  });
}
