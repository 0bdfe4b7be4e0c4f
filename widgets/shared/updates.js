/**
 * Keeps a page in step with `Updates` in views/updates.py. Jupyter drops messages when there are
 * too many, so updates are numbered, and a gap is mended with a snapshot.
 * @template {{number: number}} Snapshot
 * @template {{type: string, number: number}} Update
 */
export class Updates {
  #page;
  #number = -1;
  /** @type {(Update | Protocol.LastNumber)[] | null} those that arrive during a snapshot's trip */
  #held = null;
  #snapshotsAsked = 0;

  /**
   * @param {object} page
   * @param {() => Promise<Snapshot>} page.fetch
   * @param {(snapshot: Snapshot) => void} page.reset
   * @param {(update: Update) => void} page.apply
   * @param {(error: Error) => void} page.fail no snapshot came; the next update asks again
   */
  constructor(page) {
    this.#page = page;
  }

  /** @param {Update | Protocol.LastNumber} event */
  receive(event) {
    if (this.#held) return void this.#held.push(event);
    if (event.number <= this.#number) return;
    if (event.type === "LastNumber" || event.number > this.#number + 1) return void this.catchUp();
    this.#number = event.number;
    this.#page.apply(/** @type {Update} */ (event));
  }

  /** Start from a snapshot: at first, after a gap, or when the connection was lost. */
  async catchUp() {
    this.#held ??= [];
    const held = this.#held;
    const asked = ++this.#snapshotsAsked;
    const snapshot = await this.#page.fetch().catch((/** @type {Error} */ error) => error);
    if (asked !== this.#snapshotsAsked) return; // it may be from before the connection was lost
    this.#held = null;
    if (snapshot instanceof Error) return this.#page.fail(snapshot);
    this.#number = snapshot.number;
    this.#page.reset(snapshot);
    for (const event of held) this.receive(event);
  }
}
