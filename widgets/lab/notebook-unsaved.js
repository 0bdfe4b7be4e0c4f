/**
 * Tells the server what an agent has done in a notebook since its last save, so that the server can
 * save that if the page goes. `Unsaved` in cells/unsaved.py is the other end.
 */

/**
 * @typedef {object} Noted
 * @property {number} change the number of its latest
 * @property {boolean} wasRun at that
 * @property {Protocol.UnsavedCell} left as the agent left it
 * @property {Protocol.UnsavedCell | null} told the same after the user's undoing; null if that leaves nothing
 */

export class UnsavedCells {
  /** Whether they are saved only with the user's own work. */
  waitForUser = false;
  /** By id. @type {Map<string, Noted>} */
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
  #looksSoon = false;
  /** The page's cells, as the server last heard of them. @type {string[]} */
  #order = [];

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
    context.model.contentChanged.connect(() => {
      if (!this.#cells.size || this.#looksSoon) return;
      this.#looksSoon = true;
      queueMicrotask(() => this.#followUndoing()); // by when an agent's own change has been noted
    });
  }

  /** @param {Protocol.Plan} plan which has just been applied */
  notePlan({ expected, removed = [], rewritten = {}, placed = [] }) {
    const placedIds = placed.map(({ id }) => id);
    const ids = new Set([...removed, ...Object.keys(rewritten), ...placedIds]);
    if (ids.size) this.#report([...ids].map((id) => this.#note(id, expected[id], { isPlaced: placedIds.includes(id) })));
  }

  /** @param {string} id of a cell that has just been run */
  noteRun(id) {
    const cell = this.#context.isDisposed ? undefined : this.#find(id);
    if (cell) this.#report([this.#note(id, cell.getSource(), { wasRun: true })]);
  }

  /** To a new connection. */
  tellAll() {
    if (this.#cells.size) this.#report(this.#told());
  }

  /** Have the server put them into a newer file, unless loading that would drop the user's outputs. */
  handOver() {
    /** @param {any} cell */
    const isUsersRun = (cell) => {
      const agents = this.#cells.get(cell.getId())?.told?.cell;
      const count = agents ? agents.execution_count : this.#inFile.get(cell.getId());
      return cell.execution_count !== count;
    };
    if (!this.#cells.size || this.#shown().some(isUsersRun)) return;
    this.#handedOver = this.#changes;
    this.#report([], true);
  }

  get isEmpty() {
    return !this.#cells.size;
  }

  get areAllHandedOver() {
    return this.#handedOver === this.#changes;
  }

  /**
   * @param {string} id
   * @param {string | null} sourceBefore
   * @param {{isPlaced?: boolean, wasRun?: boolean}} how
   */
  #note(id, sourceBefore, { isPlaced = false, wasRun = false }) {
    const noted = this.#cells.get(id);
    const earlier = noted?.told;
    const cell = this.#find(id);
    const source = cell?.getSource() ?? null;
    let replaced = [...(earlier?.replaced ?? [])];
    if (sourceBefore !== source) replaced.push(sourceBefore);
    // Back where it began, as after Revert, the source is the user's again, and may be unsaved.
    const mayBeInFile = (this.#inSave ?? this.#handedOver) !== undefined;
    if (source === replaced[0] && !mayBeInFile) replaced = [];
    const is_placed = isPlaced || Boolean(earlier?.is_placed);
    const told = { id, cell: cell?.toJSON() ?? null, replaced, is_placed };
    this.#cells.set(id, { change: ++this.#changes, wasRun, left: told, told });
    return told;
  }

  /** What the user takes back is not to be saved, unless they redo it. */
  #followUndoing() {
    this.#looksSoon = false;
    if (this.#context.isDisposed) return;
    const shown = new Map(this.#shown().map((cell) => [cell.getId(), cell]));
    const changed = [...this.#cells].filter(([id, noted]) => {
      const before = noted.told;
      noted.told = afterUndoing(noted, shown.get(id));
      return noted.told !== before;
    });
    const hasMoved = this.#order.join() !== [...shown.keys()].join();
    if (changed.length || hasMoved) this.#report(changed.flatMap(([, { told }]) => told ?? []));
  }

  #told() {
    return [...this.#cells.values()].flatMap(({ told }) => told ?? []);
  }

  #forgetSaved() {
    this.#inFile = new Map(this.#shown().map((cell) => [cell.getId(), cell.execution_count]));
    if (!this.#cells.size) return;
    for (const [id, { change }] of this.#cells) {
      if (change <= (this.#inSave ?? this.#changes)) this.#cells.delete(id);
    }
    if (!this.#cells.size) this.#handedOver = undefined;
    this.#report([]);
  }

  /** @param {Protocol.UnsavedCell[]} news */
  #report(news, save_now = false) {
    this.#order = this.#shown().map((cell) => cell.getId());
    this.#send({
      type: "UnsavedCells",
      path: this.#context.path,
      ids: this.#told().map(({ id }) => id),
      news,
      order: this.#order,
      file_ids: [...this.#inFile.keys()],
      file_modified: this.#context.contentsModel.last_modified,
      save_now,
      is_held_back: this.waitForUser && [...this.#cells.values()].some(differsFromFile),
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

/** @param {Noted} noted */
function differsFromFile({ told, wasRun }) {
  return Boolean(told && (wasRun || told.replaced.length || (told.is_placed && told.cell)));
}

/**
 * @param {Noted} noted
 * @param {any} cell JupyterLab's `ISharedCell`, unless it has gone
 */
function afterUndoing({ left, told }, cell) {
  const source = cell?.getSource() ?? null;
  if (source === (left.cell?.source ?? null)) return left;
  if (source === left.replaced[0]) return null;
  const isEarlierVersion = left.replaced.includes(source) && source !== (told?.cell?.source ?? null);
  return isEarlierVersion ? { ...left, cell: cell?.toJSON() ?? null } : told;
}
