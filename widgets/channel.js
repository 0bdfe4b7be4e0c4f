/**
 * The part of anywidget's model that we use.
 * @typedef {object} Model
 * @property {(name: string) => any} get
 * @property {(content: object) => void} send
 * @property {(event: string, listener: (message: any) => void) => void} on
 * @property {(event: string, listener: (message: any) => void) => void} off
 * @property {{kernel?: any}} [widget_manager] its `kernel` is JupyterLab's connection
 */

/** @typedef {(action: string, data?: object) => Promise<any>} Ask */

export const NO_KERNEL = "This view has lost its kernel. Run the cell again.";

/** One view's line to `MessageWidget` in the kernel. */
export class Channel {
  #model;
  #onPush;
  #onReconnect;
  #connection;
  /** @type {Map<string, {resolve: (value: any) => void, reject: (error: Error) => void}>} */
  #waiting = new Map();
  // Replies reach every view on every page, so ids must not repeat between them.
  #prefix = Math.random().toString(36).slice(2);
  #count = 0;

  /**
   * @param {Model} model
   * @param {(message: any) => void} onPush
   * @param {() => void} [onReconnect] what was sent to a connection that had died is lost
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
      this.#waiting.set(request, { resolve, reject });
      try {
        this.#model.send({ request, action, data });
      } catch {
        this.#waiting.delete(request);
        reject(new Error(NO_KERNEL));
      }
    });

  close() {
    this.#model.off("msg:custom", this.#receive);
    this.#connection?.disconnect(this.#onConnection);
  }

  /** @type {(kernel: unknown, status: string) => void} */
  #onConnection = (_, status) => {
    if (status === "connected") this.#onReconnect?.();
  };

  /** @param {{push?: any, reply: string, value?: any, error?: string}} message */
  #receive = (message) => {
    if (message.push) return this.#onPush(message.push);
    const waiting = this.#waiting.get(message.reply);
    this.#waiting.delete(message.reply);
    if (message.error === undefined) waiting?.resolve(message.value);
    else waiting?.reject(new Error(message.error));
  };
}
