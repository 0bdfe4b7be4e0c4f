"""Which environment variables hold a secret. The sandbox hides them, and masking covers them."""

from __future__ import annotations

import os
import re

_SECRET = re.compile(
    r"(?i)PASSW|SECRET|APIKEY|(?:^|_)(?:KEY|TOKEN|PASS|PAT|AUTH|COOKIE|CREDENTIALS?)(?:_|$)|_PWD$"
)
_ABOUT_A_SECRET = re.compile(
    r"(?i)_(?:FILE|PATH|DIR|SOCK|URL|NAME|TYPE|METHOD|MODE|BACKEND|MS|LIMIT|COUNT)$"
    r"|(?:^|_)(?:SORT|PRIMARY|FOREIGN|PARTITION|CACHE)_KEY$"
)
# A connection string, whatever it is called.
_HOLDS_A_PASSWORD = re.compile(r"(?i)://[^/\s:@]*:[^/\s@]+@|(?:^|[;?&\s])(?:password|pwd)=[^;&\s]")


def is_secret_variable(name: str, value: str) -> bool:
    if _HOLDS_A_PASSWORD.search(value):
        return True
    if not _SECRET.search(name) or _ABOUT_A_SECRET.search(name):
        return False
    names_a_file = os.path.exists(value)  # noqa: PTH110 - Path raises on long names
    return bool(value.strip()) and not names_a_file
