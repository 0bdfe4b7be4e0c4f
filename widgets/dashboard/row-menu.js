import { copyText } from "../shared/dom.js";
import { exportMenu } from "../shared/export.js";
import { openMenu } from "../shared/menu.js";
import { confirmIn } from "./elements.js";
import { commandLab, labConfig, runInTerminal } from "./lab.js";
import { isOpenChat } from "./store.js";

/** @import { Dashboard, Row } from "./types.js" */

/** What can be done with one row, by its menu, its buttons or its keys. */
export class RowMenu {
  #dashboard;
  #row;

  /**
   * @param {Dashboard} dashboard
   * @param {Row} row
   */
  constructor(dashboard, row) {
    this.#dashboard = dashboard;
    this.#row = row;
  }

  /**
   * @param {HTMLElement} anchor
   * @param {{open: () => unknown, rename: () => unknown}} inList
   */
  show(anchor, { open, rename }) {
    const { key, duty, session_id, chat_id, pinned, hidden } = this.#row;
    if (duty) return openMenu(anchor, [{ label: "Answer the question", run: open }]);
    const { ask, attempt } = this.#dashboard;
    const inLab = labConfig() !== undefined;
    /** @type {import("../shared/menu.js").MenuItem[]} */
    const items = [];
    /** @type {(label: string, act: () => unknown) => unknown} */
    const offer = (label, act) => items.push({ label, run: () => attempt(Promise.resolve(act())) });
    offer("Open as chat", open);
    if (session_id && inLab) offer("Resume in a terminal", () => this.#resume({ run: true }));
    if (session_id) offer("Copy the resume command", () => this.#resume({ run: false }));
    offer(inLab ? "Show the folder" : "Copy the folder's path", () => this.#showFolder());
    if (session_id) offer("Copy the id", () => this.#copy(session_id, "Copied the id."));
    offer("Export…", () => this.#export(anchor));
    offer("Rename", rename);
    offer(pinned ? "Unpin" : "Pin", () => ask({ type: "PinRow", key, pinned: !pinned }));
    offer(hidden ? "Unhide" : "Hide", () => this.toggleHidden());
    if (isOpenChat(this.#row)) offer("Close chat", () => this.closeChat());
    if (chat_id) offer("Delete chat", () => this.#deleteChat());
    openMenu(anchor, items);
  }

  async toggleHidden() {
    const { ask, attempt, say } = this.#dashboard;
    const { key, hidden } = this.#row;
    await ask({ type: "HideRow", key, hidden: !hidden });
    if (hidden) say("It is listed again.");
    else say("Hidden until it goes on.", false, () => attempt(ask({ type: "UndoHide", key })));
  }

  /** Closing ends a chat's process and keeps the chat. */
  async closeChat() {
    if (await this.#end("Close")) this.#dashboard.say("Closed. It keeps its turns and its mode.");
  }

  async #deleteChat() {
    const kept = " Any transcript that Claude Code has of it is kept, and hidden.";
    const said = `The chat is deleted.${this.#row.session_id ? kept : ""}`;
    if (await this.#end("Delete")) this.#dashboard.say(said);
  }

  /**
   * Asks first if something would be lost. Resolves to whether it was done.
   * @param {"Close" | "Delete"} verb
   */
  async #end(verb) {
    const { ask, root } = this.#dashboard;
    const { key, title } = this.#row;
    /** @param {boolean} sure */
    const end = (sure) => ask({ type: "CloseRow", key, delete: verb === "Delete", sure });
    const doubt = await end(false);
    if (!doubt) return true;
    const agreed = await confirmIn(root, { title: `${verb} “${title}”?`, text: doubt, verb });
    if (agreed) await end(true);
    return agreed;
  }

  /** @param {HTMLElement} anchor */
  #export(anchor) {
    const { ask, say } = this.#dashboard;
    anchor.ariaExpanded = "false"; // this menu has closed, but says so only later
    /** @param {string} suffix */
    const exportAs = (suffix) => ask({ type: "ExportRow", key: this.#row.key, suffix });
    return exportMenu(anchor, () => ask({ type: "ListFormats" }), exportAs, say);
  }

  /** @param {{run: boolean}} how Unless it is run, the command is only copied. */
  async #resume({ run }) {
    const { ask, root, say } = this.#dashboard;
    const { command, fork } = await ask({ type: "GetTerminalLine", key: this.#row.key });
    const note = fork ? "It is still in use, so the terminal continues a fork of it." : "";
    const hasRun = run && (await runInTerminal(root, command).catch(console.debug));
    if (hasRun) say(note);
    else await this.#copy(command, `Copied the command. Paste it into a terminal. ${note}`);
  }

  async #showFolder() {
    const { key, project } = this.#row;
    const server_root = labConfig()?.serverRoot;
    if (!server_root) return this.#copy(project, `Copied ${project}`);
    const path = await this.#dashboard.ask({ type: "GetPathInLab", key, server_root });
    if (path) return commandLab(this.#dashboard.root, "filebrowser:go-to-path", { path });
    await this.#copy(project, `The file browser cannot reach ${project}, so its path is copied.`);
  }

  /** @type {(text: string, said: string) => Promise<void>} */
  #copy = (text, said) =>
    copyText(text).then(
      () => this.#dashboard.say(said),
      () => this.#dashboard.say(`The browser would not copy this: ${text}`, true),
    );
}
