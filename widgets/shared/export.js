import { div, hasLeftWidget, make, span } from "./dom.js";
import { openMenu } from "./menu.js";

/**
 * Offer the formats, and download the one that is picked.
 * @param {HTMLElement} anchor
 * @param {{ask: import("./channel.js").Ask<Protocol.ListFormats>, say: (text: string, failed?: boolean) => void}} view
 * @param {object} source
 * @param {(suffix: string, draft: string) => Promise<Protocol.Download>} source.exportAs
 * @param {() => Promise<Protocol.InputsPreview>} source.listInputs
 */
export async function exportMenu(anchor, { ask, say }, { exportAs, listInputs }) {
  if (anchor.getAttribute("aria-expanded") === "true") return;
  /** @param {string} suffix */
  const save = async (suffix, draft = "") => {
    say("Exporting…");
    try {
      const { name, base64, masked } = await exportAs(suffix, draft);
      const href = URL.createObjectURL(new Blob([bytesOf(base64)]));
      make("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      say(`Downloaded ${name}. ${masked}`);
    } catch (error) {
      say(/** @type {Error} */ (error).message, true);
    }
  };
  const review = async () => {
    say("Looking at the inputs…");
    const preview = await listInputs().catch((error) => say(error.message, true));
    if (!preview) return;
    say("");
    if (hasLeftWidget(anchor)) return;
    const download = { label: `Download (${preview.size})`, run: () => save(".zip", preview.draft) };
    const choices = preview.refusal ? [] : [download];
    openMenu(anchor, [{ content: listing(preview) }, ...choices, { label: "Cancel" }]);
  };
  const formats = await ask({ type: "ListFormats" }).catch((error) => say(error.message, true));
  if (!formats || hasLeftWidget(anchor)) return;
  const items = Object.entries(formats).map(([suffix, name]) => ({
    label: `${name} (${suffix})`,
    run: () => save(suffix),
  }));
  const whole = { label: "Run with its inputs…", hint: "A zip that replays anywhere", run: review };
  openMenu(anchor, [{ heading: "Export, with secrets masked" }, ...items, whole]);
}

/** A callback for each byte would freeze the page. @param {string} base64 */
function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return bytes;
}

/** @param {Protocol.InputsPreview} preview */
function listing({ included, left_out, note, refusal }) {
  /** @type {(heading: string, files: Protocol.ListedInput[]) => HTMLElement[]} */
  const part = (heading, files) => {
    const rows = files.map(({ path, size, note }) =>
      div("oc-input-row", span("", path, make("small", {}, note)), span("oc-input-size", size)),
    );
    return rows.length ? [div("oc-menu-heading", heading), ...rows] : [];
  };
  const files = div("oc-input-list", ...part("Goes in", included), ...part("Left out", left_out));
  return div("oc-inputs", files, div("oc-input-note", `${note} ${refusal}`.trim()));
}
