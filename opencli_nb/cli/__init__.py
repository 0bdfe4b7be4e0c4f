"""The `opencli-nb` command. Each subcommand's module is imported only when it runs."""

from importlib import import_module
from typing import Any

import click

from opencli_nb import __version__
from opencli_nb.errors import OpencliError

# Each module has a click command named like the subcommand.
_MODULE_OF = {
    "lab": "launch",
    "scripted": "launch",
    "doctor": "doctor",
    "export": "conversations",
    "open": "handed_over",
    "sessions": "conversations",
    "turns": "conversations",
    "commits": "conversations",
    "usage": "conversations",
    "search": "conversations",
    "archive": "conversations",
    "duties": "duties",
    "brief": "duties",
    "service": "service",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = import_module(f"{__name__}.{_MODULE_OF[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*_MODULE_OF, "-h", "--help", "--version")
        return super().parse_args(ctx, args if named else ["lab", *args])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OpencliError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="opencli-nb")
def main() -> None:
    """Run, watch, analyse and share Claude Code agents from Jupyter.

    With no command, `opencli-nb [FOLDER] [--demo] [JUPYTER OPTIONS]` opens JupyterLab.
    """
