"""What an agent inherits from the program that made its chat, wherever the chat then runs."""

import os
import sys
from typing import Self

from msgspec import Struct


class Environment(Struct, frozen=True, kw_only=True):
    """It travels over a socket and stays in memory. It is never written to disk."""

    variables: dict[str, str]
    python: str

    @classmethod
    def here(cls) -> Self:
        return cls(variables=dict(os.environ), python=sys.executable)

    def __repr__(self) -> str:
        return f"<Environment of {self.python}>"  # its variables must reach no log
