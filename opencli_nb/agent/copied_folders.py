"""What an agent in an attempt's copy takes over from the folder that was copied.

A copy is `<copies home>/<name>/<the original's name>`. The file `<name>.origin` beside that says
where it came from, and is beyond the agent's reach.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent import claude_settings
from opencli_nb.agent.instructions import instructions_left_behind
from opencli_nb.conversation.model import Json
from opencli_nb.logs import swallowing

_READ_RULE = re.compile(r"Read\((.+)\)")
_IN_A_MAPPING = re.compile(r"'(\w+)': '(/[^']+)'")  # as setuptools writes an editable install
_IN_A_COPY = (
    "You work in a private copy of {top}. The user reviews your changes and then applies them, so "
    "change only the copy, and leave the changes in its files: commits and branches stay behind. "
    "Ignored data, environments and large files are read-only links to the original. To write "
    "where such a link is, remove the link and make a file or a folder in its place."
)


def copy_named(name: str, top: Path) -> Path:
    return places.copies_home() / name / (top.name or "root")


def origin_file(name: str) -> Path:
    return places.copies_home() / f"{name}.origin"


def copy_name_of(folder: Path) -> str | None:
    """The name of the copy that `folder` is in, if any."""
    if places.COPIES_ENDING not in str(folder):  # quickly, as each message asks several times
        return None
    home = places.copies_home()
    return folder.relative_to(home).parts[0] if home in folder.parents else None


def original_of(folder: Path) -> Path | None:
    """The folder that this one is a copy of, if it is one."""
    tops = _tops(folder)
    return tops[0] / folder.relative_to(tops[1]) if tops else None


def copy_note(folder: Path) -> str:
    """For the system prompt. It is not saved with a chat, which may move on to another folder."""
    tops = _tops(folder)
    return _IN_A_COPY.format(top=tops[0]) if tops else ""


def inherited_instructions(folder: Path) -> str:
    """For a copy: the instruction files above what was copied."""
    tops = _tops(folder)
    return instructions_left_behind(*tops) if tops else ""


def inherited_restrictions(folder: Path) -> Json:
    """Settings for a copy. A rule such as `Read(./.env)` alone would leave the original open."""
    original = original_of(folder)
    if original is None:
        return {}
    rules = [f"Read(/{pattern})" for pattern in _denied_patterns(original)]
    return {"permissions": {"deny": rules}}


def denied_paths(folder: Path, top: Path) -> list[Path]:
    """What Claude Code's settings keep an agent in `folder` from reading.

    A pattern for any depth is followed no further out than `top`, or it could search a whole disk.
    """
    found = []
    for pattern in _denied_patterns(folder):
        pattern = pattern.removesuffix("/**")
        start, any_depth, rest = pattern.partition("/**/")
        if any_depth and Path(start or "/") in top.parents:
            pattern = f"{glob.escape(str(top))}/**/{rest}"
        found += glob.glob(pattern, recursive=True, include_hidden=True)  # noqa: PTH207 (absolute)
    return [Path(path) for path in dict.fromkeys(found)]


def import_lines(folder: Path, prefix: Path | None, variables: Mapping[str, str]) -> list[str]:
    """Shell lines for a copy. An editable install would otherwise import the original's code."""
    tops = _tops(folder)
    if not tops:
        return []
    top, copy = tops
    named = [*variables.get("PYTHONPATH", "").split(os.pathsep), *_editable_folders(prefix)]
    real = [Path(os.path.realpath(path)) for path in named if path.startswith("/")]
    ours = [str(copy / path.relative_to(top)) for path in real if path.is_relative_to(top)]
    if not ours:
        return []
    first = shlex.quote(os.pathsep.join(dict.fromkeys(ours)))
    return [f'export PYTHONPATH={first}"${{PYTHONPATH:+:$PYTHONPATH}}"']


def _tops(folder: Path) -> tuple[Path, Path] | None:
    """That of the original, and that of the copy."""
    if name := copy_name_of(folder):
        with swallowing(OSError):  # it has been discarded
            top = Path(os.fsdecode(origin_file(name).read_bytes()))
            if folder.is_relative_to(copy_named(name, top)):
                return top, copy_named(name, top)
    return None


def _denied_patterns(folder: Path) -> list[str]:
    """Each as an absolute pattern."""
    start = glob.escape(str(folder))
    patterns = []
    for layer in (claude_settings.user_settings(), *claude_settings.folder_settings(folder)):
        rules = map(_READ_RULE.fullmatch, claude_settings.rules(layer, "deny"))
        patterns += [_absolute(rule[1], start) for rule in rules if rule]
        sandbox = claude_settings.section(layer, "sandbox")
        paths = claude_settings.section(sandbox, "filesystem").get("denyRead")
        if isinstance(paths, list):
            patterns += [_absolute(str(path), start) for path in paths]
    return list(dict.fromkeys(patterns))


def _absolute(pattern: str, start: str) -> str:
    pattern = re.sub(r"\\([()])", r"\1", pattern).removesuffix("/")
    if pattern.startswith("/"):
        return f"/{pattern.lstrip('/')}"
    if pattern.startswith("~/"):
        return glob.escape(str(Path.home())) + pattern[1:]
    if "/" not in pattern:  # as in a .gitignore
        return f"{start}/**/{pattern}"
    return os.path.normpath(f"{start}/{pattern}")


def _editable_folders(prefix: Path | None) -> Iterator[str]:
    for packages in prefix.glob("lib/python*/site-packages") if prefix else ():
        with swallowing(OSError):
            for file in sorted(packages.glob("*.pth")):
                yield from file.read_text(errors="replace").splitlines()
            for file in sorted(packages.glob("__editable___*_finder.py")):
                for name, path in _IN_A_MAPPING.findall(file.read_text(errors="replace")):
                    if Path(path).stem == name:
                        yield str(Path(path).parent)
