import { departmentForm, dutyForm } from "./forms.js";
import { confirmIn, countOf, dayAndTime, problemLine, textButton } from "./parts.js";
import { iconButton, make } from "../shared/dom.js";
import { moveFocus } from "../shared/focus.js";
import { openMenu } from "../shared/menu.js";

/**
 * @typedef {import("./parts.js").Desk} Desk
 * @typedef {import("./store.js").Department} Department
 * @typedef {import("./store.js").Duty} Duty
 * @typedef {import("./store.js").Run} Run
 */

const DUTY_BADGES = {
  scheduled: ["Scheduled", ""],
  running: ["Running", "oc-info"],
  waiting: ["Has a question", "oc-warn"],
  paused: ["Paused", ""],
  broken: ["Broken", "oc-bad"],
};

/** @param {Duty} duty */
export const hasFailed = (duty) => duty.status === "broken" || Boolean(duty.last_run?.failed);

/**
 * How a run ended. One that was cut short may still have changed files.
 * @param {Pick<Run, "status" | "failed" | "refused" | "files_changed">} run
 */
function badgesOf({ status, failed, refused, files_changed }) {
  const badges = [[status, failed ? "oc-bad" : ""]];
  if (refused && status !== "refused") badges.push([`${refused} refused`, "oc-warn"]);
  if (files_changed) badges.push([countOf(files_changed, "file"), ""]);
  return badges.map(([text, colour]) => make("span", { class: `oc-badge ${colour}` }, text));
}

/**
 * @param {string} answer
 * @param {Duty["status"]} status
 */
function answerGiven(answer, status) {
  const use = status === "running" ? "This run has it." : "The next run is given it.";
  return make(
    "div",
    { class: "ocd-answered" },
    make("div", { class: "ocd-hint" }, `You answered. ${use}`),
    make("p", { class: "ocd-task" }, answer),
  );
}

/** Departments, with their duties, questions and past runs. */
export class DutiesPane {
  #overview = make("div");
  #form = make("div");
  node = make("div", { class: "ocd-work" }, this.#overview, this.#form);
  #desk;
  #drawn = "";
  /** Answers being typed, by duty. They outlast the cards, which every change redraws. */
  #answers = new Map();
  /** The runs of the duties whose history is open. @type {Map<string, Run[]>} */
  #histories = new Map();
  /** @type {{departments: Department[], duties: Duty[]}} */
  #work = { departments: [], duties: [] };

  /** @param {Desk} desk */
  constructor(desk) {
    this.#desk = desk;
  }

  /** @param {{departments: Department[], duties: Duty[]}} work */
  show({ departments, duties }) {
    const text = JSON.stringify([departments, duties]);
    if (text === this.#drawn) return;
    [this.#drawn, this.#work] = [text, { departments, duties }];
    this.#draw();
    for (const name of this.#histories.keys()) this.#loadHistory(name);
  }

  /** @param {string} duty */
  focusAnswer(duty) {
    this.#showForm(null);
    this.#answers.get(duty)?.focus();
  }

  newDepartment() {
    this.#editDepartment(null);
  }

  #draw() {
    const { departments, duties } = this.#work;
    const focused = document.activeElement;
    const controls = () => [...this.#overview.querySelectorAll("button, textarea")];
    const place = focused ? controls().indexOf(focused) : -1;
    const others = duties.filter(
      (duty) => !departments.some(({ name }) => name === duty.department),
    );
    const what =
      "A department is a folder with standing instructions. Its duties run on a schedule, " +
      "and stop to ask when they need you.";
    this.#overview.replaceChildren(
      make(
        "div",
        { class: "ocd-lead" },
        make("p", { class: "ocd-hint" }, what),
        textButton("New department", () => this.newDepartment()),
      ),
      ...departments.map((department) => this.#department(department)),
      ...(others.length
        ? [make("section", {}, make("h3", {}, "Other duties"), ...others.map((d) => this.#duty(d)))]
        : []),
    );
    const again = focused?.isConnected ? focused : (controls()[place] ?? controls().at(-1));
    if (place >= 0 && again instanceof HTMLElement) moveFocus(again);
  }

  /** @param {Department} department */
  #department(department) {
    const { name, folder } = department;
    const more = iconButton("more", `Actions for ${name}`, () =>
      openMenu(more, [
        { label: "Edit", run: () => this.#editDepartment(department) },
        {
          label: "Remove",
          run: () => this.#remove(name, "Its folder and its chats stay.", "remove_department"),
        },
      ]),
    );
    const heading = make(
      "div",
      { class: "ocd-lead" },
      make(
        "div",
        {},
        make("h3", {}, name),
        make("div", { class: "ocd-hint ocd-path", title: folder }, folder),
      ),
      textButton("New chat", () => this.#desk.openChat("new_chat", { department: name }), "link"),
      textButton("New duty", () => this.#editDuty(name, null), "link"),
      more,
    );
    const duties = this.#work.duties.filter((duty) => duty.department === name);
    return make(
      "section",
      { "aria-label": name },
      heading,
      ...duties.map((duty) => this.#duty(duty)),
    );
  }

  /** @param {Duty} duty */
  #duty(duty) {
    const { name, department, status, last_run: last } = duty;
    /** @type {(label: string, what: string) => HTMLElement} */
    const act = (label, what) => textButton(label, () => this.#ask("act_on_duty", { name, what }));
    const removal = "Its notes go with it. Past runs stay listed.";
    const more = iconButton("more", `Actions for ${name}`, () =>
      openMenu(more, [
        ...(department ? [{ label: "Edit", run: () => this.#editDuty(department, duty) }] : []),
        { label: "Remove", run: () => this.#remove(name, removal, "act_on_duty") },
      ]),
    );
    const buttons = {
      scheduled: () => [act("Run now", "start"), act("Pause", "pause")],
      running: () => [act("Stop", "stop")],
      paused: () => [act("Run now", "start"), act("Resume", "resume")],
      waiting: () => [],
      broken: () => [],
    }[status]();
    const [badge, colour] = DUTY_BADGES[status];
    const next = duty.next_run && dayAndTime(duty.next_run, { timeZoneName: "short" });
    const when = [duty.schedule_text, next && `next ${next}`];
    const card = make(
      "div",
      { class: "ocd-duty", role: "group", "aria-label": name },
      make(
        "div",
        { class: "ocd-lead" },
        make(
          "div",
          {},
          make("b", {}, name),
          " ",
          make("span", { class: `oc-badge ${colour}` }, badge),
        ),
        ...buttons,
        more,
      ),
      make("div", { class: "ocd-hint" }, when.filter(Boolean).join(" · ")),
      make("p", { class: "ocd-task" }, duty.task ?? ""),
      problemLine(duty.problem ?? ""),
    );
    if (duty.question) card.append(this.#question(name, duty.question));
    else this.#answers.delete(name);
    if (duty.answer) card.append(answerGiven(duty.answer, status));
    if (last) card.append(this.#runs(name, last));
    return card;
  }

  /**
   * @param {string} name
   * @param {string} question
   */
  #question(name, question) {
    const box =
      this.#answers.get(name) ??
      make("textarea", { class: "oc-input", rows: "2", "aria-label": "Your answer" });
    this.#answers.set(name, box);
    /** @param {boolean} now */
    const answer = (now) => async () => {
      const request = this.#desk.ask("answer_duty", { name, text: box.value, run_now: now });
      if (!(await this.#desk.attempt(request.then(() => true)))) return;
      this.#desk.say(`${name} has your answer${now ? ", and has started." : " for its next run."}`);
    };
    const buttons = [
      textButton("Answer and run now", answer(true), "primary"),
      textButton("Answer for the next run", answer(false)),
    ];
    return make(
      "div",
      { class: "ocd-question" },
      make("p", {}, question),
      box,
      make("div", { class: "ocd-buttons" }, ...buttons),
    );
  }

  /**
   * @param {string} name
   * @param {Run} last
   */
  #runs(name, last) {
    const history = this.#histories.get(name);
    const toggle = () => (this.#histories.delete(name) ? this.#draw() : this.#loadHistory(name));
    const lines = (history ?? [last]).map(({ id, started, said, cost, ...run }) =>
      make(
        "button",
        {
          type: "button",
          class: "ocd-run",
          title: said,
          onclick: () => this.#desk.openChat("open_run", { name, id }),
        },
        make("span", { class: "ocd-hint" }, dayAndTime(started)),
        ...badgesOf(run),
        make("span", { class: "ocd-title" }, said),
        make("span", { class: "ocd-hint" }, cost),
      ),
    );
    return make(
      "div",
      { class: "ocd-runs" },
      ...lines,
      textButton(history ? "Only the last run" : "Earlier runs", toggle, "link"),
    );
  }

  /** @param {string} name */
  async #loadHistory(name) {
    const runs = await this.#ask("duty_history", { name });
    if (runs) this.#histories.set(name, runs);
    this.#draw();
  }

  /** @param {Department | null} department */
  async #editDepartment(department) {
    const form = departmentForm(this.#desk, department, () => this.#showForm(null));
    this.#showForm((await this.#desk.attempt(form)) ?? null);
  }

  /**
   * @param {string} department
   * @param {Duty | null} duty
   */
  #editDuty(department, duty) {
    this.#showForm(dutyForm(this.#desk, department, duty, () => this.#showForm(null)));
  }

  /** @param {HTMLFormElement | null} form */
  #showForm(form) {
    this.#overview.hidden = form !== null;
    this.#form.replaceChildren(form ?? "");
    const first = this.node.querySelector(form ? "form .oc-input:not([readonly])" : "button");
    if (first instanceof HTMLElement) moveFocus(first);
  }

  /**
   * @param {string} name
   * @param {string} text
   * @param {string} action
   */
  async #remove(name, text, action) {
    const agreed = await confirmIn(this.#desk.root, {
      title: `Remove ${name}?`,
      text,
      verb: "Remove",
    });
    if (agreed) this.#ask(action, { name, what: "remove" });
  }

  /** @type {import("./parts.js").Desk["ask"]} */
  #ask = (action, data) => this.#desk.attempt(this.#desk.ask(action, data));
}
