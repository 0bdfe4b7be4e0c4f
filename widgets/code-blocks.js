import { copyText, make } from "./dom.js";

const CELL_PREFIXES = new Map([
  ...["", "python", "python3", "py", "ipython"].map((name) => /** @type {const} */ ([name, ""])),
  ...["bash", "sh", "shell"].map((name) => /** @type {const} */ ([name, "%%bash\n"])),
]);

/**
 * Give each block of code its Copy button, and those in answers "Insert as cell".
 * @param {HTMLElement} node
 */
export function addCodeButtons(node) {
  for (const block of node.querySelectorAll(".oc-code")) {
    if (block.closest(".oc-card")) continue;
    const code = block.querySelector("code")?.textContent ?? "";
    const prefix = CELL_PREFIXES.get(block.getAttribute("data-language") ?? "") ?? "";
    const copy = codeButton("Copy", () => copyText(code).then(() => "Copied"));
    const insert = codeButton("Insert as cell", () => insertAsCell(block, prefix + code));
    const buttons = block.closest(".oc-prose") ? [insert, copy] : [copy];
    block.append(make("div", { class: "oc-code-buttons" }, ...buttons));
  }
}

/**
 * @param {string} label
 * @param {() => Promise<string>} act resolves to what the button says for a moment
 */
function codeButton(label, act) {
  const button = make("button", { type: "button", class: "oc-button oc-plain" }, label);
  button.addEventListener("click", async () => {
    button.textContent = await act().catch(() => "The browser refused");
    setTimeout(() => button.replaceChildren(label), 2000);
  });
  return button;
}

/**
 * Add a cell below the one that holds `near`, unrun. A widget has no API for that, so this does
 * what a person would: press the toolbar's button and paste. Elsewhere it copies the code.
 * @param {Element} near
 * @param {string} code
 */
async function insertAsCell(near, code) {
  const panel = near.closest(".jp-NotebookPanel");
  const add = panel?.querySelector('[data-command="notebook:insert-cell-below"]');
  const before = panel?.querySelector(".jp-Cell.jp-mod-active");
  if (add instanceof HTMLElement) {
    // Each of the toolbars' buttons listens for one of these.
    for (const type of ["mousedown", "click"]) {
      add.dispatchEvent(new MouseEvent(type, { bubbles: true, cancelable: true }));
    }
    for (let frame = 0; frame < 120; frame++) {
      await new Promise(requestAnimationFrame);
      const cell = panel?.querySelector(".jp-Cell.jp-mod-active");
      const editor = cell !== before && cell?.querySelector(".cm-content");
      if (!(editor instanceof HTMLElement)) continue;
      const clipboardData = new DataTransfer();
      const paste = new ClipboardEvent("paste", { clipboardData, cancelable: true });
      paste.clipboardData?.setData("text/plain", code); // Firefox gives the event a copy
      editor.focus();
      if (!editor.dispatchEvent(paste)) return "Inserted";
      break;
    }
  }
  await copyText(code);
  return "Copied: paste it in a cell";
}
