"""Recordings: their format, matching and replay."""
