"""Work that is done on a schedule, with nobody watching."""
