"""What is kept for the user: chats, titles, departments and duties' records."""
