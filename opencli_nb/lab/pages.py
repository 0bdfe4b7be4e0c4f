"""The documents that are open in pages, for chats in any process to read, edit and run."""

from jupyter_server.serverapp import ServerApp


def serve_documents(app: ServerApp) -> None: ...
