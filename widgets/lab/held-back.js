/** Says why a notebook here lacks what an agent has just done to it. */
export class HeldBackNotes {
  /** Their ids, by the notebook's path. @type {Map<string, string>} */
  #shown = new Map();
  #notifications;

  /** @param {any} notifications JupyterLab's `Notification` */
  constructor(notifications) {
    this.#notifications = notifications;
  }

  /** @param {string} path */
  show(path) {
    if (this.#notifications.manager.has(this.#shown.get(path))) return;
    // JupyterLab cuts a message at 140 characters, so the name comes last.
    const name = path.split("/").at(-1);
    const text = `Claude's change is in another tab, which has unsaved work. Save there to see it in ${name}.`;
    this.#shown.set(path, this.#notifications.info(text, { autoClose: false }));
  }

  /** @param {string} path */
  dismiss(path) {
    const id = this.#shown.get(path);
    if (id) this.#notifications.dismiss(id); // with no id, all would go
    this.#shown.delete(path);
  }
}
