"""Chats whose owner is another process, and the sockets that lead to them."""
