/** Keeping what is on screen where it is, while an agent's cells and outputs arrive above it. */

const FRAMES_TO_SETTLE = 10; // JupyterLab measures new cells over the next few

/** @type {WeakMap<object, () => void>} by notebook, what ends the latest hold */
const releases = new WeakMap();

/**
 * Call it before a change. It holds until the user scrolls or the result is called.
 * @param {any} notebook JupyterLab's `Notebook`
 * @returns {() => void}
 */
export function holdPlace(notebook) {
  releases.get(notebook)?.();
  const scroller = notebook.outerNode;
  const node = anchorOf(notebook);
  if (!node) return () => {};
  const onScreen = () => node.getBoundingClientRect().top - scroller.getBoundingClientRect().top;
  let offset = onScreen();
  let position = offset + scroller.scrollTop;
  const hold = () => {
    if (!node.offsetParent) return;
    const now = onScreen() + scroller.scrollTop;
    if (Math.abs(now - position) < 1) offset = onScreen();
    else scroller.scrollTop = now - offset;
    position = now;
  };
  const ended = new AbortController();
  const sizes = new ResizeObserver(hold);
  const release = () => {
    hold();
    ended.abort();
    sizes.disconnect();
    notebook.activeCellChanged.disconnect(onActiveCell);
  };
  const activeId = notebook.activeCell?.model.id;
  // Deleting a cell makes another one active for a moment.
  const onActiveCell = () =>
    queueMicrotask(() => notebook.activeCell?.model?.id !== activeId && end());
  const end = () => void (ended.signal.aborted || release());
  const options = { passive: true, signal: ended.signal };
  sizes.observe(notebook.viewportNode);
  scroller.addEventListener("scroll", hold, options);
  for (const type of ["wheel", "touchmove", "pointerdown"]) {
    scroller.addEventListener(type, end, options);
  }
  notebook.activeCellChanged.connect(onActiveCell);
  releases.set(notebook, end);
  return () => {
    let frames = FRAMES_TO_SETTLE;
    const settle = () => {
      if (ended.signal.aborted) return;
      hold();
      if (frames--) requestAnimationFrame(settle);
      else end();
    };
    settle();
  };
}

/**
 * The cell that is being typed in, or else the first in view. At the top, a new one is to be seen.
 * @param {any} notebook
 * @returns {HTMLElement | undefined}
 */
function anchorOf({ outerNode, widgets, activeCell }) {
  const { top, bottom } = outerNode.getBoundingClientRect();
  /** @param {any} cell */
  const isInView = ({ node }) => {
    const box = node.getBoundingClientRect();
    return box.height > 0 && box.bottom > top && box.top < bottom;
  };
  if (activeCell?.editor?.hasFocus() && isInView(activeCell)) return activeCell.node;
  return outerNode.scrollTop ? widgets.find(isInView)?.node : undefined;
}
