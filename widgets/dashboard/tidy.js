import { busyLine, countOf, messageOf, problemLine, textButton } from "./parts.js";
import { projectName } from "./store.js";
import { make } from "../shared/dom.js";
import { moveFocus } from "../shared/focus.js";

/** @typedef {{session_id: string, project: string, title: string, new_title: string, group: string}} Proposal */

/** Asks for groups and titles, and shows them for the user to apply. It outlasts being hidden. */
export class TidyPane {
  node = make("div", { class: "ocd-tidy", tabindex: "-1" });
  #desk;

  /** @param {import("./parts.js").Desk} desk */
  constructor(desk) {
    this.#desk = desk;
    this.#start();
  }

  /** @param {...Node} news */
  async #start(...news) {
    const buttons = make("div", { class: "ocd-buttons" });
    buttons.append(textButton("Propose", () => this.#propose(), "primary"));
    const what =
      "Claude proposes topics and clearer titles for the listed conversations. It is sent only " +
      "their titles and project names, and nothing changes until you apply the proposal. " +
      "Titles that you set stay.";
    this.#show(...news, make("p", {}, what), buttons);
    if (await this.#desk.attempt(this.#desk.ask("can_undo_tidy"))) {
      buttons.append(
        textButton("Undo the last tidying", () => this.#change("undo_tidy", {}, "Restored")),
      );
    }
  }

  async #propose() {
    this.#show(busyLine("Reading the titles. This can take a few minutes."));
    try {
      const { proposals, left_out } = await this.#desk.ask("tidy");
      if (proposals.length) this.#preview(proposals, left_out);
      else this.#start(make("p", { role: "status" }, "There is nothing to tidy."));
    } catch (error) {
      this.#start(problemLine(messageOf(error)));
    }
  }

  /**
   * @param {Proposal[]} proposals
   * @param {number} leftOut
   */
  #preview(proposals, leftOut) {
    const groups = [...new Set(proposals.map((proposal) => proposal.group))];
    const lines = groups.flatMap((group) => [
      make("h3", {}, group || "No topic"),
      ...proposals.filter((proposal) => proposal.group === group).map(proposalLine),
    ]);
    const apply = async () => {
      const chosen = [...this.node.querySelectorAll("input")].filter((box) => box.checked);
      await this.#change("apply_tidy", { session_ids: chosen.map((box) => box.value) }, "Tidied");
      this.#desk.groupBy("group");
    };
    const older = leftOut ? ` ${countOf(leftOut, "older one")} left out.` : "";
    const summary = `${countOf(proposals.length, "conversation")} in ${countOf(groups.length, "topic")}.${older}`;
    this.#show(
      make("p", { role: "status" }, `${summary} Untick any that should stay as they are.`),
      ...lines,
      make(
        "div",
        { class: "ocd-buttons ocd-sticky" },
        textButton("Apply", apply, "primary"),
        textButton("Discard", () => this.#start()),
      ),
    );
  }

  /**
   * @param {string} action
   * @param {object} data
   * @param {string} verb
   */
  async #change(action, data, verb) {
    const count = await this.#desk.attempt(this.#desk.ask(action, data));
    if (count === undefined) return;
    this.#start(
      make("p", { role: "status" }, make("b", {}, `${verb} ${countOf(count, "conversation")}.`)),
    );
  }

  /** @param {...Node} parts */
  #show(...parts) {
    if (this.node.contains(document.activeElement)) moveFocus(this.node);
    this.node.replaceChildren(...parts);
  }
}

/** @param {Proposal} proposal */
function proposalLine({ session_id, project, title, new_title }) {
  const titles = make("span", { class: "ocd-titles" }, new_title || title);
  if (new_title) titles.append(make("del", {}, title));
  const box = make("input", { type: "checkbox", checked: true, value: session_id });
  return make(
    "label",
    { class: "ocd-proposal" },
    box,
    titles,
    make("span", { class: "ocd-hint" }, projectName(project)),
  );
}
