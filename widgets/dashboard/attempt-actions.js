import { NO_KERNEL } from "../shared/channel.js";
import { div, make, moveFocus } from "../shared/dom.js";
import { confirmIn, problemLine, textButton } from "./elements.js";

/**
 * What the buttons need of the view that they are in.
 * @typedef {object} Surroundings
 * @property {import("../shared/channel.js").Ask<Protocol.AttemptsCommand>} ask
 * @property {HTMLElement} root which waits while a question is open
 * @property {(chat: string, name: string) => unknown} showChat
 */

const KEPT = "The changes can still be applied for 30 days, except files over 50 MB.";
export const KERNEL_GONE =
  "The kernel has gone, so this is out of date. The copies are kept: oc.load_attempts() has them.";

/**
 * The usual advice without a kernel is to run the cell again, which would pay for new attempts.
 * @param {Error} error
 */
export function problemText(error) {
  return error.message === NO_KERNEL ? KERNEL_GONE : error.message;
}

/** A row of buttons, and under it what the last of them did. */
export class ButtonRow {
  buttons = div("oca-actions");
  outcome = make("div", { class: "oca-outcome", role: "status", tabindex: "-1" });

  /**
   * @param {string} label
   * @param {() => Promise<unknown>} work
   * @param {"plain" | "primary"} [kind]
   */
  button(label, work, kind = "plain") {
    const press = async (/** @type {MouseEvent} */ event) => {
      // The second half of a double click would land on the button that came in its place.
      if (node.ariaBusy || event.detail > 1) return;
      node.ariaBusy = "true";
      await work().catch((error) => this.say(problemLine(problemText(error))));
      node.ariaBusy = null;
    };
    const node = textButton(label, press, kind);
    return node;
  }

  /** @param {...(Node | string)} parts */
  say(...parts) {
    if (this.outcome.contains(document.activeElement)) moveFocus(this.outcome);
    this.outcome.replaceChildren(...parts);
  }

  /**
   * If a button goes while it has the focus, the next key must not be a notebook command.
   * @param {HTMLElement} button
   * @param {boolean} isOffered
   */
  offer(button, isOffered) {
    if (!isOffered && button === document.activeElement) moveFocus(this.outcome);
    button.hidden = !isOffered;
  }
}

/**
 * @param {Surroundings} surroundings
 * @param {number[]} attempts
 */
export async function discard({ ask, root }, attempts) {
  const doubt = await ask({ type: "DiscardAttempts", attempts, sure: false });
  if (!doubt) return;
  const title = attempts.length > 1 ? "Discard these copies?" : "Discard this copy?";
  if (await confirmIn(root, { title, text: `${doubt} ${KEPT}`, verb: "Discard" })) {
    await ask({ type: "DiscardAttempts", attempts, sure: true });
  }
}

/** What can be done with one attempt. */
export class AttemptActions extends ButtonRow {
  #surroundings;
  #attempt = -1;
  #name = "";
  #isApplied = false;
  #changes = "";
  #apply = this.button("Apply", () => this.#bringIn(false), "primary");
  #revert = this.button("Revert apply", async () => {
    const { ask } = this.#surroundings;
    this.say((await ask({ type: "RevertAttempt", attempt: this.#attempt })).text);
  });
  #open = this.button("Open chat", async () => {
    const { ask, showChat } = this.#surroundings;
    showChat(await ask({ type: "OpenAttempt", attempt: this.#attempt }), this.#name);
  });
  #check = this.button("Run check", () => {
    this.say();
    return this.#surroundings.ask({ type: "CheckAttempt", attempt: this.#attempt });
  });
  #stop = this.button("Stop", () =>
    this.#surroundings.ask({ type: "StopAttempts", attempts: [this.#attempt] }),
  );
  #discard = this.button("Discard", () => {
    this.say();
    return discard(this.#surroundings, [this.#attempt]);
  });

  /**
   * @param {Surroundings} surroundings
   * @param {{isInItsChat: boolean}} options where the chat has its own way to stop
   */
  constructor(surroundings, { isInItsChat }) {
    super();
    this.#surroundings = surroundings;
    const others = isInItsChat ? [] : [this.#open, this.#check, this.#stop];
    this.buttons.append(this.#apply, this.#revert, ...others, this.#discard);
    this.buttons.role = "group";
    this.buttons.hidden = true;
  }

  /** @param {Protocol.AttemptCard} card */
  show(card) {
    // What was said may no longer hold, as after an apply from Python or another turn.
    const isSameWork = card.number === this.#attempt && card.parts.changes === this.#changes;
    if (!isSameWork || card.is_applied !== this.#isApplied) this.say();
    this.#changes = card.parts.changes;
    this.#isApplied = card.is_applied;
    this.#attempt = card.number;
    this.#name = this.buttons.ariaLabel = card.name;
    this.buttons.hidden = false;
    this.offer(this.#apply, card.can_apply);
    this.offer(this.#revert, card.is_applied);
    this.offer(this.#check, card.can_check);
    this.offer(this.#stop, card.is_under_way);
    this.offer(this.#discard, card.can_discard);
    this.#open.classList.toggle("oc-primary", card.needs_you);
    this.#open.classList.toggle("oc-plain", !card.needs_you);
  }

  /** @param {boolean} overwrite */
  async #bringIn(overwrite) {
    const { ask } = this.#surroundings;
    const outcome = await ask({ type: "ApplyAttempt", attempt: this.#attempt, overwrite });
    if (!outcome.has_conflicts) return this.say(outcome.text);
    const anyway = this.button("Apply, and overwrite those", () => this.#bringIn(true));
    this.say(problemLine(outcome.text), anyway);
  }
}
