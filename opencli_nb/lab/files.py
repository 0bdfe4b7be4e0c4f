"""Serving widgets/ to the extension in the page."""

import zlib
from pathlib import Path

from jupyter_server.base.handlers import FileFindHandler
from jupyter_server.serverapp import ServerApp

from opencli_nb import places
from opencli_nb.lab.sockets import add_route


def serve_widgets(app: ServerApp) -> None:
    folder = str(places.shipped("widgets"))
    add_route(app, r"widgets/(.+\.(?:js|css))", _WidgetFiles, path=folder, no_cache_paths=["/"])


class _WidgetFiles(FileFindHandler):
    """Public, like every extension's files. A browser asks each time whether its copy is right."""

    _static_paths: dict[str, str] = {}  # else shared with Jupyter's own files, by relative path

    def compute_etag(self) -> str:
        """By content: after an upgrade or a downgrade, a file's date can be anything."""
        return f'"{zlib.crc32(Path(str(self.absolute_path)).read_bytes()):x}"'

    def get_content_type(self) -> str:
        """A browser refuses a module of the wrong type, and systems differ in what they guess."""
        kind = "css" if self.path.endswith(".css") else "javascript"
        return f"text/{kind}; charset=utf-8"
