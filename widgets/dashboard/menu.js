import { commandLab, labConfig, runInTerminal } from "./lab.js";
import { confirmIn } from "./parts.js";
import { isOpenChat } from "./store.js";
import { copyText } from "../shared/dom.js";
import { exportMenu } from "../shared/export.js";
import { openMenu } from "../shared/menu.js";

/**
 * @typedef {import("./store.js").Row} Row
 * @typedef {import("./parts.js").Desk} Desk
 */

/**
 * @param {Desk} desk
 * @param {Row} row
 * @param {HTMLElement} anchor
 * @param {{open: () => unknown, rename: () => unknown}} inList
 */
export function openRowMenu(desk, row, anchor, { open, rename }) {
  if (row.duty) return openMenu(anchor, [{ label: "Answer the question", run: open }]);
  const { key, sessionId, chatId, pinned } = row;
  const inLab = labConfig() !== undefined;
  /** @type {import("./parts.js").Desk["ask"]} */
  const askOfRow = (action, data) => desk.ask(action, { ...data, key });
  const exportRow = () => {
    anchor.ariaExpanded = "false"; // this menu has closed, but says so only later
    return exportMenu(anchor, () => askOfRow("export_formats"), (suffix) => askOfRow("export", { suffix }), desk.say);
  };
  /** @type {[unknown, string, () => unknown][]} */
  const items = [
    [true, "Open as chat", open],
    [sessionId && inLab, "Resume in a terminal", () => resumeInTerminal(desk, row, true)],
    [sessionId, "Copy the resume command", () => resumeInTerminal(desk, row, false)],
    [true, inLab ? "Show the folder" : "Copy the folder's path", () => showFolder(desk, row)],
    [sessionId, "Copy the id", () => copyAndSay(desk, sessionId ?? "", "Copied the id.")],
    [true, "Export…", exportRow],
    [true, "Rename", rename],
    [true, pinned ? "Unpin" : "Pin", () => askOfRow("pin", { pinned: !pinned })],
    [true, row.hidden ? "Unhide" : "Hide", () => toggleHidden(desk, row)],
    [isOpenChat(row), "Close chat", () => closeRow(desk, row)],
    [chatId, "Delete chat", () => deleteRow(desk, row)],
  ];
  const offered = items.filter(([applies]) => applies);
  openMenu(
    anchor,
    offered.map(([, label, act]) => ({ label, run: () => desk.attempt((async () => act())()) })),
  );
}

/**
 * @param {Desk} desk
 * @param {Row} row
 */
export async function toggleHidden(desk, { key, hidden }) {
  await desk.ask("hide", { key, hidden: !hidden });
  const undo = () => desk.attempt(desk.ask("hide", { key, hidden: false, undo: true }));
  if (hidden) desk.say("It is listed again.");
  else desk.say("Hidden until it goes on.", false, undo);
}

/**
 * Closing ends a chat's process and keeps the chat.
 * @param {Desk} desk
 * @param {Row} row
 */
export async function closeRow(desk, row) {
  if (await endChat(desk, row, "Close")) desk.say("Closed. It keeps its turns and its mode.");
}

/**
 * @param {Desk} desk
 * @param {Row} row
 */
async function deleteRow(desk, row) {
  if (!(await endChat(desk, row, "Delete"))) return;
  const rest = row.sessionId
    ? " Any transcript that Claude Code has of it is kept, and hidden."
    : "";
  desk.say(`The chat is deleted.${rest}`);
}

/**
 * Asks first if something would be lost. Resolves to whether it was done.
 * @param {Desk} desk
 * @param {Row} row
 * @param {"Close" | "Delete"} verb
 */
async function endChat(desk, { key, title }, verb) {
  const request = { key, delete: verb === "Delete" };
  const doubt = await desk.ask("close", { ...request, sure: false });
  if (!doubt) return true;
  const agreed = await confirmIn(desk.root, { title: `${verb} “${title}”?`, text: doubt, verb });
  if (agreed) await desk.ask("close", { ...request, sure: true });
  return agreed;
}

/**
 * @param {Desk} desk
 * @param {Row} row
 * @param {boolean} run Else the command is only copied.
 */
async function resumeInTerminal(desk, { key }, run) {
  const { command, fork } = await desk.ask("terminal_command", { key });
  const note = fork ? "It is still in use, so the terminal continues a fork of it." : "";
  if (run && (await runInTerminal(desk.root, command).catch(() => false))) return desk.say(note);
  await copyAndSay(desk, command, `Copied the command. Paste it into a terminal. ${note}`);
}

/**
 * @param {Desk} desk
 * @param {Row} row
 */
async function showFolder(desk, { key, project }) {
  const root = labConfig()?.serverRoot;
  if (!root) return copyAndSay(desk, project, `Copied ${project}`);
  const path = await desk.ask("path_in_lab", { key, root });
  if (path) return commandLab(desk.root, "filebrowser:go-to-path", { path });
  await copyAndSay(
    desk,
    project,
    `The file browser cannot reach ${project}, so its path is copied.`,
  );
}

/**
 * @param {Desk} desk
 * @param {string} text
 * @param {string} said
 */
async function copyAndSay(desk, text, said) {
  await copyText(text).then(
    () => desk.say(said),
    () => desk.say(`The browser would not copy this: ${text}`, true),
  );
}
