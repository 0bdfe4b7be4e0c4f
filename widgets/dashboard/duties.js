import { div, iconButton, make, moveFocus, span } from "../shared/dom.js";
import { openMenu } from "../shared/menu.js";
import { confirmIn, hintParagraph, problemLine, textButton } from "./elements.js";
import { departmentForm, dutyForm } from "./forms.js";
import { counted, dayAndTime, dotted } from "./words.js";

/** @import { Dashboard } from "./types.js" */
/** @typedef {{card: string, name: string}} Place A control, in terms that outlast a redraw. */

const INTRODUCTION =
  "A duty runs in a folder on a schedule, and stops to ask when it needs you. " +
  "A department is a folder with standing instructions.";
const CONTROL_LABELS = { start: "Run now", stop: "Stop", pause: "Pause", resume: "Resume" };
const STATUSES = /** @type {const} */ ({
  scheduled: { label: "Scheduled", colour: "", controls: ["start", "pause"] },
  running: { label: "Running", colour: "oc-info", controls: ["stop"] },
  waiting: { label: "Has a question", colour: "oc-warn", controls: [] },
  paused: { label: "Paused", colour: "", controls: ["start", "resume"] },
  broken: { label: "Broken", colour: "oc-bad", controls: [] },
  unsaved: { label: "Removed", colour: "", controls: [] }, // while it was being listed
});
const STRANDED = { ...STATUSES.scheduled, label: "Will not run", colour: "oc-warn" };
const CARDS = ".ocd-duty, section";
/** Buttons that take each other's place. @type {Record<string, string>} */
const OPPOSITES = {
  "Run now": "Stop",
  Pause: "Resume",
  Resume: "Pause",
  "Earlier runs": "Only the last run",
  "Only the last run": "Earlier runs",
};

/** A duty may be called the same as a department. @param {Element} card */
const cardName = (card) => `${card.tagName} ${card.ariaLabel}`;

/** @param {Element} control */
const controlName = (control) => control.ariaLabel ?? control.textContent ?? "";

/** @param {Protocol.DutyCard} duty */
export const hasFailed = (duty) => duty.status === "broken" || Boolean(duty.last_run?.failed);

/** @param {string} text */
const badge = (text, colour = "") => span(`oc-badge ${colour}`, text);

/** @param {string} folder */
const pathLine = (folder) => make("div", { class: "ocd-hint ocd-path", title: folder }, folder);

/** What it is allowed beyond its folder. @param {Protocol.DutyCard} duty */
function accessLine({ hosts, connectors }) {
  const reaches = hosts.length ? `Reaches ${hosts.join(", ")}` : "";
  const uses = connectors.length ? `Uses ${connectors.join(", ")}` : "";
  return div("ocd-hint ocd-access", dotted(reaches, uses));
}

/** How a run ended. One that was cut short may have changed files. @param {Protocol.RunLine} run */
function badgesOf({ status, failed, refused, files_changed }) {
  const badges = [badge(status, failed ? "oc-bad" : "")];
  if (refused && status !== "refused") badges.push(badge(`${refused} refused`, "oc-warn"));
  if (files_changed) badges.push(badge(counted(files_changed, "file")));
  return badges;
}

/** @param {Protocol.DutyCard} duty */
function answerGiven({ answer, status }) {
  const use = status === "running" ? "This run has it." : "The next run is given it.";
  const text = make("p", { class: "ocd-task" }, answer);
  return div("ocd-answered", div("ocd-hint", `You answered. ${use}`), text);
}

/** Departments, with their duties, questions and past runs. */
export class DutiesPane {
  #cards = make("div");
  #form = make("div");
  node = div("ocd-duties", this.#cards, this.#form);
  #dashboard;
  /**
   * Answers being typed, by duty. They outlast the cards, which every change redraws.
   * @type {Map<string, HTMLTextAreaElement>}
   */
  #answers = new Map();
  /** The runs of the duties whose history is open. @type {Map<string, Protocol.RunLine[]>} */
  #histories = new Map();
  /** @type {Protocol.DutiesOverview} */
  #overview = { departments: [], duties: [] };
  /** The button that opened the form. @type {Place | undefined} */
  #opener;

  /** @param {Dashboard} dashboard */
  constructor(dashboard) {
    this.#dashboard = dashboard;
  }

  /** @param {Protocol.DutiesOverview} overview */
  show(overview) {
    if (overview === this.#overview) return;
    this.#overview = overview;
    this.#draw();
    for (const name of this.#histories.keys()) this.#loadHistory(name);
  }

  /** @param {string} duty */
  focusAnswer(duty) {
    this.#closeForm();
    this.#answers.get(duty)?.focus();
  }

  #draw() {
    const menu = this.#cards.querySelector(".oc-menu:popover-open");
    if (menu) {
      // It would go with its card, from under the pointer.
      menu.addEventListener("toggle", this.#drawAfterMenu);
      return;
    }
    const { departments } = this.#overview;
    const focused = document.activeElement;
    const place = this.#placeOf(focused);
    const add = textButton("New department", () => this.#editDepartment());
    this.#cards.replaceChildren(
      div("ocd-lead", hintParagraph(INTRODUCTION), add),
      ...departments.map((department) => this.#department(department)),
      this.#otherDuties(),
    );
    if (!place) return;
    const again = focused?.isConnected ? focused : this.#controlAt(place);
    if (again instanceof HTMLElement) moveFocus(again);
  }

  #drawAfterMenu = () => this.#draw();

  /**
   * By card and name, as a run that ends adds buttons and would turn Pause into Run now.
   * @param {Element | null} control
   * @returns {Place | undefined}
   */
  #placeOf(control) {
    if (!control || !this.#cards.contains(control)) return undefined;
    const card = control.closest(CARDS);
    const inside = card && this.#cards.contains(card) ? card : this.#cards;
    return { card: cardName(inside), name: controlName(control) };
  }

  /** If it has gone, its card's menu button, which starts nothing. @param {Place} place */
  #controlAt({ card, name }) {
    const cards = [...this.#cards.querySelectorAll(CARDS)];
    const found = cards.find((each) => cardName(each) === card);
    const controls = [...(found ?? this.#cards).querySelectorAll("button")];
    /** @param {string | undefined} wanted */
    const named = (wanted) => controls.find((control) => controlName(control) === wanted);
    if (!found) return controls[0];
    const menuButton = named(`Actions for ${found.ariaLabel}`);
    return named(name) ?? named(OPPOSITES[name]) ?? menuButton ?? controls[0];
  }

  #otherDuties() {
    const { departments, duties } = this.#overview;
    const others = duties.filter((duty) =>
      departments.every(({ name }) => name !== duty.department),
    );
    const title = departments.length ? "Other duties" : "Duties";
    const add = textButton("New duty in a folder", () => this.#editDuty(""), "link");
    const heading = div("ocd-lead", make("h3", {}, title), add);
    const cards = others.map((duty) => this.#duty(duty));
    return make("section", { "aria-label": title }, heading, ...cards);
  }

  /** @param {Protocol.DepartmentCard} department */
  #department(department) {
    const { name, folder } = department;
    const remove = () =>
      this.#remove({ type: "RemoveDepartment", name }, "Its folder and its chats stay.");
    const more = iconButton("more", `Actions for ${name}`, () =>
      openMenu(more, [
        { label: "Edit", run: () => this.#editDepartment(department) },
        { label: "Remove", run: remove },
      ]),
    );
    const newChat = () => this.#dashboard.openChat({ type: "NewChat", department: name });
    const heading = div(
      "ocd-lead",
      make("div", {}, make("h3", {}, name), pathLine(folder)),
      textButton("New chat", newChat, "link"),
      textButton("New duty", () => this.#editDuty(name), "link"),
      more,
    );
    const duties = this.#overview.duties.filter((duty) => duty.department === name);
    const cards = duties.map((duty) => this.#duty(duty));
    return make("section", { "aria-label": name }, heading, ...cards);
  }

  /** @param {Protocol.DutyCard} duty */
  #duty(duty) {
    const { name, department, folder } = duty;
    const { label, colour, controls } =
      duty.stranded && duty.status === "scheduled" ? STRANDED : STATUSES[duty.status];
    const { send } = this.#dashboard;
    const buttons = controls.map((action) =>
      textButton(CONTROL_LABELS[action], () => send({ type: "ControlDuty", name, action })),
    );
    const removal = "Its notes go with it. Past runs stay listed.";
    const remove = () => this.#remove({ type: "ControlDuty", name, action: "remove" }, removal);
    const items = [{ label: "Remove", run: remove }];
    // The brief's summary has neither, and nor has a duty that cannot be read.
    if (department || folder) {
      items.unshift({ label: "Edit", run: async () => this.#editDuty(department ?? "", duty) });
    }
    const more = iconButton("more", `Actions for ${name}`, () => openMenu(more, items));
    const heading = make("div", {}, make("b", {}, name), " ", badge(label, colour));
    const when = duty.next_run && dayAndTime(duty.next_run, { timeZoneName: "short" });
    const next = when && `${duty.stranded ? "due" : "next"} ${when}`;
    const card = make(
      "div",
      { class: "ocd-duty", role: "group", "aria-label": name },
      div("ocd-lead", heading, ...buttons, more),
      div("ocd-hint", dotted(duty.schedule_text, next)),
      pathLine(folder),
      accessLine(duty),
      make("p", { class: "ocd-task" }, duty.task ?? ""),
      problemLine(duty.problem || duty.stranded),
    );
    if (duty.question) card.append(this.#question(duty));
    else this.#answers.delete(name);
    if (duty.answer) card.append(answerGiven(duty));
    if (duty.last_run) card.append(this.#runs(name, duty.last_run));
    return card;
  }

  /** @param {Protocol.DutyCard} duty */
  #question({ name, question }) {
    const box =
      this.#answers.get(name) ??
      make("textarea", { class: "oc-input", rows: "2", "aria-label": "Your answer" });
    this.#answers.set(name, box);
    const { send, say } = this.#dashboard;
    /** @param {boolean} now */
    const answer = async (now) => {
      const reply = await send({ type: "AnswerDuty", name, text: box.value, run_now: now });
      const use = now ? ", and has started." : " for its next run.";
      if (reply !== undefined) say(`${name} has your answer${use}`);
    };
    const buttons = div(
      "ocd-buttons",
      textButton("Answer and run now", () => answer(true), "primary"),
      textButton("Answer for the next run", () => answer(false)),
    );
    return div("ocd-question", make("p", {}, question), box, buttons);
  }

  /** @type {(duty: string, last: Protocol.RunLine) => HTMLElement} */
  #runs(duty, last) {
    const history = this.#histories.get(duty);
    const lines = (history ?? [last]).map((run) => {
      const onclick = () => this.#dashboard.openChat({ type: "OpenRun", duty, run: run.id });
      return make(
        "button",
        { type: "button", class: "ocd-run", title: run.said, onclick },
        span("ocd-hint", dayAndTime(run.started)),
        ...badgesOf(run),
        span("ocd-title", run.said),
        span("ocd-hint", run.cost),
      );
    });
    const toggle = () => (this.#histories.delete(duty) ? this.#draw() : this.#loadHistory(duty));
    const label = history ? "Only the last run" : "Earlier runs";
    return div("ocd-runs", ...lines, textButton(label, toggle, "link"));
  }

  /** @param {string} name */
  async #loadHistory(name) {
    const runs = await this.#dashboard.send({ type: "GetDutyHistory", name });
    if (runs) this.#histories.set(name, runs);
    this.#draw();
  }

  /** @param {Protocol.DepartmentCard} [department] */
  async #editDepartment(department) {
    const form = departmentForm(this.#dashboard, this.#closeForm, department);
    this.#showForm(await this.#dashboard.attempt(form));
  }

  /** @type {(department: string, duty?: Protocol.DutyCard) => void} */
  #editDuty(department, duty) {
    this.#showForm(dutyForm(this.#dashboard, this.#closeForm, department, duty));
  }

  /** @param {HTMLFormElement} [form] */
  #showForm(form) {
    if (form) this.#opener = this.#placeOf(document.activeElement);
    this.#cards.hidden = Boolean(form);
    this.#form.replaceChildren(form ?? "");
    const next = form
      ? form.querySelector(".oc-input:not([readonly])")
      : this.#controlAt(this.#opener ?? { card: "", name: "" });
    if (next instanceof HTMLElement) moveFocus(next);
  }

  #closeForm = () => this.#showForm();

  /**
   * @param {Protocol.RemoveDepartment | Protocol.ControlDuty} command
   * @param {string} text
   */
  async #remove(command, text) {
    const question = { title: `Remove ${command.name}?`, text, verb: "Remove" };
    if (await confirmIn(this.#dashboard.root, question)) this.#dashboard.send(command);
  }
}
