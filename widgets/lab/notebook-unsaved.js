/**
 * Tells the server what an agent has done in a notebook since its last save, so that the server can
 * save that if the page goes. `Unsaved` in cells/unsaved.py is the other end.
 */

export class UnsavedCells {
  /** By id. `change` is the number of its latest. @type {Map<string, {change: number, told: Protocol.UnsavedCell}>} */
  #cells = new Map();
  #changes = 0;
  /** How many there had been when the save that is under way began. @type {number | undefined} */
  #inSave;
  /** And when the server was asked to save them. @type {number | undefined} */
  #handedOver;
  /** The file's cells, by id, with their execution counts. @type {Map<string, unknown>} */
  #inFile = new Map();
  #context;
  #send;

  /**
   * @param {any} context JupyterLab's `DocumentRegistry.Context`, which has only just loaded
   * @param {(message: Protocol.UnsavedCells) => void} send
   */
  constructor(context, send) {
    this.#context = context;
    this.#send = send;
    this.#forgetSaved();
    context.saveState.connect((/** @type {unknown} */ _, /** @type {string} */ state) => {
      if (state === "completed") this.#forgetSaved();
      this.#inSave = state === "started" ? this.#changes : undefined;
    });
    // Also when the user has it loaded from the disk again.
    context.model.stateChanged.connect((/** @type {unknown} */ _, /** @type {any} */ change) => {
      if (change.name === "dirty" && !change.newValue) this.#forgetSaved();
    });
  }

  /** @param {Protocol.Plan} plan which has just been applied */
  notePlan({ expected, removed = [], rewritten = {}, placed = [] }) {
    const placedIds = placed.map(({ id }) => id);
    const ids = new Set([...removed, ...Object.keys(rewritten), ...placedIds]);
    if (ids.size) this.#report([...ids].map((id) => this.#note(id, expected[id], placedIds.includes(id))));
  }

  /** @param {string} id of a cell that has just been run */
  noteRun(id) {
    const cell = this.#context.isDisposed ? undefined : this.#find(id);
    if (cell) this.#report([this.#note(id, cell.getSource(), false)]);
  }

  /** To a new connection. */
  tellAll() {
    if (this.#cells.size) this.#report([...this.#cells.values()].map(({ told }) => told));
  }

  /** Have the server put them into a newer file, unless loading that would drop the user's outputs. */
  handOver() {
    /** @param {any} cell */
    const isUsersRun = (cell) =>
      !this.#cells.has(cell.getId()) && cell.execution_count !== this.#inFile.get(cell.getId());
    if (!this.#cells.size || this.#shown().some(isUsersRun)) return;
    this.#handedOver = this.#changes;
    this.#report([], true);
  }

  get areAllHandedOver() {
    return this.#handedOver === this.#changes;
  }

  /**
   * @param {string} id
   * @param {string | null} sourceBefore
   * @param {boolean} isPlaced
   */
  #note(id, sourceBefore, isPlaced) {
    const earlier = this.#cells.get(id)?.told;
    const cell = this.#find(id);
    const replaced = [...(earlier?.replaced ?? [])];
    if (sourceBefore !== (cell?.getSource() ?? null)) replaced.push(sourceBefore);
    const is_placed = isPlaced || Boolean(earlier?.is_placed);
    const told = { id, cell: cell?.toJSON() ?? null, replaced, is_placed };
    this.#cells.set(id, { change: ++this.#changes, told });
    return told;
  }

  #forgetSaved() {
    this.#inFile = new Map(this.#shown().map((cell) => [cell.getId(), cell.execution_count]));
    if (!this.#cells.size) return;
    for (const [id, { change }] of this.#cells) {
      if (change <= (this.#inSave ?? this.#changes)) this.#cells.delete(id);
    }
    this.#report([]);
  }

  /** @param {Protocol.UnsavedCell[]} news */
  #report(news, save_now = false) {
    this.#send({
      type: "UnsavedCells",
      path: this.#context.path,
      ids: [...this.#cells.keys()],
      news,
      order: this.#shown().map((cell) => cell.getId()),
      file_ids: [...this.#inFile.keys()],
      file_modified: this.#context.contentsModel.last_modified,
      save_now,
    });
  }

  /** @returns {any[]} */
  #shown() {
    return this.#context.model.sharedModel.cells;
  }

  /** @param {string} id */
  #find(id) {
    return this.#shown().find((cell) => cell.getId() === id);
  }
}
