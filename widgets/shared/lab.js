/**
 * What the extension does for any view on its page, one in a cell included.
 * @typedef {object} Lab
 * @property {(chatId?: string) => void} showPanel
 * @property {(source: string) => boolean} insertCell into the notebook in front, if there is one
 * @property {(command: string) => Promise<void>} [runInTerminal]
 * @property {{root: string, show: (path: string) => Promise<void>}} [fileBrowser]
 * @property {(opened: Opened) => void} [openTab]
 */

/** @typedef {{chat?: string | null, session?: string | null}} Opened a chat, else a conversation */

// A widget's modules come from its kernel, so they are other copies than the extension's.
const page = /** @type {{opencliLab?: Lab}} */ (globalThis);

/** Undefined in front ends that lack the extension. */
export const theLab = () => page.opencliLab;

/** @param {Lab} lab */
export function offerLab(lab) {
  page.opencliLab = lab;
}
