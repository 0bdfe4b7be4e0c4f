"""Recordings: their format, matching and redaction."""
