import { button, div, icon, span } from "../shared/dom.js";

/**
 * The document in front of the person, as the panel knows it.
 * @typedef {object} Front
 * @property {() => Glimpse | undefined} glimpse
 * @property {() => Protocol.Focus | undefined} focus what goes with a message
 * @property {(listener: () => void) => () => void} watch returns what ends the watching
 * @property {() => boolean} isLeftOut whether the person has switched it off for the open chat
 * @property {(isOut: boolean) => void} leaveOut
 */

/**
 * @typedef {object} Glimpse
 * @property {string} name
 * @property {boolean} isNotebook
 * @property {string} place in it, such as "cell 3"
 * @property {string} error a word or two, if a cell has failed
 * @property {string} sent a sentence on what a message would carry
 */

/** Shows what a message will carry of the document in front, and takes it off or puts it on. */
export class FrontChip {
  #front;
  #isUsual = false;
  #isAskedFor = false;
  #drawn = "";
  #chip = button("oc-sends", () => this.choose(!this.#isOn));
  node = div("oc-front", this.#chip);

  /** @param {Front} front */
  constructor(front) {
    this.#front = front;
    this.dispose = front.watch(() => this.#draw());
    this.#draw();
  }

  get focus() {
    return this.#isOn ? this.#front.focus() : undefined;
  }

  /** Other chats may be about another project, so they are told only if the person says so. */
  set isUsual(/** @type {boolean} */ usual) {
    this.#isUsual = usual;
    this.#draw();
  }

  /** @param {boolean} on */
  choose(on) {
    this.#isAskedFor = on;
    this.#front.leaveOut(!on);
    this.#draw();
  }

  get #isOn() {
    return !this.#front.isLeftOut() && (this.#isAskedFor || this.#isUsual);
  }

  #draw() {
    const glimpse = this.#front.glimpse();
    const drawn = JSON.stringify([glimpse, this.#isOn]);
    if (drawn === this.#drawn) return; // else a click that has begun would be lost
    this.#drawn = drawn;
    this.node.hidden = !glimpse;
    if (!glimpse) return;
    const { name, isNotebook, place, error, sent } = glimpse;
    const chip = this.#chip;
    chip.classList.toggle("oc-off", !this.#isOn);
    if (this.#isOn) {
      chip.replaceChildren(icon(isNotebook ? "notebook" : "page"), span("oc-sends-name", name));
      chip.append(span("oc-sends-fact", place), span("oc-sends-error", error));
      chip.append(icon("close"));
      chip.title = `${sent}\nClick to leave it out.`;
      chip.ariaLabel = `Leave out ${name}. ${sent}`;
    } else {
      chip.replaceChildren(icon("plus"), span("oc-sends-name", name));
      chip.title = chip.ariaLabel = `Send ${name} with the message`;
    }
  }
}
