"""The morning brief, and tidying the list of conversations."""
