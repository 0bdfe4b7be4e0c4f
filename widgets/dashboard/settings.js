import {
  busyLine,
  choiceOf,
  formField,
  messageOf,
  problemLine,
  textButton,
} from "./parts.js";
import { make } from "../shared/dom.js";

/** @typedef {import("./parts.js").Desk} Desk */

/** @param {Desk} desk */
export async function settingsPane(desk) {
  const settings = await desk.ask("describe_settings");
  const claude = make("div", { class: "ocd-claude" });
  const file = make(
    "p",
    { class: "ocd-hint" },
    "Kept in ",
    make("code", {}, settings.path),
    ", which you may edit.",
  );
  if (settings.problem) return [problemLine(settings.problem), file];

  /**
   * A field that saves itself, and names a mistake where it was made.
   * @param {string} label
   * @param {HTMLInputElement | HTMLSelectElement} control
   * @param {Node | string} hint
   * @param {() => unknown} [then]
   */
  const saving = (label, control, hint, then) => {
    const [field, problem] = [formField(label, control, hint), problemLine()];
    control.addEventListener("change", async () => {
      try {
        await desk.ask("change_setting", { key: control.name, value: control.value });
        problem.textContent = "";
        desk.say("Saved.");
        then?.();
      } catch (error) {
        problem.textContent = messageOf(error);
      }
      control.ariaInvalid = String(Boolean(problem.textContent));
    });
    field.append(problem);
    return field;
  };
  /** @type {(name: string, placeholder: string) => HTMLInputElement} */
  const input = (name, placeholder) =>
    make("input", { name, placeholder, value: String(settings[name]), spellcheck: "false" });

  const modeNames = Object.fromEntries(Object.keys(settings.modes).map((mode) => [mode, mode]));
  const mode = choiceOf("mode", modeNames, settings.mode);
  const modeHint = make("span", {}, settings.modes[settings.mode]);
  mode.addEventListener("change", () => modeHint.replaceChildren(settings.modes[mode.value]));
  const search = (again = true) => showClaude(desk, claude, again);
  search(false);
  return [
    saving(
      "Folder for new chats",
      input("folder", settings.usual_folder),
      "If empty, the kernel's current folder.",
    ),
    saving("Default mode", mode, modeHint),
    saving("Days to list", input("dashboard_days", "30"), "Chats are listed however old they are."),
    make("h3", {}, "Claude Code"),
    claude,
    make(
      "div",
      { class: "ocd-buttons" },
      textButton("Search again", () => search()),
    ),
    saving(
      "Path to claude",
      input("claude", "Found for you"),
      "Only needed to choose another.",
      search,
    ),
    make("h3", {}, "Notifications"),
    notificationSetting(),
    file,
  ];
}

/**
 * @param {Desk} desk
 * @param {HTMLElement} node
 * @param {boolean} again
 */
async function showClaude(desk, node, again) {
  node.replaceChildren(busyLine("Looking for claude…"));
  const found = await desk
    .ask("describe_claude", { again })
    .catch((error) => ({ problem: messageOf(error) }));
  if (found.problem) return node.replaceChildren(problemLine(found.problem));
  const facts = {
    Version: found.version,
    Path: found.path,
    Found: found.source,
    "Signed in": found.account,
  };
  const lines = Object.entries(facts).flatMap(([name, value]) => [
    make("dt", {}, name),
    make("dd", {}, value),
  ]);
  /** @type {string[]} */
  const warnings = found.warnings;
  node.replaceChildren(
    make("dl", {}, ...lines),
    ...warnings.map((text) => make("p", { class: "ocd-warning" }, text)),
  );
}

function notificationSetting() {
  const node = make("div", { class: "ocd-notifying" });
  const show = () => {
    const allow = textButton("Allow notifications", () =>
      Notification.requestPermission().then(show),
    );
    const parts = {
      default: ["Hear when an agent needs you while this page is in the background.", allow],
      granted: ["On. One comes when an agent needs you while this page is in the background."],
      denied: ["Off. The browser blocks them for this site; its site settings can allow them."],
    };
    node.replaceChildren(...parts[globalThis.Notification?.permission ?? "denied"]);
  };
  show();
  return node;
}
