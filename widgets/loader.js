// anywidget runs a widget's script from a blob, where a relative import has nothing to be relative
// to. So each of our files gets a blob of its own, and its imports are pointed at the others.

const RELATIVE_IMPORT = /^(import |(?:import|export) [\w\s{},*$]+? from )"(\.[^"]*)";/gm;

/**
 * Import what notebook/channel.py has packed. As with any import, a page runs it only once.
 * @param {string} packed
 */
export function importPacked(packed) {
  const page = /** @type {{opencliImports?: Map<string, Promise<unknown>>}} */ (globalThis);
  page.opencliImports ??= new Map();
  if (!page.opencliImports.has(packed)) {
    page.opencliImports.set(packed, unpack(packed).then(importSources));
  }
  return page.opencliImports.get(packed);
}

/** @param {string} packed Deflated JSON, in base64. */
function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const json = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Response(json).json();
}

/** @param {{entry: string, modules: Record<string, string>}} sources By path. */
function importSources({ entry, modules }) {
  /** @type {Record<string, string>} */
  const urls = {};

  /** @type {(path: string, importers: string[]) => string} */
  const urlOf = (path, importers) => {
    if (path in urls) return urls[path];
    const chain = [...importers, path];
    if (!(path in modules)) throw new Error(`No such module: ${chain.join(" → ")}`);
    if (importers.includes(path)) throw new Error(`Imports in a circle: ${chain.join(" → ")}`);
    const linked = modules[path].replace(RELATIVE_IMPORT, (_, statement, relative) => {
      const imported = new URL(relative, `file:///${path}`).pathname.slice(1);
      return `${statement}"${urlOf(imported, chain)}";`;
    });
    const named = `${linked}\n//# sourceURL=opencli-nb/${path}`; // for stack traces
    urls[path] = URL.createObjectURL(new Blob([named], { type: "text/javascript" }));
    return urls[path];
  };

  return import(urlOf(entry, []));
}
