/** Says why a notebook here lacks what an agent has just done to it. */
export class HeldBackNotes {
  /** Their ids, by the notebook's path. @type {Map<string, string>} */
  #shown = new Map();
  #notifications;

  /** @param {any} notifications JupyterLab's `Notification` */
  constructor(notifications) {
    this.#notifications = notifications;
  }

  /** @param {string[]} paths all that lack it now */
  show(paths) {
    for (const [path, id] of this.#shown) {
      if (paths.includes(path)) continue;
      this.#notifications.dismiss(id);
      this.#shown.delete(path);
    }
    for (const path of paths.filter((each) => !this.#shown.has(each))) {
      // JupyterLab cuts a message at 140 characters, so the name comes last.
      const name = path.split("/").at(-1);
      const text = `Claude's change is in another tab, which has unsaved work. Save there to see it in ${name}.`;
      this.#shown.set(path, this.#notifications.info(text, { autoClose: false }));
    }
  }
}
