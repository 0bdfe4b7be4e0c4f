"""Which of a run's inputs go into its zip, each as it was, and why the others do not."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path, PurePosixPath

from opencli_nb.cells.files import notebook_bytes
from opencli_nb.conversation.model import Sharing
from opencli_nb.errors import OpencliError
from opencli_nb.file_changes.private_files import is_secret_file, sharing_of
from opencli_nb.file_changes.versions import content_id
from opencli_nb.logs import swallowing
from opencli_nb.masking.redaction import Redactor
from opencli_nb.recording import format
from opencli_nb.recording.cargo import Cargo, Item
from opencli_nb.recording.fingerprints import Fingerprints, TooMuch
from opencli_nb.recording.format import OUTSIDE, CarriedFile, Kind, Read, RecordedTurn
from opencli_nb.recording.inputs import NAMED, Inputs
from opencli_nb.recording.mentions import place_of
from opencli_nb.recording.originals import earlier_content
from opencli_nb.recording.outputs import link_stays_inside
from opencli_nb.recording.reads import name_of
from opencli_nb.recording.recording import Recording
from opencli_nb.recording.relevance import Relevance
from opencli_nb.sharing.afterwards import NOT_IN_SNAPSHOTS, Pieced
from opencli_nb.sharing.screening import SECRET_FILE, LeftOut, Screen, has_outputs
from opencli_nb.sharing.unsaved_cells import with_unsaved_cells

_NO_COPY = "it has changed since, and no copy was kept"
_UNSHARED = {"private": "git-ignored", "unknown": "not known to be in git"}
_LARGEST_SECRET_FILE = 2**20


class InputChooser:
    """`turns` are those of `recording` that the zip will have."""

    def __init__(
        self,
        recording: Recording,
        turns: list[RecordedTurn],
        folder: Path,
        redactor: Redactor | None,
        leave_out: Iterable[str],
        pieced: Pieced,
    ) -> None:
        self._pieced = pieced
        self._recording = recording
        self._turns = turns
        self._folder = folder
        self._redactor = redactor
        self._relevance = [Relevance(recorded, folder) for recorded in turns]
        self._notebooks = {visit.path for recorded in turns for visit in recorded.notebooks}
        self._states: dict[str, list[str]] = defaultdict(list)  # ids by path, in their order
        self._kinds: dict[tuple[str, str], Kind] = {}  # by path and id; an older turn has none
        for recorded in turns:
            for path, content in recorded.inputs.items():
                if content and content not in self._states[path]:
                    self._states[path].append(content)
                if content and recorded.version > 2:
                    self._kinds[path, content] = recorded.kinds.get(path, "file")
        self._prints = Fingerprints(folder)
        self._secret_files = set(filter(self._is_secret, self._states))
        secrets = {content for path in self._secret_files for content in self._states[path]}
        self._screen = Screen(folder, redactor, leave_out, secrets)
        received = recording.header.carried
        self._received = {(f.path, f.id): f for f in received.files} if received else {}
        self._carried_paths: set[str] = set()
        self._room = format.LARGEST_TOTAL
        self._cargo = Cargo()

    def choose(self, notebook: Path | None) -> Cargo:
        """`notebook` runs the chat, if that is known."""
        redactor = self._redactor
        if redactor is None:
            return self._choose(notebook)
        self._learn_passwords(redactor)
        self._learn_from_replays(redactor)
        known = redactor.passwords_known
        cargo = self._choose(notebook)
        if redactor.passwords_known == known:
            return cargo
        # A later file gave a password away, which an earlier one may hold with no name beside it.
        # The screen remembers what it has seen, and looks only for what it has learnt since.
        redactor.report.clear()
        self._screen.start_again()
        self._carried_paths = set()
        self._room = format.LARGEST_TOTAL
        self._cargo = Cargo()
        return self._choose(notebook)

    def _learn_passwords(self, redactor: Redactor) -> None:
        """Those in the files of secrets are then masked in outputs and answers too."""
        for path in sorted(self._secret_files):
            if (self._size(path) or 0) > _LARGEST_SECRET_FILE:
                continue
            for wanted in self._states[path]:
                with swallowing(LeftOut):
                    redactor.finds(self._original(path, path, wanted)[0])

    def _learn_from_replays(self, redactor: Redactor) -> None:
        """Those copies are no inputs, but may give away a password that an input repeats."""
        if self._recording.header.carried:  # whose inputs are not this folder's
            return
        with swallowing(OpencliError, OSError):  # the folder has gone, or grown too large
            for path in Inputs(self._folder).replayed():
                if path not in self._states and (self._size(path) or 0) <= _LARGEST_SECRET_FILE:
                    redactor.finds(_read(self._folder / path))

    def _choose(self, notebook: Path | None) -> Cargo:
        self._add_drivers(notebook)
        sharing = sharing_of([p for p in self._states if not p.startswith(NAMED)], self._folder)
        # If there is not room for all, what the turns name goes first.
        for path in sorted(self._states, key=lambda p: (p not in self._named, self._size(p) or 0)):
            try:
                self._add_input(path, sharing.get(path, "open"), path in self._named)
            except LeftOut as reason:
                self._leave_out(path, self._size(path), str(reason))
                needed_at = self._first_turn_that(Relevance.needs, path)
                self._cargo.needed_at[path] = None if path.startswith(NAMED) else needed_at
        self._add_reads()
        self._pass_on_received()
        self._add_large_outputs()
        self._cargo.items.sort(key=lambda item: (not item.included, item.path))
        return self._cargo

    # The folder's files, and those of `inputs=`

    def _add_input(self, path: str, sharing: Sharing, is_named: bool) -> None:
        target = f"{OUTSIDE}/{path.removeprefix(NAMED)}" if path.startswith(NAMED) else path
        self._screen.check_name(target)
        if path in self._secret_files:
            raise LeftOut(SECRET_FILE)
        if self._is_personal(path):
            raise LeftOut("a hidden file, a setting or a program beyond the folder")
        unshared = _UNSHARED.get(sharing, "")
        if unshared and not (is_named or self._may_be_used(path)):
            raise LeftOut(f"{unshared}, and no turn leads to it")
        copies = []
        is_masked = False
        shows_outputs = False
        for wanted in self._states[path]:
            content, kind = self._original(path, target, wanted)
            if kind == "link" and not link_stays_inside(target, os.fsdecode(content)):
                raise LeftOut("a link that may lead out of the folder")
            if path.endswith(".ipynb") and has_outputs(content):
                shows_outputs = True
                if not (is_named or self._may_be_used(path)):
                    raise LeftOut("it has outputs, and no turn leads to it")
            if path in self._notebooks:  # which is compared by its sources, so it can be masked
                content = self._screen.masked_notebook(content, keep_outputs=True)
                is_masked = is_masked or content_id(content) != wanted
            else:
                self._screen.check_content(content)
            file = CarriedFile(path=target, id=wanted, stored=content_id(content), kind=kind)
            copies.append((file, content))
        notes = [unshared, self._pieced.notes.get(path, "")]
        notes += ["masked" if is_masked else "", "with outputs" if shows_outputs else ""]
        if len(copies) > 1:
            notes.append(f"{len(copies)} states")
        self._carry(copies, "; ".join(filter(None, notes)))

    def _may_be_used(self, path: str) -> bool:
        """Though no turn names it. Hidden files are those of editors and tools, and no data."""
        is_hidden = any(part.startswith(".") for part in path.split("/"))
        return not is_hidden and any(r.may_use(path, self._states) for r in self._relevance)

    def _real_place_beyond(self, path: str) -> Path | None:
        """Where a file of `inputs=`, or one behind a link, really is."""
        if self._recording.header.carried:  # which has its own copies
            return None
        with swallowing(OSError, ValueError):
            real = Path(os.path.realpath(self._place(path)))
            return None if real.is_relative_to(self._folder) else real
        return None

    def _is_secret(self, path: str) -> bool:
        real = self._real_place_beyond(path)
        names = [path.removeprefix(NAMED), name_of(real, self._folder) if real else ""]
        return any(map(is_secret_file, names))

    def _is_personal(self, path: str) -> bool:
        real = self._real_place_beyond(path)
        return real is not None and self._prints.is_personal(real)

    def _original(self, path: str, target: str, wanted: str) -> tuple[bytes, Kind]:
        if received := self._received.get((target, wanted)):
            return self._recording.carried_file(received), received.kind
        if wanted in self._pieced.contents:
            return self._pieced.contents[wanted], "file"
        file = self._place(path)
        with swallowing(OSError):
            if file.is_symlink() and content_id(link := os.fsencode(file.readlink())) == wanted:
                return link, "link"
        content = _read(file)
        if content is None or content_id(content) != wanted:
            content = earlier_content(wanted, self._folder)
        if content is None or len(content) > format.LARGEST_INPUT:
            if (self._size(path) or 0) > format.LARGEST_INPUT:
                raise LeftOut(f"over {format.LARGEST_INPUT // 2**20} MB")
            raise LeftOut(_NO_COPY)
        kind = self._kinds.get((path, wanted)) or _kind_now(file)
        return content, kind

    def _place(self, path: str) -> Path:
        if not path.startswith(NAMED):
            return self._folder / path
        name, _, rest = path.partition("/")
        places = (recorded.named[name] for recorded in self._turns if name in recorded.named)
        return place_of(next(places, name), self._folder) / rest

    def _size(self, path: str) -> int | None:
        with swallowing(OSError, ValueError):
            if path.startswith(NAMED) or format.may_write(path):
                return self._place(path).stat().st_size
        return None

    @cached_property
    def _named(self) -> set[str]:
        return {p for p in self._states if self._first_turn_that(Relevance.names, p) is not None}

    def _first_turn_that(self, uses: Callable[[Relevance, str], bool], path: str) -> int | None:
        """Counted from the turn that first found it. A sealed copy needs its earlier content."""
        is_found = False
        for position, recorded in enumerate(self._turns):
            is_found = is_found or path in recorded.inputs
            opens_a_copy = any(out.sealed_with in self._states[path] for out in recorded.outputs)
            if opens_a_copy or self._relevance[position].changes(path):
                return position
            if is_found and uses(self._relevance[position], path):
                return position
        return None

    def _add_large_outputs(self) -> None:
        """Those that the recording has no copy of, such as a table that a turn has cleaned."""
        at_hand = {file.id for file in self._cargo.carried.files}
        for position, recorded in enumerate(self._turns):
            lacks_an_input = any(at in range(position + 1) for at in self._cargo.needed_at.values())
            sources = {change.path: change.made_from for change in recorded.turn.changes}
            for output in recorded.outputs:
                is_kept = output.stored or output.moved_from
                is_refused = output.left_out not in ("", NOT_IN_SNAPSHOTS)
                if output.after and not (is_kept or is_refused or output.kind == "link"):
                    earlier = {*filter(None, [output.before, sources.get(output.path)])}
                    has_its_sources = earlier <= at_hand and not lacks_an_input
                    self._add_large_output(output.path, output.after, has_its_sources)
                if output.after in self._cargo.outputs or (is_kept and not output.sealed_with):
                    at_hand.add(output.after)

    def _add_large_output(self, path: str, wanted: str, has_its_sources: bool) -> None:
        if wanted in self._cargo.outputs or self._recording.header.carried:
            return
        try:
            self._screen.check_name(path)
            if not has_its_sources:
                raise LeftOut("it may repeat a file that is left out")
            content, _ = self._original(path, path, wanted)
            self._screen.check_content(content)
            self._take_room(len(content), 0)
        except LeftOut as reason:
            left_out = (item.path for item in self._cargo.items if not item.included)
            if path not in left_out:  # as an input, before the turn changed it
                self._leave_out(path, self._size(path), str(reason))
            return
        self._cargo.outputs[wanted] = content
        self._cargo.items.append(Item(path, len(content), included=True, note="a turn wrote it"))

    # What no turn compares

    def _add_drivers(self, notebook: Path | None) -> None:
        """The notebooks and scripts that run this recording's chat, as they are now."""
        visited = {v.path for recorded in self._turns for v in recorded.notebooks if v.own}
        ignored = {path for recorded in self._turns for path in recorded.ignored}
        names = [p for p in ignored if p.endswith((".ipynb", ".py")) and format.may_write(p)]
        files = {self._folder / name: name for name in sorted(names) if name not in self._states}
        if notebook and notebook not in files:
            files[notebook] = self._target_of(notebook)
        for file, target in files.items():
            content = None if file.is_symlink() else _read(file)
            names_the_recording = _has_path_to(self._recording.path.name, content or b"")
            is_driver = file == notebook or target in visited or names_the_recording
            if content is None or not is_driver or target in self._states:
                continue
            try:
                self._screen.check_name(target)
                note = "runs the chat; masked"
                if target.endswith(".ipynb"):
                    with swallowing(OpencliError):  # the screen says so too
                        content = notebook_bytes(with_unsaved_cells(file))
                    content = self._screen.masked_notebook(content, keep_outputs=False)
                    note += ", without outputs"
                elif self._redactor:
                    content = self._redactor.value(content)
                self._carry([(CarriedFile(path=target, stored=content_id(content)), content)], note)
                self._cargo.carried.drivers.append(target)
            except LeftOut as reason:
                self._leave_out(target, len(content), str(reason))

    def _add_reads(self) -> None:
        """What turns read besides, such as `../data/*.csv`, if it is still as they found it."""
        for place in self._pieced.read_beyond:
            if not (self._prints.is_personal(place) or self._prints.is_off_limits(place)):
                reason = "beyond the folder, and the chat was not recorded"
                self._leave_out(name_of(place, self._folder), None, reason)
        reads = [read for recorded in self._turns for read in recorded.reads]
        first = {read.path: read for read in reversed(reads)}
        for read in first.values():
            if read.id and read.by == "content" and not (read.written or self._received):
                try:
                    self._add_read(read)
                except LeftOut as reason:
                    self._leave_out(read.path, None, str(reason))

    def _add_read(self, read: Read) -> None:
        prints = Fingerprints(self._folder)
        place = place_of(read.path, self._folder)
        if is_secret_file(read.path):
            raise LeftOut(SECRET_FILE)
        if read.personal or prints.is_personal(place) or prints.is_off_limits(place):
            return  # settings and installed programs, which are no one else's inputs
        try:
            members = prints.members(place)
            if prints.id_of(members, "content", personal=False) != read.id:
                raise LeftOut(_NO_COPY)
        except TooMuch:
            raise LeftOut("too large") from None
        for member in members:
            target = self._target_of(member.path)
            if target in self._carried_paths:
                continue
            name = name_of(member.path, self._folder)
            try:
                self._screen.check_name(target)
                content = _read(member.path)
                if content is None:
                    raise LeftOut("too large, or it cannot be read")
                self._screen.check_content(content)
                file = CarriedFile(path=target, stored=content_id(content))
                self._carry([(file, content)], "" if name == target else f"read as {name}")
            except LeftOut as reason:
                self._leave_out(name, member.status.st_size, str(reason))

    def _pass_on_received(self) -> None:
        """A zip that is exported again keeps what it came with."""
        received = self._recording.header.carried
        for file in (file for file in self._received.values() if file.id is None):
            try:
                self._screen.check_name(file.path)
                content = self._recording.carried_file(file)
                self._screen.check_content(content)
                if file.path not in self._carried_paths:
                    self._carry([(file, content)], "")
                    if received and file.path in received.drivers:
                        self._cargo.carried.drivers.append(file.path)
            except LeftOut as reason:
                self._leave_out(file.path, None, str(reason))

    def _target_of(self, file: Path) -> str:
        if file.is_relative_to(self._folder):
            return file.relative_to(self._folder).as_posix()
        parts = PurePosixPath(name_of(file, self._folder)).parts
        return "/".join([OUTSIDE, *(part for part in parts if part not in ("/", "..", "~"))])

    # The cargo

    def _carry(self, copies: list[tuple[CarriedFile, bytes]], note: str) -> None:
        cargo = self._cargo
        size = sum(len(content) for _, content in copies)
        self._take_room(size, len(copies))
        for file, content in copies:
            cargo.carried.files.append(file)
            cargo.contents[file.stored] = content
        self._carried_paths.add(copies[0][0].path)
        cargo.items.append(Item(copies[0][0].path, size, included=True, note=note))

    def _take_room(self, size: int, count: int) -> None:
        if size > self._room or len(self._cargo.carried.files) + count > format.MOST_INPUTS:
            raise LeftOut(f"a zip holds up to 1 GB and {format.MOST_INPUTS:,} inputs")
        self._room -= size

    def _leave_out(self, path: str, size: int | None, reason: str) -> None:
        name = path.removeprefix(NAMED)
        if self._screen.is_masked(name):
            name = "a file whose name is masked"
        if path in self._named:
            self._cargo.carried.left_out[name] = reason  # its reader is told of no others
        self._cargo.items.append(Item(name, size, included=False, note=reason))


def _read(file: Path) -> bytes | None:
    with swallowing(OSError, ValueError):
        if file.is_file() and file.stat().st_size <= format.LARGEST_INPUT:
            return file.read_bytes()
    return None


def _has_path_to(name: str, code: bytes) -> bool:
    """In quotes or after `--record`. The bare word may well be a variable's name."""
    word = re.escape(os.fsencode(name))
    quoted = rb"""[/'"]%b(?:/|\.zip)?\\?['"]""" % word
    return bool(re.search(quoted, code) or re.search(rb"--record[ =]\S*%b\b" % word, code))


def _kind_now(file: Path) -> Kind:
    return format.kind_of(file.stat().st_mode) if file.is_file() else "file"
