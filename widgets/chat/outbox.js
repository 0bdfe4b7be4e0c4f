import { div, make } from "../shared/dom.js";
import { noteUnanswered } from "../shared/drafts.js";

/** @typedef {import("../shared/drafts.js").Draft} Draft */

/** Messages that were sent and are yet to be taken. They stay drafts, so no failure loses them. */
export class Outbox {
  node = make("div", { class: "oc-sending", role: "status" });
  /** The last one stays in the box until more is written. @type {Draft | null} */
  #inBox = null;
  /** Those that have made room since. @type {Draft[]} */
  #above = [];
  #sending = Promise.resolve(true);
  #underWay = 0;
  #box;

  /** @param {{read: () => Draft, change: (change: Partial<Draft>) => void}} box */
  constructor(box) {
    this.#box = box;
  }

  /** They, and what has been written since. */
  get all() {
    return this.#above.length ? joined([...this.#above, this.#box.read()]) : this.#box.read();
  }

  /** Only what has been written since. */
  get unsent() {
    return this.#inBox ? without(this.#box.read(), this.#inBox) : this.#box.read();
  }

  get fillsTheBox() {
    return this.#inBox?.text === this.#box.read().text;
  }

  /**
   * One at a time, so that they keep their order. None goes on after one that was refused.
   * @param {Draft} draft as it is in the box
   * @param {string} prompt
   * @param {() => Promise<boolean>} deliver resolves to whether it was taken
   */
  send(draft, prompt, deliver) {
    this.#inBox = draft;
    this.#underWay++;
    this.#sending = this.#sending.then(async (mayGo) => {
      if (mayGo) noteUnanswered(prompt, draft.pictures.length);
      const isTaken = mayGo && (await deliver());
      if (isTaken) this.#forget(draft);
      if (--this.#underWay) return isTaken;
      this.#takeBackRefused();
      return true;
    });
  }

  /** A busy kernel can take long to answer, and the next message is not to join the last. */
  makeRoom() {
    if (!this.#inBox) return;
    const { unsent } = this;
    this.leaveTheBox();
    this.#box.change(unsent);
  }

  leaveTheBox() {
    if (this.#inBox) this.#showAbove([...this.#above, this.#inBox]);
    this.#inBox = null;
  }

  /** @param {Draft} taken */
  #forget(taken) {
    noteUnanswered("");
    const left = taken === this.#inBox ? this.unsent : {};
    if (taken === this.#inBox) this.#inBox = null;
    this.#showAbove(this.#above.filter((other) => other !== taken));
    this.#box.change(left);
  }

  #takeBackRefused() {
    if (!this.#inBox && !this.#above.length) return;
    const { all } = this;
    this.#inBox = null;
    this.#showAbove([]);
    this.#box.change(all);
  }

  /** @param {Draft[]} drafts */
  #showAbove(drafts) {
    this.#above = drafts;
    this.node.replaceChildren(...drafts.map(({ text }) => div("", `Sending: ${text.slice(0, 200)}`)));
  }
}

/** @type {(drafts: Draft[]) => Draft} */
export function joined(drafts) {
  const texts = drafts.map(({ text }) => text).filter(Boolean);
  return { text: texts.join("\n\n"), pictures: drafts.flatMap(({ pictures }) => pictures) };
}

/** @type {(draft: Draft, sent: Draft) => Draft} */
function without({ text, pictures }, sent) {
  const names = new Set(sent.pictures.map(({ name }) => name));
  return {
    text: text.startsWith(sent.text) ? text.slice(sent.text.length) : text,
    pictures: pictures.filter(({ name }) => !names.has(name)),
  };
}
