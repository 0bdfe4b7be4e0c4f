"""Which cells of two versions of a notebook are the same ones, and their order once merged."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable

from opencli_nb.conversation.model import Json

Cells = dict[Hashable, Json]  # in order. The key of a cell that the start had is its place there


def text_of(cell: Json) -> tuple[str, str]:
    return cell["cell_type"], "".join(cell["source"])


def keyed(cells: list[Json], start: list[Json]) -> Cells:
    """A new cell has the same key on both sides if both added the same text in the same place."""
    origins = _origins(cells, start)
    result: Cells = {}
    added: Counter[Hashable] = Counter()
    previous = -1
    for place, cell in enumerate(cells):
        if place in origins:
            previous = origins[place]
            result[previous] = cell
        else:
            addition = previous, text_of(cell)
            added[addition] += 1
            result[addition, added[addition]] = cell
    return result


def merged_order(folder: Cells, start: Cells, attempt: Cells) -> list[Hashable] | None:
    """The cells that neither side deleted. None if both moved cells, and differently."""
    kept = [key for key in start if key in folder and key in attempt]
    is_kept = set(kept).__contains__
    in_folder = list(filter(is_kept, folder))
    in_attempt = list(filter(is_kept, attempt))
    if kept not in (in_folder, in_attempt) and in_folder != in_attempt:
        return None
    added_after: dict[Hashable, list[Hashable]] = defaultdict(list)
    for side in (folder, attempt):
        previous = None
        waiting: list[Hashable] = []  # they go before the next cell that both sides added
        for key in side:
            if is_kept(key):
                added_after[previous] += waiting
                waiting = []
                previous = key
            elif side is attempt and key in folder and key in added_after[previous]:
                place = added_after[previous].index(key)
                added_after[previous][place:place] = waiting
                waiting = []
            elif key not in start:
                waiting.append(key)
        added_after[previous] += waiting
    order = list(added_after[None])
    for key in in_attempt if in_folder == kept else in_folder:
        order += [key, *added_after[key]]
    return list(dict.fromkeys(order))


def _origins(cells: list[Json], start: list[Json]) -> dict[int, int]:
    """From a cell's place to its place at the start.

    Old notebooks have no ids, and a script that writes a notebook anew gives it fresh ones.
    """
    origins: dict[int, int] = {}
    left = dict(enumerate(start))

    def match_by(mark_of: Callable[[Json], Hashable]) -> None:
        places: dict[Hashable, deque[int]] = defaultdict(deque)
        for origin, cell in left.items():
            places[mark_of(cell)].append(origin)
        for place, cell in enumerate(cells):
            mark = mark_of(cell)
            if place not in origins and mark and places[mark]:
                origins[place] = places[mark].popleft()
                del left[origins[place]]

    match_by(lambda cell: cell.get("id"))
    match_by(text_of)
    previous = -1
    for place in range(len(cells)):
        if place not in origins and previous + 1 in left:  # it stands where that one stood
            origins[place] = previous + 1
            del left[previous + 1]
        previous = origins.get(place, previous)
    return origins
