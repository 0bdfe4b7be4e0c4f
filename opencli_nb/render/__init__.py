"""The conversation model as HTML, Markdown and notebooks."""
