import { hasLeftWidget, make } from "./dom.js";
import { openMenu } from "./menu.js";

/**
 * Offer the formats, and download the one that is picked.
 * @param {HTMLElement} anchor
 * @param {{ask: import("./channel.js").Ask<Protocol.ListFormats>, say: (text: string, failed?: boolean) => void}} view
 * @param {(suffix: string) => Promise<Protocol.Download>} exportAs
 */
export async function exportMenu(anchor, { ask, say }, exportAs) {
  if (anchor.getAttribute("aria-expanded") === "true") return;
  /** @param {string} suffix */
  const save = async (suffix) => {
    say("Exporting…");
    try {
      const { name, base64, masked } = await exportAs(suffix);
      const text = atob(base64);
      const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
      const href = URL.createObjectURL(new Blob([bytes]));
      make("a", { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      say(`Downloaded ${name}. ${masked}`);
    } catch (error) {
      say(/** @type {Error} */ (error).message, true);
    }
  };
  const formats = await ask({ type: "ListFormats" }).catch((error) => say(error.message, true));
  if (!formats || hasLeftWidget(anchor)) return;
  const items = Object.entries(formats).map(([suffix, name]) => ({
    label: `${name} (${suffix})`,
    run: () => save(suffix),
  }));
  openMenu(anchor, [{ heading: "Export, with secrets masked" }, ...items]);
}
