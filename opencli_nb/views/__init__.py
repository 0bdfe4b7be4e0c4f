"""What the chat and the dashboard show and do. It knows neither IPython nor Jupyter's server."""
