"""A finished run in other people's hands: export, and opening and verifying a recording."""
