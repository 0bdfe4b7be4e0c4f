"""One task tried several times at once, each in its own copy of the folder."""
