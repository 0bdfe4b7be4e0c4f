"""What a turn did to a folder: snapshots, whose change it is, diffs and revert."""
