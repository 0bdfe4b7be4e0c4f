"""What the user keeps: settings, saved chats, snapshots and departments."""
