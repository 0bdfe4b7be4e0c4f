import { iconButton } from "../shared/dom.js";

/** @param {Element} box */
const isAtEnd = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 24;

/** Keeps a thread at its end as it grows, unless the person is reading further up. */
export class Scrolling {
  latest = iconButton("latest", "Go to the latest", () => this.follow());
  #isFollowing = true;
  #lastTop = 0;
  #thread;
  #turns;

  /**
   * @param {HTMLElement} thread
   * @param {HTMLElement} turns within it
   */
  constructor(thread, turns) {
    this.#thread = thread;
    this.#turns = turns;
    this.latest.classList.add("oc-latest");
    thread.addEventListener("scroll", () => {
      const atEnd = isAtEnd(thread);
      // Growing content also moves the end away, but only a person scrolls up.
      if (atEnd || thread.scrollTop < this.#lastTop) this.#setFollowing(atEnd);
      this.#lastTop = thread.scrollTop;
      this.latest.hidden = this.#isFollowing;
    });
  }

  follow() {
    this.#isFollowing = true;
    this.keepUp();
  }

  stay() {
    this.#setFollowing(false);
  }

  /** Call when something has grown. */
  keepUp() {
    const thread = this.#thread;
    this.#setFollowing(this.#isFollowing);
    if (this.#isFollowing) thread.scrollTop = thread.scrollHeight;
    this.latest.hidden = isAtEnd(thread);
  }

  /** Letting the browser skip a turn costs a frame, which the next answer would wait behind. */
  keepLastPainted() {
    this.#turns.lastElementChild?.toggleAttribute("data-near", true);
  }

  /** Call between turns. */
  skipTheFar() {
    const { top, height } = this.#thread.getBoundingClientRect();
    const near = [...this.#turns.querySelectorAll(":scope > [data-near]")];
    const far = near.filter((turn) => turn.getBoundingClientRect().bottom < top - height);
    for (const turn of far) turn.removeAttribute("data-near");
  }

  /** @param {boolean} isFollowing */
  #setFollowing(isFollowing) {
    this.#isFollowing = isFollowing;
    // The browser holds a reader's place as turns above get their real height.
    this.#thread.style.overflowAnchor = isFollowing ? "none" : "auto";
  }
}
