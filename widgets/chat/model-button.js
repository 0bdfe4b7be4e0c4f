import { button, icon, setText, span } from "../shared/dom.js";
import { openMenu } from "../shared/menu.js";

const NEARLY_FULL = 0.8;
const NO_LIST = "Claude Code did not start, so its models are unknown. Type /model and a name.";

/** @param {string} effort */
function effortName(effort) {
  return effort === "xhigh" ? "Extra high" : effort[0].toUpperCase() + effort.slice(1);
}

/**
 * Claude Code's own list, which may have to start for it.
 * @param {import("./view.js").Ask} ask
 */
export async function listModels(ask) {
  const models = await ask({ type: "ListModels" });
  if (!models.length) throw new Error(NO_LIST);
  return models;
}

/** The model, its effort and how full its context is. Its menu changes the first two. */
export class ModelButton {
  #actions;
  /** @type {Protocol.ModelState | undefined} */
  #state;
  #ring = span("oc-ring");
  #name = span("oc-model-name");
  #effort = span("oc-effort");
  #full = span("oc-full");
  node = button("oc-tool oc-model", () => this.open());

  /** @param {import("./view.js").Actions} actions */
  constructor(actions) {
    this.#actions = actions;
    this.node.ariaHasPopup = "menu";
    this.node.append(this.#name, this.#effort, this.#ring, this.#full, icon("down"));
  }

  /** @param {Protocol.ModelState} state */
  update(state) {
    this.#state = state;
    const { name, effort, context, context_note } = state;
    const isKnown = typeof context === "number";
    const share = context ?? 0;
    setText(this.#name, name);
    setText(this.#effort, effort && effortName(effort));
    setText(this.#full, `${Math.round(share * 100)}%`);
    this.#ring.style.setProperty("--oc-full", `${share}turn`);
    this.#ring.hidden = !isKnown;
    this.#full.hidden = !isKnown;
    this.node.classList.toggle("oc-nearly-full", share >= NEARLY_FULL);
    const said = `Model: ${name}${effort && `, ${effortName(effort).toLowerCase()} effort`}`;
    this.node.ariaLabel = [said, context_note].filter(Boolean).join(". ");
    this.node.title = this.node.ariaLabel;
  }

  async open() {
    if (this.node.ariaBusy || this.node.ariaExpanded === "true") return;
    this.node.ariaBusy = "true";
    try {
      const models = await listModels(this.#actions.ask);
      const state = this.#state;
      if (state && this.node.isConnected) openMenu(this.node, this.#items(state, models));
    } catch (error) {
      this.#actions.say(/** @type {Error} */ (error).message, true);
    }
    this.node.ariaBusy = null;
  }

  /**
   * @param {Protocol.ModelState} state
   * @param {Protocol.ModelChoice[]} models
   * @returns {import("../shared/menu.js").MenuItem[]}
   */
  #items({ chosen, chosen_effort, context_note }, models) {
    const { act } = this.#actions;
    const wanted = chosen ?? "default";
    const current =
      models.find(({ value }) => value === wanted) ??
      models.findLast(({ resolvedModel }) => resolvedModel === wanted);
    const choices = models.map((model) => ({
      label: model.displayName || model.value,
      hint: model.description,
      checked: model === current,
      run: () => act({ type: "SetModel", model: model.value === "default" ? null : model.value }),
    }));
    const unlisted = current ? [] : [{ label: wanted, checked: true }];
    const levels = /** @type {NonNullable<typeof chosen_effort>[]} */ (
      (current ?? models[0]).supportedEffortLevels ?? []
    );
    const efforts = [null, ...levels].map((effort) => ({
      label: effort ? effortName(effort) : "Automatic",
      checked: effort === chosen_effort,
      run: () => act({ type: "SetEffort", effort }),
    }));
    return [
      { heading: "Model, from the next message" },
      ...choices,
      ...unlisted,
      ...(levels.length ? [{ heading: "Effort" }, ...efforts] : []),
      ...(context_note ? [{ heading: context_note }] : []),
    ];
  }
}
