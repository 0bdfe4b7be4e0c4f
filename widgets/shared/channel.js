/**
 * The part of anywidget's model that we use.
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(content: object) => void} send
 * @property {(event: string, listener: (message: any) => void) => void} on
 * @property {(event: string, listener: (message: any) => void) => void} off
 * @property {{kernel?: any, context?: any}} [widget_manager] JupyterLab's connection and document
 */

/** @typedef {(action: string, data?: object) => Promise<any>} Ask */

export const NO_KERNEL = "This view has lost its kernel. Run the cell again.";

const FIRST_INQUIRY_MS = 4000;
const LONGEST_INQUIRY_MS = 60_000;

/**
 * @typedef {object} Waiting a request without its reply
 * @property {{action: string, data: object}} content
 * @property {(value: any) => void} resolve
 * @property {(error: Error) => void} reject
 * @property {number} [timer]
 */

/**
 * One view's line to `MessageWidget` in the kernel. A request or its reply can be lost with the
 * connection, so we ask after those that stay unanswered. The kernel serves each only once.
 */
export class Channel {
  #model;
  #onPush;
  #onReconnect;
  #connection;
  /** @type {Map<string, Waiting>} */
  #waiting = new Map();
  /** @type {string[]} replies that the kernel need keep no longer */
  #received = [];
  // Replies reach every view on every page, so ids must not repeat between them.
  #prefix = Math.random().toString(36).slice(2);
  #count = 0;

  /**
   * @param {Model} model
   * @param {(message: any) => void} onPush
   * @param {() => void} [onReconnect] what was pushed to a connection that had died is lost
   */
  constructor(model, onPush, onReconnect) {
    this.#model = model;
    this.#onPush = onPush;
    this.#onReconnect = onReconnect;
    this.#connection = model.widget_manager?.kernel?.connectionStatusChanged;
    this.#connection?.connect(this.#onConnection);
    model.on("msg:custom", this.#receive);
  }

  /**
   * Resolves to what `handle(action, data)` returns, or rejects with its error's message.
   * @type {Ask}
   */
  request = (action, data = {}) =>
    new Promise((resolve, reject) => {
      const request = `${this.#prefix}-${this.#count++}`;
      this.#waiting.set(request, { content: { action, data }, resolve, reject });
      this.#inquireAfter(request, FIRST_INQUIRY_MS);
      this.#send(request, { action, data, received: this.#received.splice(0) });
    });

  close() {
    this.#model.off("msg:custom", this.#receive);
    this.#connection?.disconnect(this.#onConnection);
    for (const request of this.#waiting.keys()) this.#take(request);
  }

  /**
   * @param {string} request
   * @param {object} content without an `action`, this asks what became of the request
   */
  #send(request, content) {
    try {
      this.#model.send({ request, ...content });
    } catch {
      this.#take(request)?.reject(new Error(NO_KERNEL));
    }
  }

  /**
   * @param {string} request
   * @param {number} delay
   */
  #inquireAfter(request, delay) {
    const waiting = this.#waiting.get(request);
    if (!waiting) return;
    clearTimeout(waiting.timer);
    waiting.timer = setTimeout(() => {
      this.#inquireAfter(request, Math.min(2 * delay, LONGEST_INQUIRY_MS));
      this.#send(request, {});
    }, delay);
  }

  /** @param {string} request */
  #take(request) {
    const waiting = this.#waiting.get(request);
    this.#waiting.delete(request);
    clearTimeout(waiting?.timer);
    return waiting;
  }

  /** @type {(kernel: unknown, status: string) => void} */
  #onConnection = (_, status) => {
    if (status !== "connected") return;
    for (const request of this.#waiting.keys()) {
      this.#inquireAfter(request, FIRST_INQUIRY_MS);
      this.#send(request, {});
    }
    this.#onReconnect?.();
  };

  /** @param {{push?: any, reply: string, unknown?: true, value?: any, error?: string}} message */
  #receive = (message) => {
    if (message.push) return this.#onPush(message.push);
    const waiting = this.#waiting.get(message.reply);
    if (!waiting) return;
    if (message.unknown) return this.#send(message.reply, waiting.content);
    this.#take(message.reply);
    this.#received.push(message.reply);
    if (message.error === undefined) waiting.resolve(message.value);
    else waiting.reject(new Error(message.error));
  };
}
