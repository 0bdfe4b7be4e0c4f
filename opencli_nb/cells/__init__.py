"""The notebook tools: reading, editing and running cells, in a page or in the file."""
