"""The `opencli-nb` command."""
