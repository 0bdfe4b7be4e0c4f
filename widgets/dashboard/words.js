/** @import { Row } from "./types.js" */

/** @type {[number, string][]} */
const TIME_UNITS = [
  [365 * 86400, "y"],
  [86400, "d"],
  [3600, "h"],
  [60, "min"],
];
const BAD_ENDINGS = { failed: "Failed", stopped: "Stopped before it finished" };

/** @param {number} moment Seconds since the epoch. */
export function ageOf(moment) {
  if (!moment) return "";
  const seconds = Date.now() / 1000 - moment;
  const unit = TIME_UNITS.find(([size]) => seconds >= size);
  return unit ? `${Math.floor(seconds / unit[0])} ${unit[1]}` : "now";
}

/**
 * In the browser's time zone, which need not be the kernel's.
 * @param {number} moment
 * @param {Intl.DateTimeFormatOptions} [more]
 */
export const dayAndTime = (moment, more) =>
  new Date(moment * 1000).toLocaleString(undefined, {
    weekday: "short",
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    ...more,
  });

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) =>
  `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Those of the facts that are there, in a line. @param {...unknown} facts */
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

/** @param {string} folder */
export const projectName = (folder) => folder.split(/[\\/]/).findLast(Boolean) ?? folder;

/** @param {Row} row */
export const badEnding = ({ outcome }) =>
  outcome === "failed" || outcome === "stopped" ? outcome : "";

/** @param {Row} row */
export function statusWords(row) {
  if (row.duty) return "Has a question";
  const todos = counted(row.open_todos ?? 0, "open todo");
  const ending = badEnding(row);
  if (ending) return BAD_ENDINGS[ending] + (row.status === "todos" ? `, ${todos}` : "");
  return {
    working: "Working",
    approval: row.guessed ? "May need approval" : "Needs approval",
    waiting: "Has answered",
    todos,
    resting: "Resting",
  }[row.status];
}

/** Where it stands. An earlier turn's answer must not pass for this one's. @param {Row} row */
export function lastWords(row) {
  const ending = badEnding(row);
  return ending ? row.error || `${BAD_ENDINGS[ending]}.` : row.last_answer;
}
