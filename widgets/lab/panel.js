/** The plugin that puts the panel into JupyterLab and Notebook 7. */

import { offerLab } from "../shared/lab.js";
import { addCommands, IN_PALETTE, NEW_CHAT, OPEN_TAB } from "./commands.js";
import { fixPrompt, offerFixes } from "./fix-buttons.js";
import { addStyle, Frames, NAME, tabId } from "./frames.js";
import { FrontDocument } from "./front.js";

/** @import { Opened } from "../shared/lab.js" */

const START_MS = 15_000;
// A speech bubble with a spark in it.
const ICON = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
<path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M6 2.5h12a4 4 0 0 1 4 4v8a4 4 0 0 1-4 4h-7l-5 4v-4a4 4 0 0 1-4-4v-8a4 4 0 0 1 4-4zM12 5l-1.5 4-4 1.5 4 1.5 1.5 4 1.5-4 4-1.5-4-1.5z"/></svg>`;

/** @param {(name: string) => Promise<any>} shared gives one of JupyterLab's own packages */
export async function panelPlugin(shared) {
  const names = "application apputils coreutils filebrowser launcher notebook ui-components";
  const packages = [...names.split(" ").map((name) => `@jupyterlab/${name}`), "@lumino/widgets"];
  // Notebook 7 has no launcher.
  const found = await Promise.all(packages.map((name) => shared(name).catch(() => ({}))));
  const lab = Object.assign({}, ...found);
  const icon = new lab.LabIcon({ name: "opencli-nb:claude", svgstr: ICON });
  const { ILabShell, ILayoutRestorer, ICommandPalette, IDefaultFileBrowser, ILauncher } = lab;
  return {
    id: "opencli-nb:panel",
    description: "Claude Code agents in a sidebar and in tabs.",
    autoStart: true,
    requires: [lab.INotebookTracker],
    optional: [ILabShell, ILayoutRestorer, ICommandPalette, IDefaultFileBrowser, ILauncher].filter(Boolean),
    /** @type {(app: any, notebooks: any, ...optional: any[]) => void} */
    activate(app, notebooks, labShell, restorer, palette, browser, launcher) {
      addStyle("panel");
      const picture = `url("data:image/svg+xml,${encodeURIComponent(ICON)}")`;
      document.documentElement.style.setProperty("--ocp-icon", picture);
      const front = new FrontDocument(app.shell, notebooks, browser);
      const frames = new Frames(app, front, { Widget: lab.Widget, icon });
      const opensByItself = frames.isFirstLoad && lab.PageConfig.getOption("opencliPanel") === "open";
      const comesBack = frames.wasOpen && !labShell; // JupyterLab sees to that itself
      app.shell.add(frames.sidebar, "right", { rank: 50 });
      // Notebook 7's side area does not grow to fit what is in it. It has a border.
      if (!labShell) app.shell.rightHandler?.panel.node.style.setProperty("min-width", "301px");
      restorer?.add(frames.sidebar, frames.sidebar.id);
      if (opensByItself || comesBack) showAtStart(app, frames, opensByItself);

      addCommands(app, { frames, front, icon, browser });
      if (labShell) addTabs(app, frames, restorer, lab.WidgetTracker);
      for (const command of labShell ? [...IN_PALETTE, OPEN_TAB] : IN_PALETTE) {
        palette?.addItem({ command, category: NAME });
      }
      launcher?.add({ command: NEW_CHAT, args: { isLauncher: true }, category: "Other", rank: 0.5 });

      /** @type {(panel: any, cell: any) => Promise<void>} */
      const fix = async (panel, cell) => {
        panel.content.deselectAll();
        panel.content.activeCellIndex = panel.content.widgets.indexOf(cell);
        front.use(panel);
        const prompt = fixPrompt(cell, panel.content.activeCellIndex + 1);
        await (await frames.showSidebar()).askAboutFront(prompt);
      };
      offerFixes(notebooks, { icon, fix, changed: front.changed });
      offerLab({
        showPanel: async (chatId) => (await frames.showSidebar()).show(chatId),
        insertCell: (source) => insertCell(front.notebook, source),
        ...(app.serviceManager.terminals.isAvailable() && terminalsOf(app)),
        ...(labShell && tabsAndFoldersOf(app, lab.PageConfig.getOption("serverRoot"))),
      });
    },
  };
}

/** @type {(app: any, frames: Frames, takesFocus: boolean) => Promise<void>} */
async function showAtStart(app, frames, takesFocus) {
  await app.restored;
  const page = await frames.showSidebar();
  if (!takesFocus) return app.shell.currentWidget?.activate();
  // A launcher or a document may yet open, and take the focus. Once the person acts, it is theirs.
  const acted = new AbortController();
  const signal = AbortSignal.any([acted.signal, AbortSignal.timeout(START_MS)]);
  for (const kind of ["pointerdown", "keydown"]) {
    addEventListener(kind, () => acted.abort(), { capture: true, signal });
  }
  const takeBack = () => {
    const isElsewhere = !document.activeElement?.closest(".ocp, .jp-Dialog");
    if (isElsewhere && !signal.aborted) page.focus();
  };
  addEventListener("focusin", () => setTimeout(takeBack), { signal });
  takeBack();
}

/** @type {(app: any, frames: Frames, restorer: any, WidgetTracker: any) => void} */
function addTabs({ commands, shell }, frames, restorer, WidgetTracker) {
  const tabs = new WidgetTracker({ namespace: "opencli-nb" });
  commands.addCommand(OPEN_TAB, {
    label: `Open the ${NAME} dashboard`,
    /** @param {Opened} opened */
    execute({ chat = null, session = null }) {
      const id = tabId({ chat, session });
      if (!tabs.find((/** @type {any} */ tab) => tab.id === id)) {
        const tab = frames.newTab({ chat, session });
        tabs.add(tab);
        shell.add(tab, "main");
      }
      shell.activateById(id);
    },
  });
  restorer?.restore(tabs, {
    command: OPEN_TAB,
    args: (/** @type {any} */ tab) => tab.opened,
    name: (/** @type {any} */ tab) => tab.id,
  });
}

/**
 * Below the active cell. It becomes that, so that several go in in order.
 * @param {any} panel JupyterLab's `NotebookPanel`
 * @param {string} source
 */
function insertCell(panel, source) {
  if (!panel || panel.model.readOnly) return false;
  const notebook = panel.content;
  const index = notebook.activeCellIndex + 1;
  const metadata = { trusted: true }; // as for any new cell, which has no output to distrust
  panel.model.sharedModel.insertCell(index, { cell_type: "code", source, metadata });
  notebook.activeCellIndex = index;
  notebook.scrollToItem(index).catch(console.debug);
  return true;
}

/** @param {any} app */
const terminalsOf = ({ commands, serviceManager }) => ({
  /** @param {string} command */
  async runInTerminal(command) {
    const session = await serviceManager.terminals.startNew();
    session.send({ type: "stdin", content: [`${command}\r`] });
    await commands.execute("terminal:open", { name: session.name });
  },
});

/** @type {(app: any, root: string) => Partial<import("../shared/lab.js").Lab>} */
const tabsAndFoldersOf = ({ commands }, root) => ({
  openTab: (opened) => commands.execute(OPEN_TAB, opened),
  fileBrowser: { root, show: (path) => commands.execute("filebrowser:go-to-path", { path }) },
});
