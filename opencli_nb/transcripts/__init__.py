"""Claude Code's files as conversations and as rows, and which of them are live."""
