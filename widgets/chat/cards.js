import { keptField } from "../shared/drafts.js";

/**
 * Add to a button's decision what is typed and ticked in its card.
 * @param {HTMLElement} card
 * @param {Protocol.Answer["decision"]} decision
 * @returns {boolean} false while a question lacks its answer
 */
export function fillIn(card, decision) {
  if (decision.type === "Deny") {
    const reason = card.querySelector(".oc-reason");
    if (reason instanceof HTMLInputElement) decision.reason = reason.value.trim();
    return true;
  }
  const answers = [];
  for (const question of card.querySelectorAll("fieldset")) {
    const fields = [...question.querySelectorAll("input")];
    const given = fields.filter((field) =>
      field.type === "text" ? field.value.trim() : field.checked,
    );
    if (!given.length) {
      fields[0].focus();
      return false;
    }
    answers.push([question.dataset.question, given.map((field) => field.value.trim()).join(", ")]);
  }
  if (answers.length) decision.answers = Object.fromEntries(answers);
  return true;
}

/**
 * A comment that is typed beside an approved plan goes to the agent as a message.
 * @param {HTMLElement} card
 * @param {Protocol.Answer["decision"]} decision
 */
export function commentOnApproval(card, decision) {
  const field = card.querySelector(".oc-reason");
  const isApproved = card.dataset.kind === "plan" && decision.type === "Allow";
  return isApproved && field instanceof HTMLInputElement ? field.value.trim() : "";
}

/**
 * Enter in a reason denies, and in a question answers. It never approves anything.
 * @param {HTMLElement} cards
 */
export function wireCards(cards) {
  cards.addEventListener("submit", (event) => event.preventDefault());
  cards.addEventListener("keydown", (event) => {
    const field = event.target;
    if (event.key !== "Enter" || event.isComposing || !(field instanceof HTMLInputElement)) return;
    event.preventDefault();
    const choice = field.closest("fieldset") ? ".oc-choices > button" : ".oc-refusal > button";
    const button = field.form?.querySelector(choice);
    if (button instanceof HTMLElement) button.click();
  });
  // Where only one answer is wanted, an option and the person's own words exclude each other.
  cards.addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement)) return;
    const fields = [...(target.closest("fieldset")?.querySelectorAll("input") ?? [])];
    if (fields[0]?.type !== "radio") return;
    for (const field of fields.filter((other) => other !== target)) {
      if (field.type === "text") field.value = "";
      else field.checked = false;
    }
  });
}

/** What is typed as a reason, or as a comment on a plan, outlasts a reload and a redraw. */
export class KeptReasons {
  /** @type {Map<HTMLInputElement, ReturnType<typeof keptField>>} */
  #kept = new Map();

  /** @param {HTMLElement} cards */
  follow(cards) {
    const fields = [...cards.querySelectorAll("input")].filter((one) => one.matches(".oc-reason"));
    for (const [field, kept] of this.#kept) {
      if (fields.includes(field)) continue;
      kept.close();
      this.#kept.delete(field);
    }
    for (const field of fields) {
      if (this.#kept.has(field)) continue;
      this.#kept.set(field, keptField(field, `reason:${field.form?.dataset.request}`));
    }
  }

  dispose() {
    for (const kept of this.#kept.values()) kept.close();
  }
}
