"""A live or replayed conversation, tied to its folder and its saved state."""
