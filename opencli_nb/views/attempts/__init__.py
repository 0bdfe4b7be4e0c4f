"""What attempts show and do, in their own widget and in the dashboard."""
