/** The sidebar and the tabs, as JupyterLab knows them. What they show is in page.js. */

/**
 * @import { PanelPage, Summary } from "./page.js"
 * @import { Opened } from "../shared/lab.js"
 */

export const NAME = "Claude";
const KEPT_UNDER = `opencli-nb:panel:${new URL(".", import.meta.url).pathname}`;
const STYLES = ["conversation", "controls", "chat", "dashboard", "attempts"];
const CLOSED_WAITS_MS = 1500; // so that the launcher and the notebooks that were open come first

/** @param {string} name of a file in styles/ */
export function addStyle(name) {
  const href = new URL(`../styles/${name}.css`, import.meta.url).href;
  const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
  document.head.append(link);
  return new Promise((resolve) => (link.onload = link.onerror = resolve));
}

/**
 * Jupyter's notifications appear at the bottom right, where they would cover the message box.
 * @param {HTMLElement} sidebar
 */
function keepNotificationsOff(sidebar) {
  // A rule of its own, as a variable on the page would have every cell styled again at each drag.
  const style = document.head.appendChild(document.createElement("style"));
  const place = () => {
    const { left, right, width } = sidebar.getBoundingClientRect();
    const margin = width && innerWidth - right < left ? innerWidth - left : 0;
    style.textContent = `.Toastify__toast-container--bottom-right { margin-right: ${margin}px; }`;
  };
  new ResizeObserver(place).observe(sidebar);
}

/**
 * What is typed before there is a field to take it goes into the first that gets the focus.
 * @param {HTMLElement} frame
 */
function keepEarlyTyping(frame) {
  const ready = new AbortController();
  const options = { capture: true, signal: ready.signal };
  let typed = "";
  /** @param {KeyboardEvent} event */
  const onKey = ({ key, ctrlKey, metaKey, altKey }) => {
    if (key === "Backspace") typed = typed.slice(0, -1);
    else if (key.length === 1 && ctrlKey === altKey && !metaKey) typed += key; // AltGr sets both
  };
  /** @param {FocusEvent} event */
  const onFocus = ({ target }) => {
    if (!(target instanceof HTMLElement) || target.tabIndex < 0) return;
    ready.abort();
    if (typed && target.matches("textarea")) document.execCommand("insertText", false, typed);
  };
  frame.addEventListener("keydown", onKey, options);
  frame.addEventListener("focusin", onFocus, options);
}

export class Frames {
  /** Of this browser tab, through reloads. @type {{id: string, opened: Opened, isOpen?: boolean}} */
  #kept = JSON.parse(sessionStorage.getItem(KEPT_UNDER) ?? "null");
  isFirstLoad = !this.#kept;
  /** @type {Promise<typeof PanelPage> | undefined} */
  #loading;
  #app;
  #front;
  #Widget;
  #icon;

  /**
   * @param {any} app
   * @param {import("./front.js").FrontDocument} front
   * @param {{Widget: any, icon: any}} parts Lumino's class, and our `LabIcon`
   */
  constructor(app, front, { Widget, icon }) {
    this.#app = app;
    this.#front = front;
    this.#Widget = Widget;
    this.#icon = icon;
    this.#kept ??= { id: Math.random().toString(36).slice(2), opened: {} };
    this.#keep({});
    let onShown = () => {};
    const due = new Promise((resolve) => {
      onShown = () => resolve(undefined);
      app.restored.then(() => setTimeout(resolve, CLOSED_WAITS_MS));
    });
    /** @type {any} a Lumino `Widget`, with a promise of its `PanelPage` as `page` */
    this.sidebar = this.#frame("sidebar", this.#kept.opened, (summary) => this.#count(summary), due);
    this.sidebar.id = "opencli-nb-panel";
    this.sidebar.title.caption = NAME;
    this.sidebar.node.style.minWidth = "300px"; // JupyterLab's own rule would outrank a class
    keepNotificationsOff(this.sidebar.node);
    this.sidebar.onAfterShow = () => {
      this.#keep({ isOpen: true });
      onShown();
    };
    this.sidebar.onAfterHide = () => this.#keep({ isOpen: false });
  }

  get wasOpen() {
    return Boolean(this.#kept.isOpen);
  }

  /** @returns {Promise<PanelPage>} */
  showSidebar() {
    this.#app.shell.activateById(this.sidebar.id);
    return this.sidebar.page;
  }

  /** @param {Opened} opened with neither, it is the whole dashboard */
  newTab(opened) {
    const key = opened.session ?? opened.chat;
    const tab = this.#frame(key ? "chat" : "dashboard", opened, ({ title }) => {
      if (key && title) tab.title.label = tab.title.caption = title;
    });
    Object.assign(tab, { id: tabId(opened), opened });
    Object.assign(tab.title, { label: key ? NAME : `${NAME} dashboard`, closable: true });
    tab.onCloseRequest = () => tab.dispose();
    tab.disposed.connect(async () => (await tab.page).dispose());
    return tab;
  }

  /**
   * @param {Protocol.OpenPanel["form"]} form
   * @param {Opened} opened
   * @param {(summary: Summary) => void} onChange
   * @param {Promise<unknown>} [due] when to begin loading
   */
  #frame(form, opened, onChange, due = Promise.resolve()) {
    const { shell, serviceManager } = this.#app;
    const frame = new this.#Widget();
    frame.node.classList.add("ocp", `ocp-${form}`);
    frame.node.tabIndex = -1;
    frame.node.role = "region";
    frame.node.ariaLabel = NAME;
    frame.title.icon = this.#icon;
    keepEarlyTyping(frame.node);
    frame.page = due.then(async () => {
      const Page = await this.#load();
      const reveal = () => shell.activateById(frame.id);
      const settings = serviceManager.serverSettings;
      const given = { form, id: this.#kept.id, opened, settings, front: this.#front };
      return new Page(frame.node, { ...given, onChange, reveal });
    });
    frame.onActivateRequest = async () => {
      frame.node.focus({ preventScroll: true });
      const page = await frame.page;
      if (document.activeElement === frame.node) page.focus();
    };
    return frame;
  }

  /** JupyterLab's start does not wait for the views' code. */
  #load() {
    this.#loading ??= this.#app.restored.then(async () => {
      const [{ PanelPage }] = await Promise.all([import("./page.js"), ...STYLES.map(addStyle)]);
      return PanelPage;
    });
    return /** @type {Promise<typeof PanelPage>} */ (this.#loading);
  }

  /** @param {Summary} summary */
  #count({ opened, waiting, isUrgent }) {
    const { title } = this.sidebar;
    const shown = waiting > 99 ? "99+" : String(waiting || "");
    if (shown !== title.dataset.waiting || String(isUrgent) !== title.dataset.urgent) {
      title.dataset = { ...title.dataset, waiting: shown, urgent: String(isUrgent) };
      title.caption = waiting ? `${NAME}: ${waiting} waiting for you` : NAME;
    }
    this.#keep({ opened });
  }

  /** @param {{opened?: Opened, isOpen?: boolean}} change */
  #keep(change) {
    sessionStorage.setItem(KEPT_UNDER, JSON.stringify(Object.assign(this.#kept, change)));
  }
}

/** @param {Opened} opened */
export const tabId = ({ chat, session }) => `opencli-nb-tab-${session ?? chat ?? "dashboard"}`;
