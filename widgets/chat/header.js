import { Completer } from "./completer.js";
import { button, div, icon, iconButton, make, moveFocus } from "../shared/dom.js";
import { exportMenu } from "../shared/export.js";
import { ModelButton } from "./model-button.js";
import { openMenu } from "../shared/menu.js";

/** @type {(keyof Protocol.ViewState)[]} */
const SHOWN = [
  "title",
  "folder",
  "folder_is_open",
  "grants",
  "mode",
  "confined",
  "place",
  "place_note",
  "detached",
  "detach_label",
];

/** @param {string} mode */
export function modeName(mode) {
  return mode[0].toUpperCase() + mode.slice(1).replace("-", " ");
}

/** The title, the folder, the model, and what the agent may do. */
export class ChatHeader {
  #actions;
  /** @type {Protocol.ViewState | undefined} */
  #state;
  #drawn = "";
  #title = button("oc-tool oc-title", () => this.#editTitle());
  #folder = button("oc-tool oc-folder", () => this.#editFolder());
  #grants = button("oc-tool oc-grants", () => this.#openGrants());
  #mode = button("oc-tool oc-mode", () => this.#openModes());
  #place = button("oc-tool oc-place", () => this.#openPlace());
  #confined = make("span");
  #export = iconButton("export", "Export", () => {
    const { ask } = this.#actions;
    exportMenu(this.#export, this.#actions, {
      exportAs: (suffix, draft) => ask({ type: "ExportChat", suffix, draft }),
      listInputs: () => ask({ type: "ListChatInputs" }),
    });
  });
  controls = div("oc-controls");
  node = div("oc-header");

  /**
   * @param {import("./view.js").Actions} actions
   * @param {HTMLElement} scripted
   * @param {HTMLElement} panelButton
   */
  constructor(actions, scripted, panelButton) {
    this.#actions = actions;
    this.model = new ModelButton(actions);
    this.#title.title = "Rename";
    const menus = [this.#grants, this.#place, this.#mode, this.#export];
    for (const opener of menus) opener.ariaHasPopup = "menu";
    const { isCompact, before = [], after = [] } = actions.frame ?? {};
    if (isCompact) {
      this.node.append(div("oc-names", ...before, this.#title, scripted, ...after));
      this.controls.append(this.#mode, this.#confined, this.#grants, this.#place, this.#folder);
      this.controls.append(this.#export, panelButton);
    } else {
      this.node.append(div("oc-names", this.#title, this.#folder), this.controls);
      this.controls.append(scripted, this.#confined, this.model.node, ...menus, panelButton);
    }
  }

  /** @param {Protocol.ViewState} state */
  update(state) {
    this.#state = state;
    this.model.update(state.model);
    this.#export.hidden = !state.turns;
    // Most updates are about the turn, and redrawing for each would delay its first words.
    const drawn = JSON.stringify(SHOWN.map((field) => state[field]));
    if (drawn !== this.#drawn) this.#draw(state);
    this.#drawn = drawn;
  }

  /** @param {Protocol.ViewState} state */
  #draw(state) {
    const { folder, folder_is_open, grants, mode } = state;
    this.#title.replaceChildren(make("span", {}, state.title || "New chat"));
    const name = folder.split(/[\\/]/).findLast(Boolean) ?? folder;
    this.#folder.replaceChildren(icon("folder"), make("span", {}, name));
    this.#folder.title = folder_is_open ? `${folder}\nChoose another folder` : folder;
    this.#folder.disabled = !folder_is_open;
    this.#grants.replaceChildren(`${grants.length} allowed`, icon("down"));
    this.#grants.hidden = !grants.length;
    this.#place.replaceChildren(make("span", {}, state.place), icon("down"));
    this.#place.title = state.place_note;
    this.#place.ariaLabel = `Runs in: ${state.place}`;
    // The panel has no kernel for a chat to come back to.
    this.#place.hidden = !state.detach_label || Boolean(this.#actions.frame && state.detached);
    this.#mode.replaceChildren(modeName(mode), icon("down"));
    this.#mode.title = state.modes[mode];
    this.#mode.ariaLabel = `Mode: ${modeName(mode)}`;
    this.#mode.dataset.mode = mode;
    this.#confined.hidden = state.confined === null;
    this.#confined.className = `oc-badge oc-confined ${state.confined ? "" : "oc-warn"}`;
    this.#confined.textContent = state.confined ? "Sandboxed" : "No sandbox";
    this.#confined.title = state.confined
      ? "Commands can write only in the folder, and ask before they reach the network."
      : "A command that runs can do anything that you can.";
  }

  #openModes() {
    if (!this.#state) return;
    const { mode, modes, kernel } = this.#state;
    const { act } = this.#actions;
    const names = /** @type {(typeof mode)[]} */ (Object.keys(modes));
    const choices = names.map((name) => ({
      label: modeName(name),
      hint: modes[name],
      checked: name === mode,
      run: () => act({ type: "SetMode", mode: name }),
    }));
    if (this.#actions.frame && !kernel) return openMenu(this.#mode, choices);
    openMenu(this.#mode, [
      ...choices,
      { heading: "From the next message" },
      {
        label: "Kernel tools",
        hint: "Claude can ask to see variables and to run code here.",
        checked: kernel,
        isSwitch: true,
        run: () => act({ type: "SetKernel", on: !kernel }),
      },
    ]);
  }

  #openPlace() {
    if (!this.#state) return;
    const { place_note, detached, detach_label } = this.#state;
    openMenu(this.#place, [
      { heading: place_note },
      {
        label: detach_label,
        hint: "It works on through restarts, and any dashboard can answer it.",
        checked: detached,
        isSwitch: true,
        run: () => this.#actions.act({ type: "Detach", on: !detached }),
      },
    ]);
  }

  #openGrants() {
    const items = (this.#state?.grants ?? []).map((grant) => ({
      label: `Revoke ${grant}`,
      run: () => this.#actions.act({ type: "Revoke", grant }),
    }));
    openMenu(this.#grants, [{ heading: "Allowed for this chat" }, ...items]);
  }

  #editTitle() {
    const field = make("input", { class: "oc-input", "aria-label": "Title" });
    field.value = this.#state?.title ?? "";
    editInPlace(this.#title, field, (title) => this.#actions.act({ type: "Rename", title }));
    field.select();
  }

  #editFolder() {
    const field = make("input", { class: "oc-input", "aria-label": "Folder", spellcheck: "false" });
    field.value = this.#state?.folder ?? "";
    /** @type {(typed: string) => import("./completer.js").Word} */
    const whole = (typed) => ({ trigger: "folder", typed, start: 0 });
    const { act, ask } = this.#actions;
    const save = (/** @type {string} */ folder) =>
      act({ type: "SetFolder", folder: folder.trim() });
    editInPlace(this.#folder, field, save, new Completer(field, whole, ask));
  }
}

/**
 * Put a field in a button's place. Enter or leaving saves, and Escape does not.
 * @param {HTMLElement} opener
 * @param {HTMLInputElement} field
 * @param {(value: string) => Promise<boolean>} save
 * @param {Completer} [completer]
 */
function editInPlace(opener, field, save, completer) {
  let saved = field.value;
  const finish = () => {
    if (field.value !== saved) save(field.value);
    saved = field.value;
    opener.hidden = false;
    completer?.list.remove();
    queueMicrotask(() => field.remove());
  };
  field.addEventListener("blur", finish, { once: true });
  field.addEventListener("keydown", async (event) => {
    if (event.isComposing || completer?.handleKey(event)) return;
    if (event.key !== "Enter" && event.key !== "Escape") return;
    event.preventDefault();
    const changed = field.value !== saved;
    saved = field.value;
    if (event.key === "Enter" && changed && !(await save(saved))) return; // let it be corrected
    opener.hidden = false;
    moveFocus(opener);
  });
  opener.after(field, completer?.list ?? "");
  field.focus();
  opener.hidden = true;
}
