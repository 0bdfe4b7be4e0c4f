import { div, make } from "../shared/dom.js";
import { formField, problemLine, select, textButton } from "./elements.js";

/** @import { Dashboard } from "./types.js" */

const INSTRUCTIONS_HINT = "Every chat and duty of the department is given these.";
const SCHEDULE_HINT =
  "Such as “weekdays at 7:30”, “every 2 hours” or a cron line. Times are the Jupyter " +
  "server's, unless you add a zone such as Europe/Dublin.";
const HOSTS_HINT = "Such as api.example.com, *.example.org. Its commands reach no others.";
const CONNECTORS_HINT = "MCP servers, with commas between them. All their tools run unasked.";

/** @param {{name: string}} [existing] */
const nameInput = (existing) =>
  make("input", { value: existing?.name, required: true, readonly: Boolean(existing) });

/** @param {string[]} [names] */
const namesInput = (names = []) => make("input", { value: names.join(", "), spellcheck: "false" });

/** @param {number} value */
const amountInput = (value) =>
  make("input", { type: "number", min: "0", step: "any", value: String(value), required: true });

/**
 * @param {Dashboard} dashboard
 * @param {() => void} done
 * @param {Protocol.DepartmentCard} [department] None for a new one.
 */
export async function departmentForm(dashboard, done, department) {
  const { modes } = await dashboard.ask({ type: "GetSettings" });
  const choices = Object.entries(modes).map(([mode, meaning]) => [mode, `${mode}: ${meaning}`]);
  const name = nameInput(department);
  const instructions = make("textarea", { rows: "5" }, department?.instructions ?? "");
  const folder = make("input", { value: department?.folder, spellcheck: "false" });
  const mode = select([["", "The default mode"], ...choices], department?.mode ?? "");
  const fields = [
    formField("Name", name),
    formField("Standing instructions", instructions, INSTRUCTIONS_HINT),
    formField("Folder", folder, "If empty, a folder of that name in the workspace."),
    formField("Mode", mode),
  ];
  const save = () =>
    dashboard.ask({
      type: "SaveDepartment",
      name: name.value,
      instructions: instructions.value,
      folder: folder.value,
      mode: mode.value,
      new: !department,
    });
  return savingForm(department ? `Edit ${department.name}` : "New department", fields, save, done);
}

/**
 * @param {Dashboard} dashboard
 * @param {() => void} done
 * @param {string} department Empty for a duty that has only a folder.
 * @param {Protocol.DutyCard} [duty] None for a new one.
 */
export function dutyForm(dashboard, done, department, duty) {
  const isNotebook = duty && !duty.task;
  const name = nameInput(duty);
  const task = make("textarea", { rows: "4", required: true }, duty?.task ?? "");
  const folder = make("input", { value: duty?.folder, required: !department, spellcheck: "false" });
  const schedule = make("input", { value: duty?.schedule, required: true });
  const escalate = make("input", { value: duty?.escalate });
  const minutes = amountInput(duty?.minutes ?? 30);
  const dollars = amountInput(duty?.budget_usd ?? 2);
  const share = duty?.ceiling ?? 1;
  const limits = [...new Set([0.5, 0.6, 0.7, 0.8, 0.9, share])].filter((limit) => limit < 1);
  /** @param {number} limit */
  const percentOf = (limit) => Number((100 * limit).toPrecision(12));
  const planUse = select(
    [
      ...limits
        .sort((a, b) => a - b)
        .map((limit) => [`${limit}`, `Until ${percentOf(limit)} % is used`]),
      ["1", "Until it is used up"],
      ["overage", "Also on paid extra usage"],
    ],
    duty?.overage ? "overage" : `${share}`,
  );
  const hosts = namesInput(duty?.hosts);
  const connectors = namesInput(duty?.connectors);
  const fields = [
    formField("Name", name),
    isNotebook ? "" : formField("Task", task, "It runs unattended, in the sandbox."),
    formField("Folder", folder, department && "If empty, the department's folder."),
    formField("Schedule", schedule, SCHEDULE_HINT),
    formField("When to stop and ask you", escalate),
    div(
      "ocd-pair",
      formField("Minutes for each run", minutes),
      formField("Dollars for each run", dollars),
    ),
    formField("How far it may use your plan", planUse, "Beyond that, a run waits for the reset."),
    formField("Hosts it may reach", hosts, HOSTS_HINT),
    formField("Connectors it may use", connectors, CONNECTORS_HINT),
  ];
  const save = () =>
    dashboard.ask({
      type: "SaveDuty",
      name: name.value,
      task: isNotebook ? null : task.value,
      department,
      folder: folder.value,
      hosts: hosts.value.split(/[\s,]+/),
      connectors: connectors.value.split(","),
      schedule: schedule.value,
      escalate: escalate.value,
      minutes: minutes.valueAsNumber,
      budget_usd: dollars.valueAsNumber,
      ceiling: planUse.value === "overage" ? 1 : Number(planUse.value),
      overage: planUse.value === "overage",
      new: !duty,
    });
  const title = duty ? `Edit ${duty.name}` : `New duty in ${department || "a folder"}`;
  return savingForm(title, fields, save, done);
}

/**
 * A form that stays, with all that was typed, when the kernel refuses it.
 * @param {string} title
 * @param {(Node | string)[]} fields
 * @param {() => Promise<unknown>} save
 * @param {() => void} done
 */
function savingForm(title, fields, save, done) {
  const problem = problemLine();
  const submit = make("button", { type: "submit", class: "oc-button oc-primary" }, "Save");
  const form = make("form", { "aria-label": title }, make("h3", {}, title), ...fields, problem);
  form.append(div("ocd-buttons", submit, textButton("Cancel", done)));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    save().then(done, (error) => problem.replaceChildren(error.message));
  });
  return form;
}
