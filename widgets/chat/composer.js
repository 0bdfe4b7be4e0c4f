import { Completer } from "./completer.js";
import { div, icon, iconButton, make, moveFocus } from "../shared/dom.js";
import { FrontChip } from "./front-chip.js";
import { joined, Outbox } from "./outbox.js";
import { KeptDraft, noteUnanswered, unanswered } from "../shared/drafts.js";

/** @typedef {import("../shared/drafts.js").Picture} Picture */
/** @typedef {import("../shared/drafts.js").Draft} Draft */

const LONGEST_SIDE = 1568; // pixels; the model sees no more
const MOST_BYTES = 8_000_000; // Jupyter closes the connection at a message of 10 MiB
const WHILE_AT_WORK = `Enter queues, ${/Mac/.test(navigator.userAgent) ? "⌘" : "Ctrl"}-Enter steers`;

/** Where a message is written. */
export class Composer {
  #field = make("textarea", {
    rows: "1",
    "aria-label": "Message",
    placeholder: "Message Claude…   @ adds a variable or file,  / runs a skill",
    "data-jp-suppress-context-menu": true,
  });
  #tray = div("oc-tray");
  #send = iconButton("send", "Send (Enter)", () => this.#submit());
  /** @type {Picture[]} */
  #pictures = [];
  #pasted = 0;
  #outbox = new Outbox({ read: () => this.#inBox, change: (change) => this.#change(change) });
  #completer;
  #kept = new KeptDraft(this);
  #actions;
  #isWarm = false;
  #idleHint = "";
  node = div("oc-composer");

  /**
   * @param {import("./view.js").Actions} actions
   * @param {HTMLElement} [model] its button, where no header has room for that
   */
  constructor(actions, model) {
    const field = this.#field;
    this.#actions = actions;
    this.#completer = new Completer(field, wordToComplete, actions.ask);
    this.#send.classList.add("oc-send");
    const row = div("oc-compose", field, model ?? "", this.#send);
    if (actions.frame) {
      this.chip = new FrontChip(actions.frame.front);
      field.placeholder = "Message Claude…";
    }
    this.node.append(this.chip?.node ?? "", this.#outbox.node, this.#tray, row, this.#completer.list);
    field.addEventListener("beforeinput", (event) => event.isComposing || this.#outbox.makeRoom());
    field.addEventListener("input", () => this.#change({}));
    // Not at the focus, which also comes to someone who only reads.
    field.addEventListener("focus", () => (this.#isWarm = false));
    field.addEventListener("input", () => this.#warm());
    field.addEventListener("keydown", (event) => this.#onKey(event));
    field.addEventListener("paste", (event) => this.#takePictures(event, event.clipboardData));
    field.addEventListener("drop", (event) => this.#takePictures(event, event.dataTransfer));
    this.#send.disabled = true;
  }

  /** @returns {HTMLElement} */
  get field() {
    return this.#field;
  }

  /** @param {boolean} isAtWork */
  showHint(isAtWork) {
    this.#idleHint ||= this.#field.placeholder;
    const hint = isAtWork ? WHILE_AT_WORK : this.#idleHint;
    if (hint !== this.#field.placeholder) this.#field.placeholder = hint;
  }

  focus() {
    moveFocus(this.#field);
  }

  dispose() {
    this.#kept.close();
    this.chip?.dispose();
  }

  /** Have `claude` start while the message is being written. */
  #warm() {
    if (!this.#isWarm) this.#actions.ask({ type: "Warm" }).catch(() => {});
    this.#isWarm = true;
  }

  /**
   * Show the draft that is kept under this key.
   * @param {string} key
   * @param {string} [latest] the chat's last prompt, which may have been sent just before a reload
   */
  async useDraft(key, latest) {
    await this.#kept.use(key);
    const sent = latest && unanswered(latest);
    if (!sent) return;
    noteUnanswered("");
    const text = this.#field.value.trimStart();
    if (!text.startsWith(latest)) return;
    const pictures = this.#pictures.slice(sent.pictures);
    this.#change({ text: text.slice(latest.length).trimStart(), pictures });
  }

  /** @returns {Draft} */
  get #inBox() {
    return { text: this.#field.value, pictures: this.#pictures };
  }

  /** With all that has yet to be taken. @returns {Draft} */
  get draft() {
    return this.#outbox.all;
  }

  set draft(draft) {
    this.#outbox.leaveTheBox();
    this.#show(draft);
  }

  /** @returns {Draft} */
  get unsent() {
    return this.#outbox.unsent;
  }

  /** @param {Draft} draft */
  #show({ text, pictures }) {
    if (text !== this.#field.value) this.#field.value = text; // else the caret would jump
    if (pictures !== this.#pictures) this.#showPictures(pictures);
    this.#fit();
  }

  /**
   * Put a withdrawn message back, before whatever is being written.
   * @param {Protocol.TakenBack} message
   */
  restore({ prompt, pictures }) {
    const named = pictures.map(({ media_type, data }) => {
      return { name: this.#pictureName(), mediaType: media_type, data };
    });
    this.#change(joined([{ text: prompt, pictures: named }, this.#inBox]));
    this.focus();
  }

  /** @param {Partial<Draft>} change */
  #change(change) {
    this.#show({ ...this.#inBox, ...change });
    this.#kept.keep();
  }

  #pictureName() {
    const taken = new Set(this.draft.pictures.map(({ name }) => name));
    do this.#pasted++;
    while (taken.has(`image-${this.#pasted}`));
    return `image-${this.#pasted}`;
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.isComposing || this.#completer.handleKey(event) || event.key !== "Enter") return;
    if (event.shiftKey) return;
    event.preventDefault();
    // Unlike setting the value, this can be undone.
    if (event.altKey) document.execCommand("insertText", false, "\n");
    else this.#submit(event.ctrlKey || event.metaKey);
  }

  /** @param {boolean} [steer] whether it is to go in at a running turn's next step */
  #submit(steer = false) {
    if (this.#outbox.fillsTheBox) return;
    this.#outbox.makeRoom();
    const draft = this.#inBox;
    const images = draft.pictures;
    const prompt = draft.text.trim() || (images.length ? "Look at this." : "");
    if (!prompt) return;
    const bytes = images.reduce((sum, image) => sum + image.data.length, new Blob([prompt]).size);
    if (bytes > MOST_BYTES) {
      return this.#actions.say("That is over 8 MB. Save it in the folder and name the file.", true);
    }
    this.#completer.close();
    setTimeout(() => this.#kept.share()); // so that other views do not offer it too
    /** @type {Record<string, Protocol.Image>} */
    const pictures = {};
    for (const { name, mediaType, data } of images)
      pictures[name] = { media_type: mediaType, data };
    const focus = this.chip?.focus;
    /** @type {Protocol.SendDraft} */
    const command = { type: "SendDraft", prompt, pictures, focus, steer };
    this.#outbox.send(draft, prompt, () => this.#actions.act(command));
  }

  /**
   * @param {Event} event
   * @param {DataTransfer | null} transfer
   */
  async #takePictures(event, transfer) {
    const files = [...(transfer?.files ?? [])].filter((file) => file.type.startsWith("image/"));
    // A spreadsheet copies its cells both as text and as a picture, and the text is what is meant.
    const cells = transfer?.types.includes("text/html") && transfer.getData("text/plain");
    if (!files.length || (cells && event.type === "paste")) return;
    event.preventDefault();
    event.stopPropagation();
    for (const file of files) {
      try {
        const picture = await fittedPicture(file, this.#pictureName());
        this.#change({ pictures: [...this.#pictures, picture] });
      } catch {
        this.#actions.say("That picture cannot be read. Use PNG, JPEG, GIF or WebP.", true);
      }
    }
  }

  /** @param {Picture[]} pictures */
  #showPictures(pictures) {
    this.#pictures = pictures;
    const chips = pictures.map((picture) => {
      const remove = () => {
        this.focus();
        this.#change({ pictures: this.#pictures.filter((other) => other !== picture) });
      };
      const src = `data:${picture.mediaType};base64,${picture.data}`;
      const label = `Remove ${picture.name}`;
      const attributes = { type: "button", title: label, "aria-label": label, onclick: remove };
      return make("button", attributes, make("img", { src, alt: "" }), icon("close"));
    });
    this.#tray.replaceChildren(...chips);
  }

  #fit() {
    const field = this.#field;
    this.#send.disabled = !field.value.trim() && !this.#pictures.length;
    field.style.height = "";
    if (field.value && field.scrollHeight) field.style.height = `${field.scrollHeight}px`;
  }
}

/**
 * @param {string} beforeCaret
 * @returns {import("./completer.js").Word | null}
 */
function wordToComplete(beforeCaret) {
  const end = beforeCaret.slice(-500);
  const found =
    /^(\/)([\w:.-]*)$/.exec(beforeCaret) ?? /(?:^|[\s(])(@)("[^"\n]*|[^\s"]*)$/.exec(end);
  if (!found) return null;
  const trigger = found[1] === "/" ? "/" : "@";
  const word = found[2];
  return { trigger, typed: word.replace(/^"/, ""), start: beforeCaret.length - word.length };
}

/**
 * @param {File} file
 * @param {string} name
 * @returns {Promise<Picture>}
 */
async function fittedPicture(file, name) {
  const bitmap = await createImageBitmap(file);
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = make("canvas");
  canvas.width = Math.ceil(bitmap.width * scale);
  canvas.height = Math.ceil(bitmap.height * scale);
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  const mediaType = file.type === "image/jpeg" ? file.type : "image/png";
  return { name, mediaType, data: canvas.toDataURL(mediaType).split(",")[1] };
}
