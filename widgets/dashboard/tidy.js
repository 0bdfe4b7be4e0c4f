import { make, moveFocus } from "../shared/dom.js";
import { busyLine, div, problemLine, span, textButton } from "./elements.js";
import { counted, projectName } from "./words.js";

const INTRODUCTION =
  "Claude proposes topics and clearer titles for the listed conversations. It is sent only " +
  "their titles and project names, and nothing changes until you apply the proposal. " +
  "Titles that you set stay.";

/** @param {Node | string} text */
const statusLine = (text) => make("p", { role: "status" }, text);

/** Asks for groups and titles, and shows them for the user to apply. It outlasts being hidden. */
export class TidyPane {
  node = make("div", { class: "ocd-tidy", tabindex: "-1" });
  #dashboard;

  /** @param {import("./types.js").Dashboard} dashboard */
  constructor(dashboard) {
    this.#dashboard = dashboard;
    this.#start();
  }

  /** @param {Node | string} [news] */
  async #start(news = "") {
    const { ask, attempt } = this.#dashboard;
    const propose = textButton("Propose", () => this.#propose(), "primary");
    this.#show(news, make("p", {}, INTRODUCTION), div("ocd-buttons", propose));
    const undo = () => this.#change({ type: "UndoTidy" }, "Restored");
    const canUndo = await attempt(ask({ type: "CanUndoTidy" }));
    if (canUndo) propose.after(textButton("Undo the last tidying", undo));
  }

  #propose() {
    this.#show(busyLine("Reading the titles. This can take a few minutes."));
    this.#dashboard.ask({ type: "ProposeTidy" }).then(
      (preview) => this.#preview(preview),
      (error) => this.#start(problemLine(error)),
    );
  }

  /** @param {Protocol.TidyPreview} preview */
  #preview({ proposals, left_out }) {
    if (!proposals.length) return this.#start(statusLine("There is nothing to tidy."));
    const groups = [...new Set(proposals.map((proposal) => proposal.group))];
    const lines = groups.flatMap((group) => [
      make("h3", {}, group || "No topic"),
      ...proposals.filter((proposal) => proposal.group === group).map(proposalLine),
    ]);
    const conversations = counted(proposals.length, "conversation");
    const older = left_out ? ` ${counted(left_out, "older one")} left out.` : "";
    const summary = `${conversations} in ${counted(groups.length, "topic")}.${older}`;
    const apply = textButton("Apply", () => this.#apply(), "primary");
    const discard = textButton("Discard", () => this.#start());
    this.#show(
      statusLine(`${summary} Untick any that should stay as they are.`),
      ...lines,
      div("ocd-buttons ocd-sticky", apply, discard),
    );
  }

  async #apply() {
    const ticked = [...this.node.querySelectorAll("input")].filter((box) => box.checked);
    await this.#change(
      { type: "ApplyTidy", session_ids: ticked.map((box) => box.value) },
      "Tidied",
    );
    this.#dashboard.groupBy("group");
  }

  /** @type {(command: Protocol.ApplyTidy | Protocol.UndoTidy, verb: string) => Promise<void>} */
  async #change(command, verb) {
    const count = await this.#dashboard.attempt(this.#dashboard.ask(command));
    if (count === undefined) return;
    this.#start(statusLine(make("b", {}, `${verb} ${counted(count, "conversation")}.`)));
  }

  /** @param {...(Node | string)} parts */
  #show(...parts) {
    if (this.node.contains(document.activeElement)) moveFocus(this.node);
    this.node.replaceChildren(...parts);
  }
}

/** @param {Protocol.Proposal} proposal */
function proposalLine({ session_id, project, title, new_title }) {
  const titles = span("ocd-titles", new_title || title);
  if (new_title) titles.append(make("del", {}, title));
  const box = make("input", { type: "checkbox", checked: true, value: session_id });
  const place = span("ocd-hint", projectName(project));
  return make("label", { class: "ocd-proposal" }, box, titles, place);
}
