/**
 * @typedef {"working" | "approval" | "waiting" | "todos" | "resting"} Status
 * @typedef {ReturnType<typeof readRow>} Row
 * @typedef {"status" | "project" | "department" | "group"} Grouping
 * @typedef {{id: string, name: string, rows: Row[], closed?: boolean, empty?: string, place?: Place}} Group
 * @typedef {{folder?: string, department?: string}} Place Where a group's new chats go.
 * @typedef {{id: string, status: string, failed: boolean, started: number, said: string, refused: number, files_changed: number, cost: string}} Run
 * @typedef {{name: string, folder: string, mode: string, instructions: string}} Department
 *
 * @typedef {object} Duty
 * @property {string} name
 * @property {string | null} department
 * @property {string | null} task
 * @property {string} schedule
 * @property {string} schedule_text
 * @property {string} escalate
 * @property {number | null} minutes
 * @property {number | null} budget_usd
 * @property {"scheduled" | "running" | "waiting" | "paused" | "broken"} status
 * @property {string | null} problem
 * @property {string | null} question
 * @property {string | null} answer
 * @property {number | null} next_run
 * @property {Run | null} last_run
 *
 * @typedef {object} Facts
 * @property {boolean} loading
 * @property {string[]} problems
 * @property {Department[]} departments
 * @property {Duty[]} duties
 * @property {{chat: string, key: string | null} | null} [selected]
 * @property {{day: string, tokens: number, text: string}[]} [spending]
 * @property {string[]} [failures]
 * @property {number} [days]
 * @property {number} [height]
 * @property {boolean} [picked]
 * @property {boolean} [background]
 * @property {boolean} [hidden]
 * @property {boolean} [scripted]
 *
 * @typedef {{number: number, rows: any[][], gone: string[], facts: Partial<Facts>}} Update
 */

/** @param {any[]} values In the order of `_row` in views/dashboard/feed.py. */
function readRow(values) {
  return {
    key: /** @type {string} */ (values[0]),
    sessionId: /** @type {string | null} */ (values[1]),
    chatId: /** @type {string | null} */ (values[2]),
    title: /** @type {string} */ (values[3]),
    project: /** @type {string} */ (values[4]),
    status: /** @type {Status} */ (values[5]),
    guessed: /** @type {boolean} */ (values[6]),
    lastActive: /** @type {number} */ (values[7]),
    answer: /** @type {string} */ (values[8]),
    todos: /** @type {number} */ (values[9]),
    pinned: /** @type {boolean} */ (values[10]),
    unseen: /** @type {boolean} */ (values[11]),
    source: /** @type {string} */ (values[12]),
    department: /** @type {string} */ (values[13]),
    group: /** @type {string} */ (values[14]),
    rank: /** @type {number} */ (values[15]),
    duty: /** @type {string} */ (values[16]),
    outcome: /** @type {"" | "done" | "stopped" | "failed"} */ (values[17]),
    error: /** @type {string} */ (values[18]),
    hidden: /** @type {boolean} */ (values[19]),
    sortedAt: /** @type {number} */ (values[7]),
    text: `${values[3]}\n${values[4]}\n${values[8]}`.toLowerCase(),
  };
}

const URGENCY = { approval: 0, waiting: 1, working: 2, todos: 3, resting: 4 };

/** @param {Row} row */
export const needsYou = (row) => row.status === "approval" || row.status === "waiting";

/** A chat that closing would put to rest. @param {Row} row */
export const isOpenChat = (row) =>
  row.chatId !== null && (needsYou(row) || row.status === "working");

/** @param {string} folder */
export const projectName = (folder) => folder.split(/[\\/]/).findLast(Boolean) ?? folder;

/** The page's copy of the list. */
export class ListStore {
  /** @type {Map<string, Row>} */
  rows = new Map();
  /** @type {Facts} */
  facts = { loading: true, problems: [], departments: [], duties: [] };
  /** The number of the last update, or null before the first. @type {number | null} */
  number = null;
  /** @type {Row[] | null} */
  #sorted = null;

  /** @param {Update} update */
  apply({ number, rows, gone, facts }) {
    this.number = number;
    this.facts = { ...this.facts, ...facts };
    for (const key of gone) this.rows.delete(key);
    for (const row of rows.map(readRow)) {
      // Agents at work would otherwise swap places at each step, under the pointer.
      const before = this.rows.get(row.key);
      if (before?.status === "working" && row.status === "working") row.sortedAt = before.sortedAt;
      this.rows.set(row.key, row);
    }
    if (rows.length || gone.length) this.#sorted = null;
  }

  /** @param {Update} everything */
  replace(everything) {
    this.apply({ ...everything, gone: [...this.rows.keys()] });
  }

  /** The most urgent first, then the pinned, then the newest. */
  get sorted() {
    this.#sorted ??= [...this.rows.values()].sort(
      (a, b) =>
        URGENCY[a.status] - URGENCY[b.status] ||
        a.rank - b.rank ||
        Number(b.pinned) - Number(a.pinned) ||
        b.sortedAt - a.sortedAt,
    );
    return this.#sorted;
  }

  /**
   * @param {Grouping} grouping
   * @param {string} query
   * @param {Set<string>} found Rows that the kernel matched, in text that is not here.
   * @returns {Group[]}
   */
  groups(grouping, query, found) {
    const words = query.toLowerCase().split(/\s+/).filter(Boolean);
    const rows = words.length
      ? this.sorted.filter((row) => words.every((w) => row.text.includes(w)) || found.has(row.key))
      : this.sorted;
    const groups = grouping === "status" ? this.#byStatus(rows) : this.#byName(rows, grouping);
    return groups.filter((group) => group.rows.length || (group.empty && !words.length));
  }

  /** @param {Row[]} rows */
  #byStatus(rows) {
    /** @param {Status} status */
    const having = (status) => rows.filter((row) => row.status === status);
    const { picked, loading } = this.facts;
    const empty = picked || (loading && !rows.length) ? undefined : "Nobody is waiting.";
    return [
      { id: "waiting", name: "Waiting for you", rows: rows.filter(needsYou), empty },
      { id: "working", name: "Working", rows: having("working") },
      { id: "todos", name: "Open todos", rows: having("todos") },
      { id: "resting", name: "Resting", rows: having("resting"), closed: !picked },
    ];
  }

  /**
   * Groups come in the order of their first rows, so the one that needs you leads.
   * @param {Row[]} rows
   * @param {"project" | "department" | "group"} field
   */
  #byName(rows, field) {
    /** @type {Map<string, Group>} */
    const groups = new Map();
    /** @param {string} name */
    const named = (name) => {
      const group = groups.get(name) ?? { id: `${field}:${name}`, name, rows: [] };
      groups.set(name, group);
      return group;
    };
    for (const row of rows) named(row[field]).rows.push(row);
    if (field === "department") {
      for (const { name } of this.facts.departments) {
        Object.assign(named(name), { empty: "No conversations yet.", place: { department: name } });
      }
    }
    if (field === "project") nameProjects([...groups.values()].filter((group) => group.name));
    const rest = groups.get("");
    if (rest) {
      const restName = { project: "No project", department: "No department", group: "No topic" };
      // New conversations land here, so it goes last only while none of them is live.
      if (!rest.rows.some((row) => needsYou(row) || row.status === "working")) groups.delete("");
      groups.set("", { ...rest, name: restName[field] });
    }
    return [...groups.values()];
  }
}

/**
 * Name each project by its folder, and by the one above where that alone is ambiguous.
 * @param {Group[]} groups
 */
function nameProjects(groups) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { name } of groups) {
    counts.set(projectName(name), (counts.get(projectName(name)) ?? 0) + 1);
  }
  for (const group of groups) {
    const folder = group.name;
    const unique = counts.get(projectName(folder)) === 1;
    group.place = { folder };
    group.name = unique ? projectName(folder) : folder.split(/[\\/]/).slice(-2).join("/");
  }
}
