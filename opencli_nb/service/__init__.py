"""The background process that owns chats which outlive their kernel, and runs duties."""
