import { button, copyText, div } from "../shared/dom.js";
import { theLab } from "../shared/lab.js";
import { insertCell } from "./notebook-cells.js";

const SHELLS = ["bash", "sh", "shell"];
const OUTCOME_MS = 2000;

/**
 * Give each block of code its Copy button, and code that was written or run "Insert as cell".
 * @param {HTMLElement} node
 * @param {import("./view.js").Actions} actions
 */
export function addCodeButtons(node, { ask, model, frame }) {
  for (const block of node.querySelectorAll(".oc-code")) {
    if (block.closest(".oc-card")) continue;
    const code = block.querySelector("code")?.textContent ?? "";
    const prefix = SHELLS.includes(block.getAttribute("data-language") ?? "") ? "%%bash\n" : "";
    const step_id = stepThatRan(block);
    // The page may have only the start of a step's code, and half a command is not the command.
    const isCut = step_id && block.nextElementSibling?.matches(".oc-cut");
    const copy = codeButton("Copy", async () => {
      await copyText(isCut ? (await ask({ type: "GetStepCode", step_id })).code : code);
      return "Copied";
    });
    const insert = codeButton("Insert as cell", async () => {
      const source = step_id ? (await ask({ type: "GetStepCode", step_id })).cell : prefix + code;
      const place = frame ? theLab()?.insertCell(source) : insertCell(model, node, source);
      if (place) return place === "end" ? "Inserted at the end" : "Inserted";
      await copyText(source);
      return "Copied: paste it in a cell";
    });
    const buttons = step_id || block.closest(".oc-prose") ? [insert, copy] : [copy];
    block.append(div("oc-code-buttons", ...buttons));
  }
}

/**
 * The id of the step whose command or kernel code this is, if it is one.
 * @param {Element} block
 */
function stepThatRan(block) {
  if (!block.matches(".oc-step > .oc-body > .oc-code")) return undefined;
  return block.closest("[data-part]")?.getAttribute("data-part")?.replace("step:", "");
}

/**
 * @param {string} label
 * @param {() => Promise<string>} act resolves to what the button says for a moment
 */
function codeButton(label, act) {
  const node = button("oc-plain", undefined, label);
  node.addEventListener("click", async (event) => {
    // One press does it. The second half of a double click may even land on the other button.
    if (event.detail > 1 || node.ariaBusy || node.textContent !== label) return;
    node.ariaBusy = "true";
    node.textContent = await act().catch((error) =>
      error instanceof DOMException ? "The browser refused" : error.message,
    );
    node.ariaBusy = null;
    setTimeout(() => node.replaceChildren(label), OUTCOME_MS);
  });
  return node;
}
