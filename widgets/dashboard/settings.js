import { div, make } from "../shared/dom.js";
import { busyLine, formField, hintParagraph, problemLine, select, textButton } from "./elements.js";

/** @import { Dashboard } from "./types.js" */

/** @param {Dashboard} dashboard */
export async function settingsPane(dashboard) {
  const { path, problem, values, modes, usual_folder } = await dashboard.ask({
    type: "GetSettings",
  });
  const file = hintParagraph("Kept in ", make("code", {}, path), ", which you may edit.");
  if (problem) return [problemLine(problem), file];

  const claude = div("ocd-claude");
  const findClaude = async (again = true) => {
    claude.replaceChildren(busyLine("Looking for claude…"));
    const found = dashboard.ask({ type: "FindClaude", again });
    claude.replaceChildren(...(await found.then(claudeFacts, (error) => [problemLine(error)])));
  };
  findClaude(false);

  /**
   * A field that saves itself, and names a mistake where it was made.
   * @param {Protocol.ChangeSetting["key"]} key
   * @param {string} label
   * @param {HTMLInputElement | HTMLSelectElement} control
   * @param {Node | string} hint
   */
  const saving = (key, label, control, hint) => {
    const mistake = problemLine();
    control.value = values[key];
    control.addEventListener("change", async () => {
      const saved = dashboard.ask({ type: "ChangeSetting", key, value: control.value });
      mistake.textContent = await saved.catch((error) => error.message);
      control.ariaInvalid = String(Boolean(mistake.textContent));
      if (mistake.textContent) return;
      dashboard.say("Saved.");
      if (key === "claude") findClaude();
    });
    const field = formField(label, control, hint);
    field.append(mistake);
    return field;
  };
  /** @param {string} placeholder */
  const input = (placeholder) => make("input", { placeholder, spellcheck: "false" });

  /** @type {Record<string, string>} */
  const meanings = modes;
  const choices = Object.keys(modes).map((name) => [name, name]);
  const mode = select(choices, values.mode);
  const meaning = make("span", {}, meanings[values.mode]);
  mode.addEventListener("change", () => meaning.replaceChildren(meanings[mode.value]));
  const searchAgain = textButton("Search again", () => findClaude());
  const folderHint = "If empty, that of the notebook.";
  return [
    saving("folder", "Folder for new chats", input(usual_folder), folderHint),
    saving("mode", "Default mode", mode, meaning),
    saving("dashboard_days", "Days to list", input("30"), "Chats are listed however old they are."),
    make("h3", {}, "Claude Code"),
    claude,
    div("ocd-buttons", searchAgain),
    saving("claude", "Path to claude", input("Found for you"), "Only needed to choose another."),
    make("h3", {}, "Notifications"),
    notificationSetting(),
    file,
  ];
}

/** @param {Protocol.FoundClaude} found */
function claudeFacts({ facts, warnings }) {
  const list = make("dl");
  for (const [label, fact] of Object.entries(facts)) {
    list.append(make("dt", {}, label), make("dd", {}, fact));
  }
  return [list, ...warnings.map((text) => make("p", { class: "ocd-warning" }, text))];
}

function notificationSetting() {
  const node = div("ocd-notifying");
  const allow = textButton("Allow notifications", () =>
    Notification.requestPermission().then(show),
  );
  const parts = {
    default: ["Hear when an agent needs you while this page is in the background.", allow],
    granted: ["On. One comes when an agent needs you while this page is in the background."],
    denied: ["Off. The browser blocks them for this site; its site settings can allow them."],
  };
  const show = () =>
    node.replaceChildren(...parts[globalThis.Notification?.permission ?? "denied"]);
  show();
  return node;
}
