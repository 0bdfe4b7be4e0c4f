/**
 * A button's answer with what is typed and ticked in its card; null while a question lacks that.
 * @param {HTMLElement} card
 * @param {Protocol.Answer} answer
 * @returns {Protocol.Answer | null}
 */
export function filledIn(card, answer) {
  const reason = card.querySelector(".oc-reason");
  if (answer.choice === "deny") {
    return { ...answer, reason: reason instanceof HTMLInputElement ? reason.value : "" };
  }
  const answers = [];
  for (const question of card.querySelectorAll("fieldset")) {
    const fields = [...question.querySelectorAll("input")];
    const given = fields.filter((field) =>
      field.type === "text" ? field.value.trim() : field.checked,
    );
    if (!given.length) {
      fields[0].focus();
      return null;
    }
    answers.push([question.dataset.question, given.map((field) => field.value.trim()).join(", ")]);
  }
  return { ...answer, answers: answers.length ? Object.fromEntries(answers) : null };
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
