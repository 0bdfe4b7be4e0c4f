import { button, div, make, moveFocus, span } from "../shared/dom.js";
import { keptField } from "../shared/drafts.js";
import { openMenu } from "../shared/menu.js";
import { listModels } from "./model-button.js";

/** @param {number} later */
function whatGoes(later) {
  if (!later) return "This takes back that turn. You can bring it back.";
  const others = later === 1 ? "the one after it" : `the ${later.toLocaleString()} after it`;
  return `This takes back that turn and ${others}. You can bring them back.`;
}

/** The menu of a prompt, and the card on which its retry is set up. */
export class RetryCard {
  node = make("div", { class: "oc-retry", hidden: true });
  #actions;
  /** @type {import("../shared/drafts.js").KeptDraft | undefined} */
  #kept;
  #dropDraft = () => {};

  /** @param {import("./view.js").Actions} actions */
  constructor(actions) {
    this.#actions = actions;
    this.node.addEventListener("keydown", (event) => event.key === "Escape" && this.close());
  }

  /**
   * @param {HTMLElement} anchor
   * @param {Protocol.PreviewRetry} turn
   */
  openMenu(anchor, turn) {
    const { act } = this.#actions;
    openMenu(anchor, [
      { label: "Edit and retry", run: () => act(turn) },
      { label: "Retry with another model", run: () => this.#showForModel(turn) },
      {
        label: "Fork from here",
        hint: "A new chat, up to this answer",
        run: () => act({ type: "Fork", after: turn.turn_id }),
      },
    ]);
  }

  /**
   * For `/rewind`.
   * @param {HTMLElement} anchor
   */
  async offerPrompts(anchor) {
    const { act, ask } = this.#actions;
    const prompts = await ask({ type: "ListPrompts" });
    if (!prompts.length) throw new Error("There is no message to go back to yet.");
    const items = prompts.map(({ turn_id, text }) => ({
      label: text,
      run: () => act({ type: "PreviewRetry", turn_id }),
    }));
    openMenu(anchor, [{ heading: "Go back to" }, ...items]);
  }

  /**
   * @param {Protocol.PreviewRetry} turn
   * @param {Protocol.ModelChoice[]} [models] to choose from
   */
  async show(turn, models) {
    const preview = await this.#actions.ask(turn);
    const prompt = make("textarea", { rows: "3", "aria-label": "Message to retry" });
    prompt.value = preview.prompt;
    this.#keep(prompt, turn.turn_id);
    const options = (models ?? []).map(({ value, displayName }) =>
      make("option", { value }, displayName || value),
    );
    const model = make("select", { class: "oc-input", "aria-label": "Model" }, ...options);
    const revert = make("input", { type: "checkbox", checked: true });
    const label = preview.is_at_work ? "Stop and retry" : "Retry";
    const confirm = make("button", { type: "submit", class: "oc-button oc-primary" }, label);

    /** @param {SubmitEvent} event */
    const onsubmit = async (event) => {
      event.preventDefault();
      if (confirm.ariaBusy) return;
      /** @type {Protocol.Retry} */
      const retry = {
        type: "Retry",
        turn_id: turn.turn_id,
        prompt: prompt.value === preview.prompt ? null : prompt.value.trim(),
        model: model.value || null,
        revert: revert.checked,
        stop: preview.is_at_work,
      };
      confirm.ariaBusy = "true";
      const hasBegun = await this.#actions.act({ type: "RetryDraft", retry });
      confirm.ariaBusy = null;
      if (hasBegun) this.close(); // else what was typed stays
    };
    const title = models ? "Retry with another model" : "Edit and retry";
    const changes = preview.reverts || "what these turns have changed";
    const mayRevert = preview.reverts || preview.is_at_work;
    const doubt = `It leaves what may not be the agent’s: ${preview.stays}.`;
    const cancel = button("oc-plain", () => this.close(), "Cancel");
    const card = make(
      "form",
      { class: "oc-card", "aria-label": title, onsubmit },
      div("oc-card-title", make("b", {}, title)),
      prompt,
      make("p", { class: "oc-purpose" }, whatGoes(preview.later)),
      mayRevert ? make("label", {}, revert, span("", `Revert ${changes}`)) : "",
      preview.stays ? make("p", { class: "oc-purpose" }, doubt) : "",
      div("oc-choices", models ? model : "", confirm, cancel),
    );
    prompt.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      card.requestSubmit();
    });
    this.node.replaceChildren(card);
    this.node.hidden = false;
    moveFocus(models ? model : prompt);
    card.scrollIntoView({ block: "nearest" });
  }

  close() {
    this.#dropDraft();
    this.dispose();
    if (this.node.contains(document.activeElement)) this.#actions.focus();
    this.node.hidden = true;
    this.node.replaceChildren();
  }

  /** What was typed is there again when that turn's card is next opened. */
  dispose() {
    this.#kept?.close();
  }

  /** @type {(prompt: HTMLTextAreaElement, turnId: string) => void} */
  #keep(prompt, turnId) {
    this.dispose();
    const kept = keptField(prompt, `retry:${turnId}`, prompt.value);
    this.#kept = kept;
    this.#dropDraft = () => {
      prompt.value = "";
      kept.keep();
    };
  }

  /** @param {Protocol.PreviewRetry} turn */
  async #showForModel(turn) {
    try {
      await this.show(turn, await listModels(this.#actions.ask));
    } catch (error) {
      this.#actions.say(/** @type {Error} */ (error).message, true);
    }
  }
}
