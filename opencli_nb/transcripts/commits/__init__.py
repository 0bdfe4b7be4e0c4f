"""The commits that an agent made, told from its commands and their output."""
