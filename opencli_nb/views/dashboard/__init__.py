"""The list of all agents on a page."""
