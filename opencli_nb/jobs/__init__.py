"""What is built from chats: map, verify, duties, the brief and tidying."""
