/** JupyterLab's commands for the panel. labextension/schemas places them in menus and on keys. */

import { NAME } from "./frames.js";

export const OPEN_TAB = "opencli-nb:open-tab";
export const NEW_CHAT = "opencli-nb:new-chat";
export const IN_PALETTE = ["opencli-nb:toggle", NEW_CHAT, "opencli-nb:list", "opencli-nb:ask"];

/**
 * @param {any} app
 * @param {object} parts
 * @param {import("./frames.js").Frames} parts.frames
 * @param {import("./front.js").FrontDocument} parts.front
 * @param {any} parts.icon
 * @param {any} parts.browser JupyterLab's default `FileBrowser`, if there is one
 */
export function addCommands({ commands, shell }, { frames, front, icon, browser }) {
  commands.addCommand("opencli-nb:toggle", {
    label: `Go to ${NAME}, or back`,
    caption: `Chat with ${NAME}`,
    icon,
    execute() {
      if (!frames.sidebar.node.contains(document.activeElement)) return frames.showSidebar();
      shell.currentWidget?.activate();
    },
  });
  commands.addCommand(NEW_CHAT, {
    label: (/** @type {any} */ { isLauncher }) => (isLauncher ? NAME : `New ${NAME} chat`),
    caption: `Start a chat with ${NAME} Code`,
    icon,
    execute: async () => (await frames.showSidebar()).newChat(),
  });
  commands.addCommand("opencli-nb:list", {
    label: `Show all ${NAME} conversations`,
    async execute() {
      const page = await frames.showSidebar();
      await page.focus();
      page.view.showList();
    },
  });
  commands.addCommand("opencli-nb:ask", {
    label: `Ask ${NAME}`,
    caption: `Ask ${NAME} about this`,
    icon,
    async execute() {
      front.use(shell.currentWidget);
      await (await frames.showSidebar()).askAboutFront();
    },
  });

  const chosenFile = () => {
    const chosen = [...(browser?.selectedItems() ?? [])];
    const isOne = chosen.length === 1 && chosen[0].type !== "directory";
    return isOne ? chosen[0].path : undefined;
  };
  commands.addCommand("opencli-nb:ask-about-file", {
    label: `Ask ${NAME}`,
    icon,
    isVisible: () => Boolean(chosenFile()),
    async execute() {
      front.choose(chosenFile());
      await (await frames.showSidebar()).askAboutFront();
    },
  });
}
