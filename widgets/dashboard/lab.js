import { make } from "../shared/dom.js";

/**
 * What JupyterLab tells its page; undefined in other front ends.
 * @returns {{baseUrl: string, wsUrl?: string, token?: string, serverRoot?: string, terminalsAvailable?: boolean | string} | undefined}
 */
export function labConfig() {
  const text = document.getElementById("jupyter-config-data")?.textContent;
  return text && document.querySelector(".jp-LabShell") ? JSON.parse(text) : undefined;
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
  if (typed) commandLab(near, "terminal:open", { name });
  return typed;
}

let dockRequestedAt = 0;

/**
 * Run a JupyterLab command with no extension: it runs those that a clicked element names.
 * @param {Element} near
 * @param {string} command
 * @param {object} [args]
 */
function runLabCommand(near, command, args = {}) {
  const link = make("span", {
    hidden: true,
    "data-commandlinker-command": command,
    "data-commandlinker-args": JSON.stringify(args),
  });
  near.append(link);
  link.click();
  link.remove();
}

/**
 * Run a JupyterLab command from the view in the cell if there is one, so that the notebook's own
 * trust decides whether the user is asked. A docked view belongs to no notebook.
 * @param {Element} root
 * @param {string} command
 * @param {object} [args]
 */
export function commandLab(root, command, args) {
  const dashboard = root.getAttribute("data-dashboard");
  const inCell = document.querySelector(`.jp-Cell .ocd[data-dashboard="${dashboard}"]`);
  runLabCommand(inCell ?? root, command, args);
}

/**
 * Open a second view of the cell's output, which stays while other notebooks come forward.
 * @param {Element} root
 */
export function dockBeside(root) {
  dockRequestedAt = Date.now();
  runLabCommand(root, "notebook:create-output-view");
  // In a notebook that is not trusted, each further command would be one more question.
  setTimeout(() => {
    if (document.querySelector(".jp-Dialog")) dockRequestedAt = 0;
  }, 100);
}

/**
 * JupyterLab opens a new view below the notebook, and can only split a tab off from others. So the
 * view leaves the main area, comes back as a tab beside the notebook's, and is then split off.
 * @param {Element} root
 */
export function settleInDock(root) {
  const id = root.closest(".jp-LinkedOutputView")?.closest(".jp-MainAreaWidget")?.id;
  if (!id || Date.now() - dockRequestedAt > 30_000) return;
  dockRequestedAt = 0;
  commandLab(root, "application:move-widget", { id, area: "down" });
  commandLab(root, "application:move-widget", { id, area: "main" });
  commandLab(root, "application:split-tab", { id, direction: "right" });
}
