"""Claude Code's files: records, live status, the cache and the tables."""
