import { make } from "../shared/dom.js";
import { showBeside } from "../shared/menu.js";

/** @typedef {{trigger: Protocol.Complete["trigger"], typed: string, start: number}} Word */

/** A list of offers beside a text field. Arrows choose, Tab or Enter takes, Escape dismisses. */
export class Completer {
  #field;
  #findWord;
  #ask;
  list = make("div", { class: "oc-menu oc-offers", role: "listbox", popover: "manual" });
  /** @type {Protocol.Offer[]} */
  #offers = [];
  /** @type {Word | null} */
  #word = null;
  #chosen = 0;

  /**
   * @param {HTMLInputElement | HTMLTextAreaElement} field
   * @param {(beforeCaret: string) => Word | null} findWord
   * @param {import("./view.js").Ask} ask
   */
  constructor(field, findWord, ask) {
    this.#field = field;
    this.#findWord = findWord;
    this.#ask = ask;
    this.list.id = `oc-offers-${Math.random().toString(36).slice(2)}`;
    field.setAttribute("aria-controls", this.list.id);
    field.addEventListener("input", () => this.#update());
    field.addEventListener("blur", () => this.close());
    field.addEventListener("click", () => this.close());
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
  }

  /**
   * @param {KeyboardEvent} event
   * @returns {boolean} whether the key was for the list
   */
  handleKey(event) {
    const count = this.#offers.length;
    if (!count || event.shiftKey || event.altKey) return false;
    // Enter after a whole name, or in a folder's field, means "send", not "complete".
    const isWhole = this.#offers[this.#chosen].text === this.#word?.typed;
    const finished = isWhole || this.#word?.trigger === "folder";
    if (event.key === "ArrowDown") this.#choose((this.#chosen + 1) % count);
    else if (event.key === "ArrowUp") this.#choose((this.#chosen + count - 1) % count);
    else if (event.key === "Escape") this.close();
    else if (event.key === "Tab" || (event.key === "Enter" && !finished)) this.#take(this.#chosen);
    else {
      if (/^(Arrow|Home|End|Enter)/.test(event.key)) this.close();
      return false;
    }
    event.preventDefault();
    return true;
  }

  close() {
    this.#word = null;
    this.#show([]);
  }

  async #update() {
    const word = this.#findWord(this.#field.value.slice(0, this.#field.selectionStart ?? 0));
    if (!word) return this.close();
    this.#word = word;
    // Until the kernel answers, Enter must not take an offer for what was typed before.
    this.#show(this.#offers.filter((offer) => offer.text.includes(word.typed)));
    const { trigger, typed } = word;
    const offers = await this.#ask({ type: "Complete", trigger, typed }).catch(() => []);
    if (this.#word === word) this.#show(offers);
  }

  /** @param {Protocol.Offer[]} offers */
  #show(offers) {
    this.#offers = offers;
    this.#field.removeAttribute("aria-activedescendant");
    const options = offers.map(({ name, description }, index) => {
      const id = `${this.list.id}-${index}`;
      const attributes = { role: "option", id, onclick: () => this.#take(index) };
      return make("div", attributes, make("span", {}, name), make("small", {}, description));
    });
    this.list.replaceChildren(...options);
    if (offers.length && this.list.isConnected) {
      showBeside(this.list, this.#field, { above: this.#word?.trigger !== "folder" });
      this.#choose(0);
    } else if (this.list.matches(":popover-open")) this.list.hidePopover();
  }

  /** @param {number} index */
  #choose(index) {
    this.#chosen = index;
    const option = /** @type {HTMLElement} */ (this.list.children[index]);
    for (const other of this.list.children) other.ariaSelected = String(other === option);
    this.list.scrollTop = option.offsetTop - this.list.clientHeight / 2;
    this.#field.setAttribute("aria-activedescendant", option.id);
  }

  /** @param {number} index */
  #take(index) {
    if (!this.#word) return;
    const { text } = this.#offers[index];
    const field = this.#field;
    // A folder stays open for more, inside its quotes if it has any.
    const replacement = /\/"?$/.test(text) ? text.replace(/"$/, "") : `${text} `;
    field.setRangeText(replacement, this.#word.start, field.selectionStart ?? 0, "end");
    this.close();
    field.dispatchEvent(new Event("input"));
  }
}
