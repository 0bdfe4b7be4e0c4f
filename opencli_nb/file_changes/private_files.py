"""Which files' content may leave this machine with a conversation.

A snapshot sees every file that a command touches, also those that neither the model nor the user
ever looked at. `mark_sharing` notes what git said when the file changed, as the folder and its
`.gitignore` may be different later. `without_private` applies that to all that is shared.
"""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from opencli_nb.conversation.model import Change, Sharing, Turn
from opencli_nb.file_changes.git_command import GitFailed, git_as_the_user, run
from opencli_nb.file_changes.versions import content_of, holding
from opencli_nb.logs import log
from opencli_nb.text import name_some

_SECRET_FILE = re.compile(
    r"""(?ix) (?:^|/) (?:
      \.(?:ssh|aws|azure|gnupg|kube|docker|kaggle|snowflake|snowsql|dbt|secrets?)/.*
    | (?:secrets?|credentials)/.*
    | (?: \.env(?:[._-][^/]*)? | \.envrc | \.renviron | \.dev\.vars | [._]netrc | \.pgpass
        | \.my\.cnf | \.npmrc | \.pypirc | \.git-credentials | \.htpasswd | \.s3cfg | \.boto
        | \.databrickscfg | \.?odbc\.ini | \.httr-oauth | \.vault-token | \.(?:\w+_|r)history
        | id_(?:rsa|dsa|ecdsa|ed25519)\w* | kubeconfig | kaggle\.json | profiles\.yml
        | rclone\.conf | [^/]*accesskeys\.csv | [^/]*service[_-]?account[^/]*\.json
        | token(?:\.(?:json|txt|pickle))?
        | (?:[^/]*[._-])?(?:secrets?|credentials?|passwords?|api[_-]?keys?)
          (?:(?:[._-][^/]*)?\.(?:json|ya?ml|toml|ini|cfg|conf|txt|csv|xml|properties))?
        | [^/]*\.(?:env|pem|key|p8|p12|pfx|ppk|jks|keystore|keytab|kdbx|tfvars|tfstate)
      ) (?:~|\.(?:bak|backup|old|orig|save|gz|bz2|xz|zst))?
    )$"""
)
_TEMPLATE = re.compile(r"(?i)\.(?:example|sample|template|dist)$")
_REASONS: dict[Sharing, str] = {
    "private": "Diff left out: the file is git-ignored, holds secrets, or repeats such a file.",
    "unknown": "Diff left out: the file is not known to be one that git shares.",
}


class FilesReport(NamedTuple):
    """What became of private files in an export or a recording."""

    left_out: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()  # new files that replay writes

    def __str__(self) -> str:
        sentences = []
        if self.left_out:
            sentences.append(f"Left out: the content of {name_some(self.left_out)}.")
        if self.kept:
            sentences.append(f"Private, but kept since replay needs it: {name_some(self.kept)}.")
        return " ".join(sentences)


def is_secret_file(path: str) -> bool:
    """Whether files of this name usually hold credentials."""
    return bool(_SECRET_FILE.search(path)) and not _TEMPLATE.search(path)


def sharing_of(paths: Collection[str], folder: Path | None) -> dict[str, Sharing]:
    """What the folder says now: "private" if a file is ignored or secret, else "open".

    "unknown" is for a file that git could not be asked about.
    """
    found: dict[str, Sharing] = dict.fromkeys(paths, "unknown")
    if paths and folder and folder.is_absolute():
        inside = [path for path in paths if _is_inside(path)]
        found |= _ask_git(_not_behind_links(inside, folder.resolve()), folder)
    found |= {path: "private" for path in paths if is_secret_file(path)}
    return found


def mark_sharing(
    changes: list[Change], folder: Path, known: Mapping[str, Sharing] | None = None
) -> None:
    """Set `sharing` on the changes of a turn that has just ended.

    `known` has answers of `sharing_of` that still hold.
    """
    known = known or {}
    originals = _originals(changes, folder)
    named = {path for change in changes for path in change.paths}
    now = {**known, **sharing_of(named.union(*originals.values()) - known.keys(), folder)}
    loosened = tuple(
        path.removesuffix(".gitignore") for change in changes for path in _loosened_rules(change)
    )
    repositories = _repositories_around(folder.resolve(), (change.path for change in changes))
    for change in changes:
        if change.made_from:  # as a recording has it
            change.sharing = "private"
            continue
        if change.sharing == "withheld" and not change.diff:
            continue
        said = {now[path] for path in change.paths}
        copied = {now[path] for path in originals.get(content_of(change.after or ""), ())}
        # With no repository, nobody has said which of the files that were there are for sharing.
        unvouched = not repositories[change.path] or change.path.startswith(loosened)
        if "private" in said | copied:
            change.sharing = "private"
        elif "unknown" in said or (unvouched and change.action != "added"):
            change.sharing = "unknown"
        else:
            change.sharing = "open"


def inherit_sharing(turn: Turn, turns: list[Turn]) -> None:
    """What was private in an earlier one of `turns` stays so, under a new name too.

    After `mv patients.csv old.csv`, git has nothing against the rows of `old.csv`.
    """
    if not turn.changes:
        return
    earlier = takewhile(lambda other: other is not turn, turns)
    private = [c for other in earlier for c in other.changes if c.sharing == "private"]
    paths = {change.path for change in private}
    contents = {content_of(change.after) for change in private if change.after}
    for change in turn.changes:
        is_a_copy = _only_a_snapshot_saw(change) and content_of(change.after or "") in contents
        if is_a_copy or paths.intersection(change.paths):
            change.sharing = "private"


def verdicts(changes: list[Change], folder: Path | None) -> list[Sharing]:
    """For each change, whether its content may be shared: "open", or why not.

    A file is "private" if it was ignored or secret when it changed, or is now. Any other that only
    a snapshot saw is "unknown", unless it was marked "open".
    """
    now = sharing_of({change.path for change in changes}, folder)
    private = {c.path for c in changes if "private" in (c.sharing, now[c.path])}

    def verdict(change: Change) -> Sharing:
        if change.path in private:
            return "private"
        return "open" if change.source == "tool" or change.sharing == "open" else "unknown"

    return list(map(verdict, changes))


def without_private(turns: list[Turn], folder: Path | str | None) -> list[Turn]:
    """Copies of `turns` without what only snapshots saw of files that may not be shared."""
    unseen = [change for turn in turns for change in turn.changes if _only_a_snapshot_saw(change)]
    bare = {}
    for change, verdict in zip(unseen, verdicts(unseen, Path(folder or "")), strict=True):
        if verdict != "open":
            note = f"{change.note} {_REASONS[verdict]}".strip()
            bare[id(change)] = replace(change, diff="", note=note, sharing="withheld")
    return [replace(turn, changes=[bare.get(id(c), c) for c in turn.changes]) for turn in turns]


def withheld_paths(turns: Iterable[Turn]) -> tuple[str, ...]:
    """The files whose diffs `without_private` took out."""
    paths = {c.path for turn in turns for c in turn.changes if c.sharing == "withheld"}
    return tuple(sorted(paths))


def _only_a_snapshot_saw(change: Change) -> bool:
    return change.source == "folder" and bool(change.diff)


def _originals(changes: list[Change], folder: Path) -> dict[str, list[str]]:
    """By content, the files that a command may have copied: `cp .env notes.txt`."""
    from opencli_nb.file_changes.snapshots import snapshots_of  # which an export does not need

    written = {content_of(c.after) for c in changes if c.after and _only_a_snapshot_saw(c)}
    if not written:
        return {}
    earlier = {change.path: change.before or "" for change in reversed(changes)}
    earlier = holding(snapshots_of(folder).latest, written) | earlier
    rewritten = [(c.path, c.after) for c in changes if c.before and c.after]
    originals = defaultdict(list)
    for path, version in (*earlier.items(), *rewritten):
        if content_of(version) in written:
            originals[content_of(version)].append(path)
    return originals


def _is_inside(path: str) -> bool:
    """A backslash stands for a byte that is not UTF-8, so git would be asked about another name."""
    plain = PurePosixPath(path)
    return not plain.is_absolute() and ".." not in plain.parts and not re.search(r"[\\\0]", path)


def _not_behind_links(paths: list[str], folder: Path) -> list[str]:
    """Asked about one such path, git answers for none."""
    parents = {path.rstrip("/").rpartition("/")[0] for path in paths}
    plain = {name for name in parents if os.path.realpath(folder / name) == str(folder / name)}
    return [path for path in paths if path.rstrip("/").rpartition("/")[0] in plain]


def _loosened_rules(change: Change) -> list[str]:
    """The `.gitignore` files that may cover less now than when the turn began."""
    only_more_rules = change.diff and not change.removed and "\n+!" not in change.diff
    rule_files = [path for path in change.paths if PurePosixPath(path).name == ".gitignore"]
    return [] if only_more_rules else rule_files


def _repositories_around(folder: Path, paths: Iterable[str]) -> dict[str, set[Path]]:
    """Whose rules cover each path: the folder's own repository, and a nested one that holds it."""

    @cache
    def top_of(place: Path) -> Path | None:
        if os.path.lexists(place / ".git"):
            return place
        return None if place.parent == place else top_of(place.parent)

    return {p: set(filter(None, [top_of(folder), top_of((folder / p).parent)])) for p in paths}


def _ask_git(paths: list[str], folder: Path) -> dict[str, Sharing]:
    folder = folder.resolve()
    by_top: dict[Path, dict[str, str]] = defaultdict(dict)
    for path, tops in _repositories_around(folder, paths).items():
        for top in tops or {folder}:
            by_top[top][f"./{(folder / path).relative_to(top).as_posix()}"] = path
    found: dict[str, Sharing] = dict.fromkeys(paths, "open")
    for top, names in by_top.items():
        try:
            found |= {names[name]: "private" for name in _ignored(names, top)}
        except (GitFailed, OSError) as error:
            log.info("Git cannot say what is ignored in %s: %s", top, error)
            found |= {path: "unknown" for path in names.values() if found[path] == "open"}
    return found


def _ignored(names: Iterable[str], top: Path) -> list[str]:
    """The index is not read, since a repository's settings could make that start a program."""
    git = git_as_the_user(top)  # whose `core.excludesFile` counts
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as question:
        if not os.path.lexists(top / ".git"):  # a .gitignore counts without a repository too
            run(git, "init", "--quiet", "--bare", "--template=", scratch)
            git.update_environment(GIT_DIR=scratch, GIT_WORK_TREE=str(top))
        question.write(b"\0".join(map(os.fsencode, names)))
        question.seek(0)
        options = ("--no-index", "--stdin", "-z")
        answer = run(git, "check-ignore", *options, fine=(0, 1), given=question)
    return [os.fsdecode(name) for name in answer.split(b"\0") if name]
