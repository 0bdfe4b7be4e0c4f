import { copyText } from "../shared/dom.js";
import { exportMenu } from "../shared/export.js";
import { theLab } from "../shared/lab.js";
import { openMenu } from "../shared/menu.js";
import { confirmIn } from "./elements.js";
import { isOpenChat } from "./store.js";

/** @import { Dashboard, Row } from "./types.js" */

/**
 * What can be done with one row, by its menu, its buttons or its keys.
 * @param {Dashboard} dashboard
 * @param {Row} row
 */
export function rowActions(dashboard, row) {
  const { ask, attempt, root, say, send } = dashboard;
  const { key, title, project, duty, session_id, chat_id, pinned, hidden } = row;
  const { fileBrowser, openTab, runInTerminal } = theLab() ?? {};

  /**
   * @param {HTMLElement} anchor
   * @param {() => unknown} rename
   */
  function showMenu(anchor, rename) {
    const open = () => dashboard.openRow(row, true);
    if (duty) return openMenu(anchor, [{ label: "Answer the question", run: open }]);
    /** @type {import("../shared/menu.js").MenuItem[]} */
    const items = [];
    /** @type {(label: string, act: () => unknown) => unknown} */
    const offer = (label, act) => items.push({ label, run: () => attempt(Promise.resolve(act())) });
    offer("Open as chat", open);
    if (openTab) {
      offer("Open as a tab", () => openTab(chat_id ? { chat: chat_id } : { session: session_id }));
    }
    if (session_id && runInTerminal) offer("Resume in a terminal", () => resume({ run: true }));
    if (session_id) offer("Copy the resume command", () => resume({ run: false }));
    offer(fileBrowser ? "Show the folder" : "Copy the folder's path", showFolder);
    if (session_id) offer("Copy the id", () => copy(session_id, "Copied the id."));
    offer("Export…", () => offerExports(anchor));
    offer("Rename", rename);
    offer(pinned ? "Unpin" : "Pin", () => ask({ type: "PinRow", key, pinned: !pinned }));
    offer(hidden ? "Unhide" : "Hide", toggleHidden);
    if (isOpenChat(row)) offer("Close chat", closeChat);
    if (chat_id) offer("Delete chat", deleteChat);
    openMenu(anchor, items);
  }

  async function toggleHidden() {
    const reply = await send({ type: "HideRow", key, hidden: !hidden });
    if (reply === undefined) return; // it failed, and that is shown
    if (hidden) say("It is listed again.");
    else say("Hidden until it goes on.", false, () => send({ type: "UndoHide", key }));
  }

  /** Closing ends a chat's process and keeps the chat. */
  async function closeChat() {
    if (await attempt(endChat("Close"))) say("Closed. It keeps its turns and its mode.");
  }

  async function deleteChat() {
    const kept = " Any transcript that Claude Code has of it is kept, and hidden.";
    const said = `The chat is deleted.${session_id ? kept : ""}`;
    if (await endChat("Delete")) say(said);
  }

  /**
   * Asks first if something would be lost. Resolves to whether it was done.
   * @param {"Close" | "Delete"} verb
   */
  async function endChat(verb) {
    /** @param {boolean} sure */
    const end = (sure) => ask({ type: "CloseRow", key, delete: verb === "Delete", sure });
    const doubt = await end(false);
    if (!doubt) return true;
    const agreed = await confirmIn(root, { title: `${verb} “${title}”?`, text: doubt, verb });
    if (agreed) await end(true);
    return agreed;
  }

  /** @param {HTMLElement} anchor */
  function offerExports(anchor) {
    anchor.ariaExpanded = "false"; // this menu has closed, but says so only later
    return exportMenu(anchor, dashboard, {
      exportAs: (suffix, draft) => ask({ type: "ExportRow", key, suffix, draft }),
      listInputs: () => ask({ type: "ListRowInputs", key }),
    });
  }

  /** @param {{run: boolean}} how Unless it is run, the command is only copied. */
  async function resume({ run }) {
    const { command, fork } = await ask({ type: "GetTerminalLine", key });
    const note = fork ? "It is still in use, so the terminal continues a fork of it." : "";
    const hasRun = run && (await runInTerminal?.(command).then(() => true, console.debug));
    if (hasRun) say(note);
    else await copy(command, `Copied the command. Paste it into a terminal. ${note}`);
  }

  async function showFolder() {
    if (!fileBrowser) return copy(project, `Copied ${project}`);
    const path = await ask({ type: "GetPathInLab", key, server_root: fileBrowser.root });
    if (path) return fileBrowser.show(path);
    await copy(project, `The file browser cannot reach ${project}, so its path is copied.`);
  }

  /** @type {(text: string, said: string) => Promise<void>} */
  const copy = (text, said) =>
    copyText(text).then(
      () => say(said),
      () => say(`The browser would not copy this: ${text}`, true),
    );

  return { showMenu, toggleHidden, closeChat };
}
