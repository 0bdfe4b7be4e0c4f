import { div, make } from "../shared/dom.js";
import { AttemptActions } from "./attempt-actions.js";
import { AttemptsBoard } from "./attempts.js";
import { textButton } from "./elements.js";

/** Under a chat that works in a copy: what it has changed, and the way into the folder. */
export class CopyBar {
  #facts = div("ocd-copy-facts");
  #actions;
  #number = 0;

  /**
   * @param {import("./types.js").Dashboard} dashboard
   * @param {string} id of the set of attempts
   * @param {{review: () => unknown, showChat: () => unknown}} moves
   */
  constructor(dashboard, id, { review, showChat }) {
    this.id = id;
    /** @type {import("./attempt-actions.js").Surroundings} */
    const surroundings = {
      ask: (command) => dashboard.ask({ type: "ToAttempts", attempts: id, command }),
      root: dashboard.root,
      showChat,
    };
    this.#actions = new AttemptActions(surroundings, { isInItsChat: true });
    this.board = new AttemptsBoard(surroundings);
    this.board.onChange = () => this.show(this.#number);
    this.review = textButton("Review", review);
    this.#actions.buttons.prepend(this.review);
    const line = div("ocd-copy-line", this.#facts, this.#actions.buttons);
    const attributes = { class: "ocd-copy", "aria-label": "This chat's copy of the folder" };
    this.node = make("section", attributes, line, this.#actions.outcome);
  }

  /** @param {number} number of the open chat's attempt */
  show(number) {
    this.#number = number;
    const card = this.board.cards.get(number);
    if (!card) return;
    this.#facts.innerHTML = card.line;
    this.#actions.show(card);
  }

  dispose() {
    this.board.dispose();
    this.node.remove();
  }
}
