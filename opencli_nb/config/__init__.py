"""The user's settings, and the folders that they have chosen and trusted."""
