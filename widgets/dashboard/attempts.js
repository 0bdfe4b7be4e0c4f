import { div, make } from "../shared/dom.js";
import { Updates } from "../shared/updates.js";
import { AttemptActions, ButtonRow, discard, problemText } from "./attempt-actions.js";
import { problemLine } from "./elements.js";

/** @import { Surroundings } from "./attempt-actions.js" */

const PARTS = /** @type {const} */ (["head", "answer", "check", "changes"]);

/** Attempts side by side. `AttemptsView` in views/attempts/view.py is the other end. */
export class AttemptsBoard {
  #surroundings;
  #page = Math.random().toString(36).slice(2);
  #heading = div("oca-task");
  #problem = problemLine();
  #grid = div("oca-cards");
  #forAll = new ButtonRow();
  #stopAll = this.#forAll.button("Stop all", () =>
    this.#surroundings.ask({ type: "StopAttempts", attempts: [...this.cards.keys()] }),
  );
  #discardAll = this.#forAll.button("Discard all", () => {
    this.#forAll.say();
    return discard(this.#surroundings, [...this.cards.keys()]);
  });
  /** @type {Map<number, Protocol.AttemptCard>} */
  cards = new Map();
  /** @type {Map<number, Card>} */
  #drawn = new Map();
  onChange = () => {};
  /** @type {Updates<Protocol.AttemptsSnapshot, Protocol.AttemptsUpdate>} */
  updates = new Updates({
    fetch: () => this.#surroundings.ask({ type: "GetAttempts", page: this.#page }),
    reset: (snapshot) => {
      this.#heading.innerHTML = snapshot.heading;
      this.#show(snapshot);
    },
    apply: (update) => this.#show(update),
    fail: (error) => this.warn(problemText(error)),
  });

  /** @param {Surroundings} surroundings */
  constructor(surroundings) {
    this.#surroundings = surroundings;
    this.#stopAll.hidden = this.#discardAll.hidden = true;
    this.#forAll.buttons.append(this.#stopAll, this.#discardAll);
    const top = div("oca-top", this.#heading, this.#forAll.buttons);
    this.node = div("oca-board", top, this.#problem, this.#forAll.outcome, this.#grid);
    window.addEventListener("pagehide", this.dispose);
    this.updates.catchUp();
  }

  /** @param {string} problem */
  warn(problem) {
    if (this.#problem.textContent !== problem) this.#problem.textContent = problem;
  }

  dispose = () => {
    window.removeEventListener("pagehide", this.dispose);
    this.#surroundings.ask({ type: "LeaveAttempts", page: this.#page }).catch(console.debug);
  };

  /** @param {{cards: Protocol.AttemptCard[], problem: string}} news */
  #show({ cards, problem }) {
    this.warn(problem);
    for (const card of cards) {
      this.cards.set(card.number, card);
      const drawn = this.#drawn.get(card.number) ?? new Card(this.#surroundings);
      this.#drawn.set(card.number, drawn);
      if (!drawn.node.parentNode) this.#grid.append(drawn.node);
      drawn.show(card);
    }
    const all = [...this.cards.values()];
    const isUnderWay = all.some((card) => card.is_under_way);
    const hasCopies = all.some((card) => card.can_discard);
    this.#forAll.offer(this.#stopAll, all.length > 1 && isUnderWay);
    this.#forAll.offer(this.#discardAll, all.length > 1 && hasCopies && !isUnderWay);
    this.onChange();
  }
}

class Card {
  #sections = PARTS.map((part) => ({ part, node: make("div"), html: "" }));
  #actions;

  /** @param {Surroundings} surroundings */
  constructor(surroundings) {
    this.#actions = new AttemptActions(surroundings, { isInItsChat: false });
    const foot = make("div", {}, this.#actions.buttons, this.#actions.outcome);
    const sections = this.#sections.map(({ node }) => node);
    this.node = make("section", { class: "oca-card" }, ...sections, foot);
  }

  /** @param {Protocol.AttemptCard} card */
  show(card) {
    this.node.ariaLabel = card.name;
    this.node.classList.toggle("oca-applied", card.is_applied);
    for (const section of this.#sections) {
      const html = card.parts[section.part];
      // Drawing the same again would close the diffs that are open.
      if (html !== section.html) section.node.innerHTML = section.html = html;
    }
    this.#actions.show(card);
  }
}
