/** @typedef {{name: string, mediaType: string, data: string}} Picture */
/** @typedef {{text: string, pictures: Picture[]}} Draft */

const DRAFTS = "opencli-nb-drafts";
const UNANSWERED = "opencli-nb-unanswered";
const KEPT_MS = 30 * 24 * 3600 * 1000;

/** @type {Promise<IDBDatabase> | undefined} */
let opened;

/**
 * A draft as the browser keeps it, which is never in the notebook. Views that use the same key,
 * in any tab, show the same draft.
 */
export class KeptDraft {
  #key = "";
  #changedAt = 0;
  /** @type {Picture[] | undefined} as last written, for they are too large to write at each key */
  #pictures;
  /** @type {Picture[] | undefined} as the other views last heard of them */
  #sharedPictures;
  #others = new BroadcastChannel(DRAFTS);
  #holder;

  /** @param {{draft: Draft, unsent?: Draft}} holder what shows the draft. Others see `unsent` */
  constructor(holder) {
    this.#holder = holder;
    this.#others.onmessage = ({ data }) => {
      if (data.key !== this.#key || data.time < this.#changedAt) return;
      this.#show({ text: data.text, pictures: data.pictures ?? this.#shared.pictures });
    };
  }

  /**
   * Show what is kept under this key. Given another key later, the draft moves there.
   * @param {string} key
   */
  async use(key) {
    const earlier = this.#key;
    if (key === earlier) return;
    this.#key = key;
    if (earlier) writeDraft(earlier, { text: "", time: 0, pictures: [] }, true);
    const kept = await readDraft(key);
    if (key !== this.#key) return;
    if (isEmpty(this.#holder.draft)) return this.#show(kept);
    if (!isEmpty(kept)) {
      const typed = this.#shared; // what is on its way must not come back into the box
      const texts = new Set([kept.text, typed.text].filter(Boolean));
      const pictures = typed.pictures.length ? typed.pictures : kept.pictures;
      this.#holder.draft = { text: [...texts].join("\n\n"), pictures };
    }
    this.#pictures = this.#sharedPictures = undefined;
    this.keep();
  }

  /** Call at each change. */
  keep() {
    if (!this.#key) return;
    const draft = this.#holder.draft;
    const pictures = draft.pictures === this.#pictures ? undefined : draft.pictures;
    this.#pictures = draft.pictures;
    writeDraft(this.#key, { text: draft.text, time: Date.now(), pictures }, isEmpty(draft));
    this.share();
  }

  /** Enough if only `unsent` has changed. */
  share() {
    if (!this.#key) return;
    const shared = this.#shared;
    const news = shared.pictures === this.#sharedPictures ? undefined : shared.pictures;
    this.#sharedPictures = shared.pictures;
    const time = Date.now();
    this.#changedAt = time;
    this.#others.postMessage({ key: this.#key, time, text: shared.text, pictures: news });
  }

  get #shared() {
    return this.#holder.unsent ?? this.#holder.draft;
  }

  /** Stop hearing other views. A reply that comes later may still change the draft. */
  close() {
    this.#others.onmessage = null;
  }

  /** @param {Draft} draft */
  #show(draft) {
    this.#pictures = this.#sharedPictures = draft.pictures;
    this.#holder.draft = draft;
  }
}

/**
 * Keep what is typed in a plain field. Call `keep` on the result after setting its value.
 * @param {HTMLTextAreaElement | HTMLInputElement} field
 * @param {string} key
 * @param {string} [untouched] what the field holds while there is no draft
 */
export function keptField(field, key, untouched = "") {
  const kept = new KeptDraft({
    get draft() {
      return { text: field.value === untouched ? "" : field.value, pictures: [] };
    },
    set draft({ text }) {
      field.value = text || untouched;
    },
  });
  field.addEventListener("input", () => kept.keep());
  kept.use(key);
  return kept;
}

/** @param {string} prompt */
const startOf = (prompt) => prompt.slice(0, 200);

/**
 * So that this tab can tell, after a reload or a restart, that its draft has been sent.
 * @param {string} prompt empty once it has been taken
 * @param {number} [pictures] how many it has
 */
export function noteUnanswered(prompt, pictures = 0) {
  try {
    sessionStorage.setItem(UNANSWERED, JSON.stringify({ start: startOf(prompt), pictures }));
  } catch (error) {
    console.warn("A message could not be noted", error); // a frame may have no storage
  }
}

/**
 * @param {string} prompt
 * @returns {{pictures: number} | undefined} nothing unless that is the one that was noted
 */
export function unanswered(prompt) {
  try {
    const noted = JSON.parse(sessionStorage.getItem(UNANSWERED) ?? "{}");
    return noted.start === startOf(prompt) ? noted : undefined;
  } catch {
    return undefined;
  }
}

/** @param {Draft} draft */
const isEmpty = ({ text, pictures }) => !text && !pictures.length;

/**
 * @param {string} key
 * @returns {Promise<Draft>}
 */
async function readDraft(key) {
  try {
    const { texts, pictures } = storesOf(await openDrafts());
    const [text, kept] = await Promise.all([texts.get(key), pictures.get(key)].map(resultOf));
    return { text: text?.text ?? "", pictures: kept ?? [] };
  } catch (error) {
    console.warn("A draft could not be read", error);
    return { text: "", pictures: [] };
  }
}

/**
 * @param {string} key
 * @param {{text: string, time: number, pictures?: Picture[]}} change
 * @param {boolean} empty
 */
async function writeDraft(key, { text, time, pictures }, empty) {
  try {
    const stores = storesOf(await openDrafts());
    if (empty) {
      stores.texts.delete(key);
      stores.pictures.delete(key);
    } else {
      stores.texts.put({ text, time }, key);
      if (pictures) stores.pictures.put(pictures, key);
    }
    stores.texts.transaction.commit(); // at once, as the page may be about to go
  } catch (error) {
    console.warn("A draft could not be kept", error);
  }
}

function openDrafts() {
  if (!opened) {
    const opening = indexedDB.open(DRAFTS);
    opening.onupgradeneeded = () => {
      opening.result.createObjectStore("texts").createIndex("time", "time");
      opening.result.createObjectStore("pictures");
    };
    opened = resultOf(opening).then(forgetOldDrafts);
  }
  return opened;
}

/** @param {IDBDatabase} database */
async function forgetOldDrafts(database) {
  const { texts, pictures } = storesOf(database);
  const longAgo = IDBKeyRange.upperBound(Date.now() - KEPT_MS);
  for (const key of await resultOf(texts.index("time").getAllKeys(longAgo))) {
    texts.delete(key);
    pictures.delete(key);
  }
  return database;
}

/** @param {IDBDatabase} database */
function storesOf(database) {
  const transaction = database.transaction(["texts", "pictures"], "readwrite");
  return { texts: transaction.objectStore("texts"), pictures: transaction.objectStore("pictures") };
}

/**
 * @template Result
 * @param {IDBRequest<Result>} request
 * @returns {Promise<Result>}
 */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
