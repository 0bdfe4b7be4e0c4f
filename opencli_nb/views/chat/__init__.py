"""One chat on a page."""
