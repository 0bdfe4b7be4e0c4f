/**
 * Move the focus within a widget when no click or key is asking for it just now, as after a reply
 * from the kernel. The person may have gone elsewhere meanwhile, and is then left there.
 * @param {HTMLElement} node
 */
export function moveFocus(node) {
  if (hasLeftWidget(node)) return;
  const widget = outermostRoot(node);
  // A notebook activates the cell in which it sees the focus arrive, and Run acts on that one.
  /** @param {Event} event */
  const hide = (event) => event.stopPropagation();
  widget.addEventListener("focusin", hide);
  node.focus({ preventScroll: true });
  widget.removeEventListener("focusin", hide);
}

/**
 * Whether the focus is on something outside the widget that holds `node`.
 * @param {Element} node
 */
export function hasLeftWidget(node) {
  const focused = document.activeElement;
  return focused !== document.body && !outermostRoot(node).contains(focused);
}

/**
 * The dashboard holds a chat, and each has a root.
 * @param {Element} node
 */
function outermostRoot(node) {
  return node.closest(".oc-root:not(.oc-root *)") ?? node;
}
