import { choiceOf, formField, messageOf, problemLine, textButton } from "./parts.js";
import { make } from "../shared/dom.js";

/**
 * @typedef {import("./parts.js").Desk} Desk
 * @typedef {import("./store.js").Department} Department
 * @typedef {import("./store.js").Duty} Duty
 */

/**
 * @param {Desk} desk
 * @param {Department | null} department Null for a new one.
 * @param {() => void} done
 */
export async function departmentForm(desk, department, done) {
  const { modes } = await desk.ask("describe_settings");
  const modeLabels = Object.entries(modes).map(([mode, meaning]) => [mode, `${mode}: ${meaning}`]);
  const { name = "", folder = "", mode = "", instructions = "" } = department ?? {};
  const fields = [
    formField(
      "Name",
      make("input", { name: "name", value: name, required: true, readonly: !!department }),
    ),
    formField(
      "Standing instructions",
      make("textarea", { name: "instructions", rows: "5" }, instructions),
      "Every chat and duty of the department is given these.",
    ),
    formField(
      "Folder",
      make("input", { name: "folder", value: folder, spellcheck: "false" }),
      "If empty, a folder of that name in the workspace.",
    ),
    formField(
      "Mode",
      choiceOf("mode", { "": "The default mode", ...Object.fromEntries(modeLabels) }, mode),
    ),
  ];
  const save = (/** @type {object} */ values) =>
    desk.ask("save_department", { ...values, new: !department });
  return savingForm(department ? `Edit ${name}` : "New department", fields, save, done);
}

/**
 * @param {Desk} desk
 * @param {string} department
 * @param {Duty | null} duty Null for a new one.
 * @param {() => void} done
 */
export function dutyForm(desk, department, duty, done) {
  /** @type {(name: string, value: number) => HTMLInputElement} */
  const amount = (name, value) =>
    make("input", {
      name,
      type: "number",
      min: "0",
      step: "any",
      value: String(value),
      required: true,
    });
  const task = make("textarea", { name: "task", rows: "4", required: true }, duty?.task ?? "");
  const fields = [
    formField(
      "Name",
      make("input", { name: "name", value: duty?.name, required: true, readonly: !!duty }),
    ),
    ...(duty && !duty.task
      ? []
      : [formField("Task", task, "It runs unattended, in the department's folder.")]),
    formField(
      "Schedule",
      make("input", { name: "schedule", value: duty?.schedule, required: true }),
      "Such as “weekdays at 7:30”, “every 2 hours” or a cron line. Times are the Jupyter " +
        "server's, unless you add a zone such as Europe/Dublin.",
    ),
    formField(
      "When to stop and ask you",
      make("input", { name: "escalate", value: duty?.escalate }),
    ),
    make(
      "div",
      { class: "ocd-pair" },
      formField("Minutes for each run", amount("minutes", duty?.minutes ?? 30)),
      formField("Dollars for each run", amount("budget_usd", duty?.budget_usd ?? 2)),
    ),
  ];
  const save = (/** @type {object} */ values) =>
    desk.ask("save_duty", { ...values, department, new: !duty });
  return savingForm(duty ? `Edit ${duty.name}` : `New duty in ${department}`, fields, save, done);
}

/**
 * A form that stays, with all that was typed, when the kernel refuses it.
 * @param {string} title
 * @param {HTMLElement[]} fields
 * @param {(values: object) => Promise<unknown>} save
 * @param {() => void} done
 */
function savingForm(title, fields, save, done) {
  const problem = problemLine();
  const submit = make("button", { type: "submit", class: "oc-button oc-primary" }, "Save");
  const buttons = make("div", { class: "ocd-buttons" }, submit, textButton("Cancel", done));
  const form = make(
    "form",
    { "aria-label": title },
    make("h3", {}, title),
    ...fields,
    problem,
    buttons,
  );
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    save(Object.fromEntries(new FormData(form))).then(done, (error) => {
      problem.textContent = messageOf(error);
    });
  });
  return form;
}
