"""The dashboard and its chats as the panel of JupyterLab shows them."""
