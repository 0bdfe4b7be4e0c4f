"""The widgets' scripts, each as one module: anywidget cannot follow relative imports."""

from __future__ import annotations

import functools
import posixpath
import re

from opencli_nb import places

_IMPORT = re.compile(r'^import [^;]*?"(\.[\w./-]+)";\n', re.MULTILINE)
_NAMED_EXPORT = re.compile(r"^export (?!default)", re.MULTILINE)
_DOC_COMMENT = re.compile(r"^ */\*\*(?:(?!\*/).)*\*/\n", re.MULTILINE | re.DOTALL)


@functools.cache
def script(name: str) -> str:
    """`widgets/<name>/widget.js`, with each file that it imports put in once, before its first use.

    All share one scope, so top-level names must differ and imports cannot be renamed.
    """
    folder = places.shipped("widgets")
    seen = set()

    def inlined(file: str) -> str:
        if file in seen:
            return ""
        seen.add(file)
        source = _DOC_COMMENT.sub("", (folder / file).read_text(encoding="utf-8"))
        return _IMPORT.sub(
            lambda found: inlined(posixpath.normpath(f"{file}/../{found[1]}")),
            _NAMED_EXPORT.sub("", source),
        )

    return inlined(f"{name}/widget.js")
