import { icon, iconButton, make, span } from "../shared/dom.js";
import { answerCard } from "./answer-card.js";
import { drawMark } from "./elements.js";
import { rowActions } from "./row-menu.js";
import { hasNews, isOpenChat } from "./store.js";
import { ageOf, dotted, projectName } from "./words.js";

/**
 * @import { Dashboard, Group, Row } from "./types.js"
 * @typedef {{id: string, group: Group} & (
 *   | {kind: "group", open: boolean} | {kind: "row", row: Row, position: number}
 *   | {kind: "more", all: boolean} | {kind: "empty"})} Line
 */

const LINE_HEIGHT = 28;
const LINES_PER_GROUP = 8;
const SPARE_LINES = 10; // drawn beyond each edge, so that scrolling shows no gap

/** Groups of rows as a tree. Only the lines in sight exist, so its length does not matter. */
export class ConversationList {
  #dashboard;
  #canvas = make("div", { class: "ocd-canvas", role: "presentation" });
  node = make("div", { class: "ocd-list", role: "tree", tabindex: "0" }, this.#canvas);
  /** Stands in for a row while its menu is open, as the row itself may move or go. */
  anchor = make("div", {
    class: "ocd-anchor",
    tabindex: "-1",
    onfocus: () => this.node.focus({ preventScroll: true }),
  });
  /** @type {Group[]} */
  #groups = [];
  /** @type {Line[]} */
  #lines = [];
  /** @type {Map<string, HTMLElement>} */
  #nodes = new Map();
  /** What each node shows, so that scrolling fills only the new ones. @type {WeakMap<HTMLElement, Line>} */
  #filled = new WeakMap();
  /** The groups that the user opened or closed. @type {Map<string, boolean>} */
  #opened = new Map();
  /** @type {Set<string>} */
  #shownInFull = new Set();
  /** @type {Line | undefined} */
  #cursor;
  #selected = "";
  #searching = false;
  #prefix = `ocd-${Math.random().toString(36).slice(2)}-`;
  #nodesMade = 0;
  #resizing = new ResizeObserver(() => this.#draw());

  /** @param {Dashboard} dashboard */
  constructor(dashboard) {
    this.#dashboard = dashboard;
    this.card = answerCard(dashboard);
    this.node.ariaLabel = "Conversations";
    this.node.addEventListener("scroll", () => {
      this.card.point(null);
      this.#draw();
    });
    this.node.addEventListener("keydown", (event) => this.#onKey(event));
    this.node.addEventListener("focus", () => {
      if (this.node.matches(":focus-visible") && !this.#cursor) this.enter();
    });
    this.node.addEventListener("blur", () => this.card.point(null));
    this.node.addEventListener("pointerleave", () => this.card.point(null));
    this.node.addEventListener("contextmenu", (event) => {
      if (event.target !== this.node) return; // the menu key, which has no pointer
      event.preventDefault();
      this.#openMenu(this.#cursor);
    });
    this.#resizing.observe(this.node);
  }

  /**
   * @param {Group[]} groups
   * @param {{selected: string, searching: boolean}} state
   */
  show(groups, { selected, searching }) {
    if (searching !== this.#searching) {
      for (const id of this.#opened.keys()) if (id.startsWith("?")) this.#opened.delete(id);
    }
    this.#groups = groups;
    this.#selected = selected;
    this.#searching = searching;
    this.#layOut();
  }

  /** @param {string} id */
  openGroup(id) {
    this.#opened.set(id, true);
    this.#layOut();
  }

  /** Put the keyboard on the first row, or else the first line. */
  enter() {
    this.#moveTo(this.#lines.findIndex((line) => line.kind === "row"));
    this.node.focus({ preventScroll: true });
  }

  /** @param {Row} row */
  #startRenaming(row) {
    this.#moveTo(this.#lines.findIndex((line) => line.id === row.key));
    const input = make("input", { class: "oc-input", "aria-label": "Title", maxlength: "200" });
    input.value = row.title;
    input.addEventListener("blur", () => {
      const title = input.value;
      if (title !== row.title) this.#dashboard.send({ type: "RenameRow", key: row.key, title });
      queueMicrotask(() => input.remove());
    });
    input.addEventListener("keydown", (event) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      if (event.key === "Escape") input.value = row.title;
      this.node.focus({ preventScroll: true });
    });
    this.card.point(null);
    this.#nodes.get(row.key)?.append(input);
    input.focus({ preventScroll: true });
    input.select();
  }

  dispose() {
    this.#resizing.disconnect();
  }

  /** A search opens every group, and leaves them as they were when it ends. @param {Group} group */
  #openingId = (group) => (this.#searching ? `?${group.id}` : group.id);

  #layOut() {
    const place = this.#cursorIndex();
    /** @type {Line[]} */
    const lines = [];
    for (const group of this.#groups) {
      const open = this.#opened.get(this.#openingId(group)) ?? (this.#searching || !group.closed);
      lines.push({ kind: "group", id: `group/${group.id}`, group, open });
      if (!open) continue;
      const all = this.#shownInFull.has(group.id);
      const rows = all ? group.rows : group.rows.slice(0, LINES_PER_GROUP);
      rows.forEach((row, position) => {
        lines.push({ kind: "row", id: row.key, group, row, position });
      });
      const hasMore = group.rows.length > LINES_PER_GROUP;
      if (hasMore) lines.push({ kind: "more", id: `more/${group.id}`, group, all });
      if (!rows.length) lines.push({ kind: "empty", id: `empty/${group.id}`, group });
    }
    this.#lines = lines;
    const id = this.#cursor?.id;
    if (id) this.#cursor = lines.find((line) => line.id === id) ?? lines[place] ?? lines.at(-1);
    this.#canvas.style.height = `${lines.length * LINE_HEIGHT}px`;
    this.#draw();
  }

  #cursorIndex = () => (this.#cursor ? this.#lines.indexOf(this.#cursor) : -1);

  #draw() {
    const { scrollTop, clientHeight } = this.node;
    const first = Math.max(0, Math.floor(scrollTop / LINE_HEIGHT) - SPARE_LINES);
    const end = Math.ceil((scrollTop + clientHeight) / LINE_HEIGHT) + SPARE_LINES;
    const indexes = this.#lines.slice(first, end).map((_, offset) => first + offset);
    const cursor = this.#cursorIndex(); // always drawn: screen readers and renaming need it
    if (cursor >= end) indexes.push(cursor);
    else if (cursor >= 0 && cursor < first) indexes.unshift(cursor);

    // Nodes are kept and changed in place. Replacing one would lose a click that has begun on it.
    const wanted = new Set(indexes.map((index) => this.#lines[index].id));
    for (const [id, node] of this.#nodes) {
      if (wanted.has(id)) continue;
      this.#nodes.delete(id);
      node.remove();
    }
    let next = this.#canvas.firstElementChild;
    for (const index of indexes) {
      const line = this.#lines[index];
      const node = this.#nodes.get(line.id) ?? this.#makeLine(line);
      node.classList.toggle("ocd-cursor", line === this.#cursor);
      if (this.#filled.get(node) !== line) {
        this.#filled.set(node, line);
        node.style.top = `${index * LINE_HEIGHT}px`;
        fillLine(node, line, this.#selected);
      }
      if (node === next) next = next.nextElementSibling;
      else if (!node.contains(document.activeElement)) this.#canvas.insertBefore(node, next);
    }
    const cursorNode = this.#cursor && this.#nodes.get(this.#cursor.id);
    this.node.setAttribute("aria-activedescendant", cursorNode?.id ?? "");
  }

  /** @param {Line} line */
  #makeLine({ id, kind }) {
    const node = make("div", {
      id: this.#prefix + this.#nodesMade++,
      class: `ocd-line ocd-${kind}`,
      role: "treeitem",
      "aria-level": kind === "group" ? "1" : "2",
      onclick: this.#onLine(id, (line) => this.#activate(line, false)),
      oncontextmenu: this.#onLine(id, (line) => this.#openMenu(line)),
      onpointerenter: () => {
        if (!node.querySelector("button")) node.append(...this.#buttonsOf(id, kind));
        this.#point(this.#lines.find((line) => line.id === id));
      },
    });
    if (kind === "row") node.append(make("i"));
    if (kind === "group") node.append(icon("down"));
    node.append(span("ocd-title"), span("ocd-aside"));
    this.#nodes.set(id, node);
    return node;
  }

  /**
   * Made only once a line is pointed at, as most lines just scroll by.
   * @param {string} id
   * @param {Line["kind"]} kind
   */
  #buttonsOf(id, kind) {
    /** @type {(name: "close" | "more" | "plus", label: string, act: (line: Line) => unknown) => HTMLElement} */
    const button = (name, label, act) => {
      const node = iconButton(name, label, this.#onLine(id, act));
      node.classList.add(`ocd-${name}-button`);
      node.tabIndex = -1; // the list is one stop, and has keys for these
      return node;
    };
    /** @param {Line} line */
    const newChat = ({ group: { place } }) =>
      place && this.#dashboard.openChat({ type: "NewChat", ...place });
    if (kind === "group") return [button("plus", "New chat here", newChat)];
    if (kind !== "row") return [];
    return [
      button("close", "Close chat", (line) => this.#actionsOf(line)?.closeChat()),
      button("more", "Actions", (line) => this.#openMenu(line)),
    ];
  }

  /**
   * A listener that puts the cursor on a line and acts on it as it is by then.
   * @param {string} id
   * @param {(line: Line) => unknown} act
   */
  #onLine(id, act) {
    return (/** @type {MouseEvent} */ event) => {
      const line = this.#lines.find((each) => each.id === id);
      if (!line || event.target instanceof HTMLInputElement) return;
      event.stopPropagation();
      event.preventDefault();
      this.#cursor = line;
      this.node.focus({ preventScroll: true });
      this.card.point(null);
      this.#draw();
      act(line);
    };
  }

  /** @param {Line | undefined} line */
  #actionsOf = (line) => (line?.kind === "row" ? rowActions(this.#dashboard, line.row) : undefined);

  /** @param {Line | undefined} line */
  #point(line) {
    this.card.point(line?.kind === "row" ? line.row : null, this.#nodes.get(line?.id ?? ""));
  }

  /** @param {Line | undefined} line */
  #openMenu(line) {
    if (line?.kind !== "row") return;
    this.card.point(null);
    this.#moveTo(this.#lines.indexOf(line));
    const top = this.node.offsetTop + this.#cursorIndex() * LINE_HEIGHT - this.node.scrollTop;
    this.anchor.style.top = `${top}px`;
    this.#actionsOf(line)?.showMenu(this.anchor, () => this.#startRenaming(line.row));
  }

  /**
   * @param {Line} line
   * @param {boolean} byKeyboard
   */
  #activate(line, byKeyboard) {
    if (line.kind === "row") return this.#dashboard.openRow(line.row, byKeyboard);
    const index = this.#cursorIndex();
    if (line.kind === "group") this.#opened.set(this.#openingId(line.group), !line.open);
    const showAll = line.kind === "more" && !line.all;
    if (showAll) this.#shownInFull.add(line.group.id);
    else this.#shownInFull.delete(line.group.id);
    this.#layOut();
    this.#moveTo(showAll ? index : this.#cursorIndex());
  }

  /** @param {number} index */
  #moveTo(index) {
    const place = Math.max(0, Math.min(index, this.#lines.length - 1));
    this.#cursor = this.#lines[place];
    const top = place * LINE_HEIGHT;
    const { scrollTop, clientHeight } = this.node;
    this.node.scrollTop = Math.min(top, Math.max(scrollTop, top + LINE_HEIGHT - clientHeight));
    this.#draw();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.target !== this.node || event.ctrlKey || event.metaKey || event.altKey) return;
    const line = this.#cursor;
    const index = this.#cursorIndex();
    const row = line?.kind === "row" ? line.row : undefined;
    const page = Math.floor(this.node.clientHeight / LINE_HEIGHT) - 1;
    const heading = () => this.#lines.findIndex((each) => each.group === line?.group);
    /** @param {number} place */
    const go = (place) => () => {
      this.#moveTo(place);
      requestAnimationFrame(() => this.#point(this.#cursor)); // after the scroll, which ends pointing
    };
    const activate = () => line && this.#activate(line, true);
    /** @type {Record<string, () => unknown>} */
    const keys = {
      ArrowDown: go(index + 1),
      ArrowUp: go(index - 1),
      PageDown: go(index + page),
      PageUp: go(index - page),
      Home: go(0),
      End: go(this.#lines.length),
      ArrowRight: line?.kind === "group" && !line.open ? activate : go(index + Number(!row)),
      ArrowLeft: line?.kind === "group" && line.open ? activate : () => go(heading())(),
      Enter: activate,
      " ": () => line && this.#activate(line, false),
      F2: () => row && !row.duty && this.#startRenaming(row),
      F10: () => event.shiftKey && this.#openMenu(line),
      m: () => this.#openMenu(line),
      h: () => row && !row.duty && this.#actionsOf(line)?.toggleHidden(),
      Delete: () => row?.chat_id && this.#actionsOf(line)?.closeChat(),
      Escape: () => this.card.point(null),
    };
    if (!Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  }
}

/** @type {(node: HTMLElement, line: Line, selected: string) => void} */
function fillLine(node, line, selected) {
  const { name, rows, place, empty = "" } = line.group;
  if (line.kind === "row") {
    node.ariaPosInSet = String(line.position + 1);
    node.ariaSetSize = String(rows.length);
    fillRow(node, line.row, line.row.key === selected);
  } else if (line.kind === "group") {
    node.ariaExpanded = String(line.open);
    node.title = place?.folder ?? "";
    node.classList.toggle("ocd-has-place", place !== undefined);
    writeLine(node, name, rows.length ? rows.length.toLocaleString() : "");
  } else if (line.kind === "empty") writeLine(node, empty, "");
  else if (line.all) writeLine(node, "Show fewer", "");
  else writeLine(node, "Show more", (rows.length - LINES_PER_GROUP).toLocaleString());
}

/** @type {(node: HTMLElement, row: Row, isSelected: boolean) => void} */
function fillRow(node, row, isSelected) {
  const { pinned = false, hidden = false, unseen = false } = row;
  const [mark, title, afterTitle] = node.children;
  drawMark(row, mark);
  const hasPin = node.classList.contains("ocd-pinned");
  if (pinned && !hasPin) title.after(icon("pin"));
  if (hasPin && !pinned) afterTitle.remove();
  node.ariaSelected = String(isSelected);
  node.classList.toggle("ocd-pinned", pinned);
  node.classList.toggle("ocd-hidden", hidden);
  node.classList.toggle("ocd-unseen", unseen);
  node.classList.toggle("ocd-read", !hasNews(row));
  node.classList.toggle("ocd-closable", isOpenChat(row) || (isSelected && Boolean(row.chat_id)));
  node.classList.toggle("ocd-owned", Boolean(row.owner));
  const facts = dotted(hidden && "Hidden", ageOf(row.last_active), projectName(row.project));
  writeLine(node, row.title, row.owner || facts);
}

/** @type {(node: HTMLElement, title: string, aside: string) => void} */
function writeLine(node, title, aside) {
  const [titlePart, asidePart] = node.querySelectorAll(".ocd-title, .ocd-aside");
  if (titlePart.textContent !== title) titlePart.textContent = title;
  if (asidePart.textContent !== aside) asidePart.textContent = aside;
}
