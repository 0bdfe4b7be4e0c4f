"""Run, watch, analyse and share Claude Code agents from Jupyter."""

import sys
from importlib import import_module

import lazy_loader

__version__ = "0.1.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    value = _load(name)
    if "IPython" in sys.modules:
        import_module(f"{__name__}.notebook.displays").install()
    if "ipykernel.zmqshell" in sys.modules:
        import_module(f"{__name__}.notebook.program").install()
    return value


def load_ipython_extension(shell: object) -> None:
    """Register `%%claude`, `%claude` and `%%claude_attempts`; called by `%load_ext opencli_nb`."""
    import_module(f"{__name__}.notebook.displays").install()
    import_module(f"{__name__}.notebook.magics").register(shell)
    import_module(f"{__name__}.notebook.attempts_magic").register(shell)
