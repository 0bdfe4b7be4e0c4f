"""The listing of a folder and all that is in it, kept from one look to the next."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from opencli_nb import workers
from opencli_nb.file_changes.versions import Files, Stamp
from opencli_nb.file_changes.walk import MARKERS, RECORDING_HEADER, Folder, FolderReader
from opencli_nb.file_changes.watching import News, Watcher, start_watching

T = TypeVar("T")
_MOST_LINKS = 10_000  # files with a second name; more are quicker to walk than to look up
_MOST_TREES = 8
_NOTHING = Folder({}, {}, {}, set())


class FolderContents(NamedTuple):
    """Paths are from the root, with "/"."""

    stamps: dict[str, Stamp]  # of files and links
    others: Files  # folders, and what is only watched


class Update(NamedTuple):
    """What differs from the listing that the caller has. None stands for what has gone."""

    token: int  # of the listing that results
    is_whole: bool  # it replaces the caller's
    stamps: Mapping[str, Stamp | None]
    others: Mapping[str, str | None]
    recordings: list[str]
    is_watched: bool
    told: set[str]  # of `stamps`, those whose change no earlier look can have passed over


class Request(NamedTuple):
    limit: int  # of paths
    known: int = 0  # the token of the caller's listing
    watch: bool = False  # have the system tell of changes from now on, where it can
    # Look only at these files and at what the system has told of; None for everything.
    suspects: Iterable[str] | None = None


def walk(
    root: str, skipped: frozenset[str], limit: int, thorough: bool = False
) -> FolderContents | None:
    """List `root` once, as `FolderReader` reads it; None past `limit` paths."""
    tree = Tree(root, skipped, thorough)
    return tree.contents() if tree.look(Request(limit)) else None


def look_again(
    root: str, skipped: frozenset[str], thorough: bool, request: Request
) -> Update | None:
    """The same with a memory, in the process that it is called in."""
    return _kept_tree(root, skipped, thorough).look(request)


class Tree:
    def __init__(self, root: str, skipped: frozenset[str], thorough: bool) -> None:
        self._place = root, skipped, thorough
        self._start_over()

    def _start_over(self) -> None:
        self._reader = FolderReader(*self._place)
        self._watcher: Watcher | None = None
        self._token = _new_token()
        self._folders: dict[str, Folder] = {}
        self._files = 0
        self._others = 0
        self._recordings: set[str] = set()
        self._restless: set[str] = set()  # folders of which the system does not tell everything
        self._hard_linked: set[str] = set()  # it tells only of the name that was written to
        self._has_new_links = False
        self._stamp_changes: dict[str, Stamp | None] = {}
        self._other_changes: dict[str, str | None] = {}

    def look(self, request: Request) -> Update | None:
        """None past the limit."""
        try:
            news = self._watcher.news() if self._watcher else None
            heard = news.files | self._hard_linked if news else set()
            self._catch_up(request, news)
        except BaseException as error:
            self._start_over()
            if isinstance(error, _PastTheLimit):
                return None
            raise
        unwatched = self._watcher.unwatched if self._watcher else set()
        told = heard & self._stamp_changes.keys()
        if unwatched:
            told.update(path for path in self._stamp_changes if _parent(path) in unwatched)
        is_whole = request.known != self._token
        if self._stamp_changes or self._other_changes:
            self._token = _new_token()
        stamps, others = self.contents() if is_whole else (self._stamp_changes, self._other_changes)
        self._stamp_changes, self._other_changes = {}, {}
        recordings = sorted(prefix[:-1] for prefix in self._recordings)
        return Update(self._token, is_whole, stamps, others, recordings, bool(self._watcher), told)

    def contents(self) -> FolderContents:
        contents = FolderContents({}, {})
        for _, folder in sorted(self._folders.items()):  # a child says more of itself
            contents.stamps.update(folder.files)
            contents.others.update(folder.others)
        return contents

    def _catch_up(self, request: Request, news: News | None) -> None:
        if news is None or not request.watch:
            self._watcher = start_watching(self._reader.root) if request.watch else None
        elif request.suspects is not None and len(self._hard_linked) < _MOST_LINKS:
            self._has_new_links = False
            news.files.update(request.suspects, self._hard_linked)
            self._follow(news, request.limit)
            if not self._has_new_links:  # else any file may be the other end
                return
        self._visit("", request.limit, deep=True)

    def _follow(self, news: News, limit: int) -> None:
        files = [_split(path) for path in news.files]
        deep = news.folders | {prefix for prefix, name in files if name in MARKERS}
        listed = deep | self._restless | {_parent(prefix) for prefix in deep}
        if self._watcher:
            listed |= self._watcher.unwatched
        for prefix in sorted(listed):  # parents first
            if prefix in self._folders:
                self._visit(prefix, limit, deep=prefix in deep)
        for prefix, name in files:
            if prefix in self._folders and prefix not in self._restless:
                self._read_file(prefix, name)
        self._check(limit)

    def _visit(self, top: str, limit: int, *, deep: bool) -> None:
        """Read a folder, and those in it that are new or, if `deep`, all of them."""
        waiting = [(top, self._folders[_parent(top)].children[top] if top else None)]
        while waiting:
            prefix, depth = waiting.pop()
            if self._watcher and depth is None:
                self._watcher.add(prefix, _parent(prefix))  # first, so that nothing falls between
            earlier = self._folders.get(prefix, _NOTHING).children
            folder = self._reader.read(prefix, depth)
            self._replace(prefix, folder or _NOTHING)
            if not folder or folder.marker or depth is not None:
                self._restless.add(prefix)
            children = (folder or _NOTHING).children.items()
            waiting += children if deep else children - earlier.items()
            self._check(limit)

    def _read_file(self, prefix: str, name: str) -> None:
        folder = self._folders[prefix]
        path = prefix + name
        before = folder.files.get(path)
        self._reader.read_again(folder, prefix, name)
        after = folder.files.get(path)
        if after != before:
            self._stamp_changes[path] = after
            self._files += bool(after) - bool(before)
        if path not in folder.hard_linked:
            self._hard_linked.discard(path)
        elif path not in self._hard_linked:
            self._hard_linked.add(path)
            self._has_new_links = True

    def _replace(self, prefix: str, folder: Folder) -> None:
        earlier = self._folders.get(prefix, _NOTHING)
        self._folders[prefix] = folder
        self._restless.discard(prefix)
        if folder is earlier:
            return
        for child in earlier.children.keys() - folder.children.keys():
            self._drop(child)
        self._stamp_changes |= _differences(earlier.files, folder.files)
        self._files += len(folder.files) - len(earlier.files)
        self._others += len(folder.others) - len(earlier.others)
        self._has_new_links |= not folder.hard_linked <= self._hard_linked
        self._hard_linked -= earlier.hard_linked
        self._hard_linked |= folder.hard_linked
        self._recordings.discard(prefix)
        if folder.marker == RECORDING_HEADER:
            self._recordings.add(prefix)
        for path in _differences(earlier.others, folder.others):
            self._other_changes[path] = self._other(path, folder)

    def _other(self, path: str, folder: Folder) -> str | None:
        """A folder is noted by its parent, and by itself if it is left out."""
        for holder in (self._folders.get(path), folder, self._folders.get(_parent(path))):
            if holder and path in holder.others:
                return holder.others[path]
        return None

    def _drop(self, top: str) -> None:
        prefixes = [top]
        for prefix in prefixes:
            prefixes += self._folders.get(prefix, _NOTHING).children
        for prefix in reversed(prefixes):
            self._replace(prefix, _NOTHING)
            del self._folders[prefix]
            self._reader.forget(prefix)
            if self._watcher:
                self._watcher.remove(prefix)

    def _check(self, limit: int) -> None:
        if max(self._files, self._others) > limit:
            raise _PastTheLimit


class _PastTheLimit(Exception):
    pass


_kept: dict[tuple[str, frozenset[str], bool], tuple[Tree, float]] = {}  # the latest used last
_keeping = threading.Lock()


def _kept_tree(root: str, skipped: frozenset[str], thorough: bool) -> Tree:
    """Those that are out of use are dropped, and their watches with them."""
    place = root, skipped, thorough
    now = time.monotonic()
    with _keeping:
        tree = _kept.pop(place)[0] if place in _kept else Tree(*place)
        for other, (_, used) in list(_kept.items()):
            if len(_kept) >= _MOST_TREES or now - used > workers.IDLE_SECONDS:
                del _kept[other]
        _kept[place] = tree, now
    return tree


def _differences(before: dict[str, T], after: dict[str, T]) -> Mapping[str, T | None]:
    if not before:
        return after
    return {path: after.get(path) for path, _ in before.items() ^ after.items()}


def _split(path: str) -> tuple[str, str]:
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def _parent(path: str) -> str:
    return _split(path.removesuffix("/"))[0]


def _new_token() -> int:
    return int.from_bytes(os.urandom(8))
