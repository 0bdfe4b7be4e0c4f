import { div, make, moveFocus, span } from "../shared/dom.js";
import { busyLine, problemLine, textButton } from "./elements.js";
import { counted, projectName } from "./words.js";

const INTRODUCTION =
  "Claude proposes topics and clearer titles for the listed conversations. It is sent only " +
  "their titles and project names, and nothing changes until you apply the proposal. " +
  "Titles that you set stay.";

/** @param {Node | string} text */
const statusLine = (text) => make("p", { role: "status" }, text);

/**
 * Asks for groups and titles, and shows them for the user to apply. It outlasts being hidden.
 * @param {import("./types.js").Dashboard} dashboard
 */
export function tidyPane({ ask, send, groupBy }) {
  const node = make("div", { class: "ocd-tidy", tabindex: "-1" });

  /** @param {Node | string} [news] */
  async function start(news = "") {
    const propose = textButton("Propose", askForProposals, "primary");
    show(news, make("p", {}, INTRODUCTION), div("ocd-buttons", propose));
    const undo = () => change({ type: "UndoTidy" }, "Restored");
    const canUndo = await send({ type: "CanUndoTidy" });
    if (canUndo) propose.after(textButton("Undo the last tidying", undo));
  }

  function askForProposals() {
    show(busyLine("Reading the titles. This can take a few minutes."));
    ask({ type: "ProposeTidy" }).then(preview, (error) => start(problemLine(error)));
  }

  /** @param {Protocol.TidyPreview} preview */
  function preview({ proposals, left_out }) {
    if (!proposals.length) return start(statusLine("There is nothing to tidy."));
    const groups = [...new Set(proposals.map((proposal) => proposal.group))];
    const lines = groups.flatMap((group) => [
      make("h3", {}, group || "No topic"),
      ...proposals.filter((proposal) => proposal.group === group).map(proposalLine),
    ]);
    const conversations = counted(proposals.length, "conversation");
    const older = left_out ? ` ${counted(left_out, "older one")} left out.` : "";
    const summary = `${conversations} in ${counted(groups.length, "topic")}.${older}`;
    const apply = textButton("Apply", applyTicked, "primary");
    const discard = textButton("Discard", () => start());
    show(
      statusLine(`${summary} Untick any that should stay as they are.`),
      ...lines,
      div("ocd-buttons ocd-sticky", apply, discard),
    );
  }

  async function applyTicked() {
    const ticked = [...node.querySelectorAll("input")].filter((box) => box.checked);
    await change({ type: "ApplyTidy", session_ids: ticked.map((box) => box.value) }, "Tidied");
    groupBy("group");
  }

  /** @type {(command: Protocol.ApplyTidy | Protocol.UndoTidy, verb: string) => Promise<void>} */
  async function change(command, verb) {
    const count = await send(command);
    if (count === undefined) return;
    start(statusLine(make("b", {}, `${verb} ${counted(count, "conversation")}.`)));
  }

  /** @param {...(Node | string)} parts */
  function show(...parts) {
    if (node.contains(document.activeElement)) moveFocus(node);
    node.replaceChildren(...parts);
  }

  start();
  return node;
}

/** @param {Protocol.Proposal} proposal */
function proposalLine({ session_id, project, title, new_title }) {
  const titles = span("ocd-titles", new_title || title);
  if (new_title) titles.append(make("del", {}, title));
  const box = make("input", { type: "checkbox", checked: true, value: session_id });
  const place = span("ocd-hint", projectName(project));
  return make("label", { class: "ocd-proposal" }, box, titles, place);
}
