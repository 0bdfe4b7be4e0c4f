/**
 * The part of anywidget's model that we use.
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(content: object) => void} send
 * @property {(event: string, listener: (message: any) => void) => void} on
 * @property {(event: string, listener: (message: any) => void) => void} off
 * @property {{kernel?: any, context?: any}} [widget_manager] JupyterLab's connection and document
 */

/**
 * Send one of these commands. Resolves to its reply, or rejects with its error's message.
 * @template {{type: keyof Protocol.Replies}} Commands
 * @template [Failed=never] what it resolves to instead, if it never rejects
 * @typedef {<Name extends Commands["type"]>(
 *   command: {type: Name} & Extract<Commands, {type: Name}>
 * ) => Promise<Protocol.Replies[Name] | Failed>} Ask
 */

export const NO_KERNEL = "This view has lost its kernel. Run the cell again.";

const FIRST_INQUIRY_MS = 4000;
const LONGEST_INQUIRY_MS = 60_000;

/**
 * Call `listener` at a shutdown, and on both sides of a restart. Returns the function that ends that.
 * @param {Model} model
 * @param {() => void} listener
 */
export function whenKernelGoes(model, listener) {
  const shutdown = model.widget_manager?.kernel?.disposed;
  model.on("comm_live_update", listener);
  shutdown?.connect(listener);
  return () => {
    model.off("comm_live_update", listener);
    shutdown?.disconnect(listener);
  };
}

/**
 * A busy ipykernel 6 reads nothing else. See `open_the_control_line` in notebook/kernel.py.
 * @param {Model} model
 * @param {Protocol.FromPage} message
 */
function copyToControl(model, message) {
  const kernel = model.widget_manager?.kernel;
  if (!kernel) return;
  const header = {
    msg_type: "comm_msg",
    msg_id: Math.random().toString(36).slice(2),
    session: kernel.clientId,
    username: kernel.username,
    date: new Date().toISOString(),
    version: "5.2",
  };
  const content = { comm_id: model.get("_own_id"), data: { method: "custom", content: message } };
  const copy = { channel: "control", header, parent_header: {}, metadata: {}, content, buffers: [] };
  kernel.sendControlMessage(copy).dispose(); // nothing replies to it
}

/**
 * @typedef {object} Waiting a call without its outcome
 * @property {Protocol.PageCall} call
 * @property {(value: any) => void} resolve
 * @property {(error: Error) => void} reject
 * @property {number} [timer]
 */

/**
 * One view's line to `CallServer` in views/calls.py. A call or its outcome can be lost with the
 * connection, so we ask after those that stay unanswered. The kernel serves each only once.
 * @template {{type: keyof Protocol.Replies}} Commands
 * @template Events
 */
export class Channel {
  #model;
  #onEvent;
  #onReconnect;
  #connection;
  /** @type {Map<string, Waiting>} */
  #waiting = new Map();
  /** @type {string[]} calls whose outcomes the kernel need keep no longer */
  #received = [];
  // Outcomes reach every view on every page, so ids must not repeat between them.
  #prefix = Math.random().toString(36).slice(2);
  #count = 0;

  /**
   * @param {Model} model
   * @param {(event: Events) => void} onEvent
   * @param {() => void} [onReconnect] what was pushed to a connection that had died is lost
   */
  constructor(model, onEvent, onReconnect) {
    this.#model = model;
    this.#onEvent = onEvent;
    this.#onReconnect = onReconnect;
    this.#connection = model.widget_manager?.kernel?.connectionStatusChanged;
    this.#connection?.connect(this.#onConnection);
    model.on("msg:custom", this.#receive);
  }

  /** @type {Ask<Commands>} */
  ask = (command) =>
    new Promise((resolve, reject) => {
      const id = `${this.#prefix}-${this.#count++}`;
      /** @type {Protocol.PageCall} */
      const call = { type: "PageCall", id, command, received: this.#received.splice(0) };
      this.#waiting.set(id, { call, resolve, reject });
      this.#inquireAfter(id, FIRST_INQUIRY_MS);
      this.#send(call);
    });

  close() {
    this.#model.off("msg:custom", this.#receive);
    this.#connection?.disconnect(this.#onConnection);
    for (const id of this.#waiting.keys()) this.#take(id);
  }

  /** @param {Protocol.FromPage} message */
  #send(message) {
    try {
      this.#model.send(message);
      if (this.#model.get("_has_control_line")) copyToControl(this.#model, message);
    } catch {
      this.#take(message.id)?.reject(new Error(NO_KERNEL));
    }
  }

  /**
   * @param {string} id
   * @param {number} delay
   */
  #inquireAfter(id, delay) {
    const waiting = this.#waiting.get(id);
    if (!waiting) return;
    clearTimeout(waiting.timer);
    waiting.timer = setTimeout(() => {
      const longer = Math.max(FIRST_INQUIRY_MS, 2 * delay);
      this.#inquireAfter(id, Math.min(longer, LONGEST_INQUIRY_MS));
      this.#send({ type: "Inquire", id });
    }, delay);
  }

  /** @param {string} id */
  #take(id) {
    const waiting = this.#waiting.get(id);
    this.#waiting.delete(id);
    clearTimeout(waiting?.timer);
    return waiting;
  }

  /** @type {(kernel: unknown, status: string) => void} */
  #onConnection = (_, status) => {
    if (status !== "connected") return;
    for (const id of this.#waiting.keys()) this.#inquireAfter(id, 0);
    this.#onReconnect?.();
  };

  /** @param {Protocol.ToPage} message */
  #receive = (message) => {
    if (message.type === "Push") return this.#onEvent(message.event);
    const waiting = this.#waiting.get(message.id);
    if (!waiting) return;
    if (message.type === "NeverArrived") return this.#send(waiting.call);
    this.#take(message.id);
    this.#received.push(message.id);
    if (message.type === "Returned") waiting.resolve(message.value);
    else waiting.reject(new Error(message.error));
  };
}
