import { projectName } from "./words.js";

/** @import { Group, Grouping, Row } from "./types.js" */

const URGENCY = { approval: 0, waiting: 1, working: 2, todos: 3, resting: 4 };
const UNNAMED = { project: "No project", department: "No department", group: "No topic" };

/** @param {Row} row */
export const needsYou = (row) => row.status === "approval" || row.status === "waiting";

/** It waits, and is not just a chat whose answer has been read. @param {Row} row */
export const hasNews = (row) =>
  row.status === "approval" || (needsYou(row) && (!row.chat_id || Boolean(row.unseen)));

/** @param {Row} row */
const isLive = (row) => needsYou(row) || row.status === "working";

/** A chat that closing would put to rest. @param {Row} row */
export const isOpenChat = (row) => Boolean(row.chat_id) && isLive(row);

/** The page's copy of the list. */
export class ListStore {
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {Row[] | null} */
  #sorted = null;
  /** @type {Protocol.DashboardState} */
  state = { loading: true, problems: [], spending: [] };
  /** @type {Protocol.DutiesOverview} */
  overview = { departments: [], duties: [] };
  /** Which rows are counted as waiting. @type {(row: Row) => boolean} */
  waits = needsYou;

  /** @param {Omit<Protocol.DashboardUpdate, "type">} update */
  apply({ rows, gone, state, overview }) {
    this.state = state ?? this.state;
    this.overview = overview ?? this.overview;
    for (const key of gone) this.#rows.delete(key);
    for (const row of rows) {
      const before = this.#rows.get(row.key);
      // Agents at work would otherwise swap places at each step, under the pointer.
      const staysPut = before?.status === "working" && row.status === "working";
      const sortedAt = staysPut ? before.sortedAt : row.last_active;
      const texts = [row.name, row.title, row.project, row.repo, row.last_answer];
      const searchedText = texts.join("\n").toLowerCase();
      this.#rows.set(row.key, { sortedAt, searchedText, ...row });
    }
    if (rows.length || gone.length) this.#sorted = null;
  }

  /** @param {Protocol.DashboardSnapshot} snapshot */
  reset(snapshot) {
    this.apply({ ...snapshot, gone: [...this.#rows.keys()] });
  }

  /** The most urgent first, then the pinned, then the newest. */
  get sorted() {
    this.#sorted ??= [...this.#rows.values()].sort(
      (a, b) =>
        URGENCY[a.status] - URGENCY[b.status] ||
        (a.rank ?? 0) - (b.rank ?? 0) ||
        Number(b.pinned ?? false) - Number(a.pinned ?? false) ||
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
    const rows = this.sorted.filter(
      (row) => words.every((word) => row.searchedText.includes(word)) || found.has(row.key),
    );
    const groups = grouping === "status" ? this.#byStatus(rows) : this.#byName(rows, grouping);
    return groups.filter((group) => group.rows.length || (group.empty && !words.length));
  }

  /** @param {Row[]} rows */
  #byStatus(rows) {
    /** @param {Row["status"]} status */
    const having = (status) => rows.filter((row) => row.status === status);
    const { picked, loading } = this.state;
    const isStillLooking = loading && !rows.length;
    const empty = picked || isStillLooking ? undefined : "Nobody is waiting.";
    return [
      { id: "waiting", name: "Waiting for you", rows: rows.filter(this.waits), empty },
      { id: "working", name: "Working", rows: having("working") },
      { id: "read", name: "Answered", rows: having("waiting").filter((row) => !this.waits(row)) },
      { id: "todos", name: "Open todos", rows: having("todos") },
      { id: "resting", name: "Resting", rows: having("resting"), closed: !picked },
    ];
  }

  /**
   * Groups come in the order of their first rows, so the one that needs you leads.
   * @param {Row[]} rows
   * @param {keyof typeof UNNAMED} field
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
    for (const row of rows) {
      // A repository's worktrees, and attempts' copies of it, are one project.
      const name = field === "project" ? row.repo || row.project : row[field];
      named(name ?? "").rows.push(row);
    }
    if (field === "department") {
      for (const { name } of this.overview.departments) {
        Object.assign(named(name), { empty: "No conversations yet.", place: { department: name } });
      }
    }
    if (field === "project") nameProjects([...groups.values()].filter((group) => group.name));
    const rest = groups.get("");
    if (rest) {
      // New conversations land here, so it goes last only while none of them is live.
      if (!rest.rows.some(isLive)) groups.delete("");
      groups.set("", { ...rest, name: UNNAMED[field] });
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
