"""Who owns which chat. A claim is a small file, which counts for as long as its process lives."""

import socket
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, field

from opencli_nb import places
from opencli_nb.conversation.model import OwnerKind, Status
from opencli_nb.file_changes import liveness
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.stored import lock_for


class Claim(Struct, frozen=True, kw_only=True):
    """Every version must be able to read it, so fields can only be added, with defaults."""

    chat_id: str
    kind: OwnerKind
    name: str  # the path of its notebook or script
    process: str = field(default_factory=liveness.own_name)
    host: str = field(default_factory=socket.gethostname)
    socket: str = ""  # the name of the one that leads to it
    status: Status = "resting"
    has_sent: bool = False  # else it has only got ready, or is changing a setting

    @property
    def label(self) -> str:
        return owner_label(self.kind, self.name)

    def __str__(self) -> str:
        if self.kind == "service":
            return "the background service"
        return Path(self.name).name or f"a {self.kind}"


def owner_label(kind: OwnerKind, name: str) -> str:
    return Path(name).name or kind.capitalize()


def claims_folder() -> Path:
    return places.state_home() / "owners"


def path_of(chat_id: str) -> Path:
    return claims_folder() / f"{chat_id}.json"


def claim_on(chat_id: str) -> Claim | None:
    return _living(path_of(chat_id))


def all_claims() -> dict[str, Claim]:
    """By the chat's id."""
    return {claim.chat_id: claim for _, claim in _each() if claim}


def stake(claim: Claim) -> bool:
    """False if the chat has an owner. Only its owner may then `restate` or remove the file."""
    with lock_for(claims_folder() / "staking"):
        for path, other in _each():
            if not other:
                path.unlink(missing_ok=True)
        if claim_on(claim.chat_id):
            return False
        restate(claim)
    return True


def restate(claim: Claim) -> None:
    write_atomically(path_of(claim.chat_id), msgspec.json.encode(claim))


def _each() -> Iterator[tuple[Path, Claim | None]]:
    return ((path, _living(path)) for path in claims_folder().glob("*.json"))


def _living(path: Path) -> Claim | None:
    if not path.is_file():
        return None
    with swallowing(OSError, msgspec.DecodeError):  # it has just gone, or a power cut emptied it
        claim = msgspec.json.decode(path.read_bytes(), type=Claim)
        return claim if liveness.is_alive(claim.process) else None
    return None
