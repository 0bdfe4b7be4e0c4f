import { download } from "./dom.js";
import { hasLeftWidget } from "./focus.js";
import { openMenu } from "./menu.js";

/**
 * Offer the formats, and download the one that is picked.
 * @param {HTMLElement} anchor
 * @param {() => Promise<Protocol.Replies["ListFormats"]>} listFormats
 * @param {(suffix: string) => Promise<Protocol.Download>} exportAs
 * @param {(text: string, failed?: boolean) => void} say
 */
export async function exportMenu(anchor, listFormats, exportAs, say) {
  if (anchor.getAttribute("aria-expanded") === "true") return;
  /** @param {string} suffix */
  const save = async (suffix) => {
    say("Exporting…");
    try {
      const file = await exportAs(suffix);
      download(file);
      say(`Downloaded ${file.name}. ${file.masked}`);
    } catch (error) {
      say(/** @type {Error} */ (error).message, true);
    }
  };
  const formats = await listFormats().catch((error) => say(error.message, true));
  if (!formats || hasLeftWidget(anchor)) return;
  const items = Object.entries(formats).map(([suffix, name]) => ({
    label: `${name} (${suffix})`,
    run: () => save(suffix),
  }));
  openMenu(anchor, [{ heading: "Export, with secrets masked" }, ...items]);
}
