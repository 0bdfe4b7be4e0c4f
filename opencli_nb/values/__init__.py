"""Python's values and functions as an agent gets them, and its answers as values."""
