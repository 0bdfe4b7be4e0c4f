/** The chats whose chip is switched off. The browser keeps them, for every tab and past reloads. */

const KEPT_UNDER = "opencli-nb:left-out";
const MOST_KEPT = 500;

/** @returns {string[]} */
const keptIds = () => localStorage.getItem(KEPT_UNDER)?.split(" ") ?? [];

/** @param {string | null | undefined} chatId */
export const isLeftOut = (chatId) => Boolean(chatId && keptIds().includes(chatId));

/** @type {(chatId: string | null | undefined, isOut: boolean) => void} */
export function setLeftOut(chatId, isOut) {
  if (!chatId || isLeftOut(chatId) === isOut) return;
  const ids = isOut ? [...keptIds(), chatId] : keptIds().filter((id) => id !== chatId);
  localStorage.setItem(KEPT_UNDER, ids.slice(-MOST_KEPT).join(" "));
}
