/** Connections to our part of Jupyter's server. */

const FIRST_RETRY_MS = 500;
const LONGEST_RETRY_MS = 4000;
const NOT_SENT = "There is no connection to Jupyter's server, so that was not sent.";
const NOT_KNOWN = "The connection to Jupyter's server was lost. Look before you try again.";

/**
 * @param {any} settings JupyterLab's `ServerConnection.ISettings`
 * @param {string} route
 */
export function socketTo({ wsUrl, appendToken, token }, route) {
  const query = appendToken && token ? `?token=${encodeURIComponent(token)}` : "";
  return new WebSocket(`${wsUrl.replace(/\/$/, "")}/opencli-nb/${route}${query}`);
}

/**
 * To a view it is a widget's model. `PanelSocket` in lab/panel.py is the other end. Each connection
 * gets a new view there, so no call is carried over to the next.
 */
export class ServerLine {
  /** @type {Record<string, Set<(message: any) => void>>} */
  #listeners = { "msg:custom": new Set(), lost: new Set(), regained: new Set() };
  /** @type {Set<string>} */
  #unanswered = new Set();
  /** @type {Protocol.FromPage[]} until the first connection is made, or fails */
  #early = [];
  #failures = 0;
  #timer = 0;
  #settings;
  #opening;
  /** @type {WebSocket} */
  #socket;

  /**
   * @param {any} settings JupyterLab's `ServerConnection.ISettings`
   * @param {() => Protocol.OpenPanel} opening
   */
  constructor(settings, opening) {
    this.#settings = settings;
    this.#opening = opening;
    this.#socket = this.#connect();
  }

  get = () => undefined; // it has no traits

  /** @type {(event: string, listener: (message: any) => void) => void} */
  on = (event, listener) => void this.#listeners[event].add(listener);

  /** @type {(event: string, listener: (message: any) => void) => void} */
  off = (event, listener) => void this.#listeners[event].delete(listener);

  /** @param {any} message one of `Protocol.FromPage` */
  send(message) {
    if (message.type === "PageCall") this.#unanswered.add(message.id);
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
    else if (this.#failures) this.#refuseAll(NOT_SENT);
    else this.#early.push(message);
  }

  close() {
    clearTimeout(this.#timer);
    this.#socket.onclose = null;
    this.#socket.close();
  }

  #connect() {
    const socket = socketTo(this.#settings, "panel");
    socket.onopen = () => {
      socket.send(JSON.stringify(this.#opening()));
      for (const message of this.#early.splice(0)) this.send(message);
      if (this.#failures) this.#tell("regained");
      this.#failures = 0;
    };
    socket.onmessage = ({ data }) => {
      for (const message of JSON.parse(data)) this.#pass(message);
    };
    socket.onclose = () => {
      const wait = Math.min(FIRST_RETRY_MS * 2 ** this.#failures++, LONGEST_RETRY_MS);
      this.#timer = setTimeout(() => (this.#socket = this.#connect()), wait);
      this.#early = [];
      this.#refuseAll(NOT_KNOWN);
      this.#tell("lost");
    };
    return socket;
  }

  /** @param {string} error */
  #refuseAll(error) {
    for (const id of [...this.#unanswered]) this.#pass({ type: "Raised", id, error });
  }

  /** @param {Protocol.ToPage} message */
  #pass(message) {
    if (message.type !== "Push") this.#unanswered.delete(message.id);
    this.#tell("msg:custom", message);
  }

  /** @type {(event: string, message?: unknown) => void} */
  #tell(event, message) {
    for (const listener of this.#listeners[event]) listener(message);
  }
}
