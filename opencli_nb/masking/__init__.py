"""Masking secrets in whatever is shared or displayed."""
