"""The program that has called us. A public call looks it up, and hands on its parts."""

from dataclasses import dataclass, field

from opencli_nb.chat.options import Options
from opencli_nb.chat.person import Person
from opencli_nb.chat.setup import Kernel, Setup, Supervisor


@dataclass(frozen=True)
class Program:
    """As it stands, a plain script."""

    person: Person = field(default_factory=Person)
    kernel: Kernel = field(default_factory=Kernel)
    supervisor: Supervisor = field(default_factory=Supervisor)
    runs_chats: bool = True  # else it leaves that to the service, as a dashboard does

    def setup_for(self, options: Options) -> Setup:
        return Setup(self.kernel, self.supervisor, options.limits, options.own_tools)


SCRIPT = Program()
_program = SCRIPT


def this_program() -> Program:
    return _program


def introduce(program: Program) -> None:
    """Called once by a Jupyter kernel, or by that of a duty's notebook."""
    global _program
    _program = program
