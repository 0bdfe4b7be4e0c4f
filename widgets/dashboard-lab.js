import { runLabCommand } from "./dom.js";

/**
 * What JupyterLab tells its page; undefined in other front ends.
 * @returns {{baseUrl: string, wsUrl?: string, token?: string, serverRoot?: string, terminalsAvailable?: boolean | string} | undefined}
 */
export function labConfig() {
  const text =
    document.querySelector(".jp-LabShell") &&
    document.getElementById("jupyter-config-data")?.textContent;
  return text ? JSON.parse(text) : undefined;
}

/**
 * Type a command into a new terminal and show it. False where there are no terminals.
 * @param {Element} near
 * @param {string} command
 */
export async function runInTerminal(near, command) {
  const config = labConfig();
  if (!config || String(config.terminalsAvailable).toLowerCase() !== "true") return false;
  const base = new URL(config.baseUrl, location.href);
  const xsrf = /(?:^|; )_xsrf=([^;]*)/.exec(document.cookie)?.[1];
  const response = await fetch(new URL("api/terminals", base), {
    method: "POST",
    headers: {
      ...(xsrf && { "X-XSRFToken": xsrf }),
      ...(config.token && { Authorization: `token ${config.token}` }),
    },
  });
  if (!response.ok) return false;
  const { name } = await response.json();
  const socketBase = config.wsUrl
    ? `${config.wsUrl.replace(/\/$/, "")}/`
    : base.href.replace(/^http/, "ws");
  const socket = new WebSocket(new URL(`terminals/websocket/${name}`, socketBase));
  const typed = await new Promise((resolve) => {
    socket.onerror = () => resolve(false);
    socket.onopen = () => {
      socket.send(JSON.stringify(["stdin", `${command}\r`]));
      resolve(true);
    };
  });
  // The server ends a terminal's output with its last listener, so stay until the panel has joined.
  setTimeout(() => socket.close(), 10_000);
  if (typed) runLabCommand(near, "terminal:open", { name });
  return typed;
}

/** The panel that holds this view, if it is a docked one. @param {Element} root */
export const dockOf = (root) => root.closest(".jp-LinkedOutputView")?.closest(".jp-MainAreaWidget");

/**
 * Open a second view of the cell's output, which stays while other notebooks come forward.
 * @param {Element} root
 */
export function dockBeside(root) {
  // JupyterLab opens it below. The new view, which shares this variable, moves itself.
  dockRequestedAt = Date.now();
  runLabCommand(root, "notebook:create-output-view");
}

let dockRequestedAt = 0;

/** @param {Element} root */
export function settleInDock(root) {
  const id = dockOf(root)?.id;
  if (!id || Date.now() - dockRequestedAt > 30_000) return;
  dockRequestedAt = 0;
  runLabCommand(root, "application:split-tab", { id, direction: "right" });
}
