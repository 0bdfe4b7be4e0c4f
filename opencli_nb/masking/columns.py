"""Secrets in a table, under a heading such as `Password`."""

import re
from collections.abc import Iterator

from opencli_nb.masking import values
from opencli_nb.masking.values import Place
from opencli_nb.secret_names import NameKind, name_kind

_LONGEST_HEADER = 2000  # characters
_NUMBERED = r"\d+[\t→]"  # as the Read tool lists a file
_HEADING = re.compile(
    rf"""[\s"'*`+\ufeff-]*(?:{_NUMBERED}\ufeff?)?([A-Za-z][\w .-]{{0,40}})["'*`\s]*"""
)
_UNDERLINE = re.compile(r"\n[-+=|: ]+(?=\n)")
_IN_A_CELL = re.compile(r"""[ "'`]*(.*[^ "'`\r])[ "'`\r]*""")
_IN_THE_FIRST_CELL = re.compile(rf"""(?:\s*{_NUMBERED}|[+-])?{_IN_A_CELL.pattern}""")
_PRINTED_HEADER = re.compile(r"(?=.*\w  +\w) *[A-Za-z_][\w-]*(?: +[A-Za-z_][\w-]*)+ *")
_PRINTED_ROW = re.compile(r"\n([^\n]{1,2000})")
_PRINTED_CELL = re.compile(r"\S+")


class Columns:
    """The tables in one text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._rows_end = 0  # a word in the rows that were just read heads no column
        self._header_start = -1

    def secrets_under(self, start: int, end: int) -> Iterator[Place]:
        """If the name between `start` and `end` heads a column, the secrets in that column."""
        text = self._text
        line_start = text.rfind("\n", max(0, start - _LONGEST_HEADER), start) + 1
        line_end = text.find("\n", end, end + _LONGEST_HEADER)
        if line_end < 0 or start - line_start > _LONGEST_HEADER:
            return
        if start < self._rows_end and line_start != self._header_start:
            return
        header = text[line_start:line_end]
        separator = max(",;|\t", key=header.count)
        if separator in header:
            column = header.count(separator, 0, start - line_start)
            yield from self._separated(header, separator, column, line_end)
        elif _PRINTED_HEADER.fullmatch(header):
            yield from self._printed(header, start - line_start, end - line_start, line_end)

    def _separated(self, header: str, separator: str, column: int, end: int) -> Iterator[Place]:
        """CSV and its kin, and Markdown."""
        headings = header.split(separator)
        title = _HEADING.fullmatch(headings[column])
        kind = name_kind(title[1]) if title else None
        named = [heading for heading in headings if re.search("[A-Za-z]", heading)]
        is_a_header = len(named) > 1 and all(map(_HEADING.fullmatch, named))
        # A list in code ends in a comma.
        if kind is None or kind == "maybe" or not is_a_header or header.endswith(","):
            return
        self._header_start = end - len(header)
        between = re.escape(separator)
        cell = rf'(?:"[^"\n]*"|[^{between}\n])*+'
        after = len(headings) - column - 1
        row = re.compile(
            rf"\n(?:{cell}{between}){{{column}}}({cell})(?:{between}{cell}){{{after}}}(?=\n|\Z)"
        )
        in_a_cell = _IN_A_CELL if column else _IN_THE_FIRST_CELL
        if underline := _UNDERLINE.match(self._text, end):
            end = underline.end()
        while match := row.match(self._text, end):
            end = match.end()
            self._rows_end = end
            inside = in_a_cell.fullmatch(self._text, *match.span(1))
            if inside and _is_a_secret(kind, headings[column], inside[1]):
                yield inside.span(1)

    def _printed(self, header: str, left: int, right: int, end: int) -> Iterator[Place]:
        """pandas and most commands line up a column with its heading, on one side or the other."""
        kind = name_kind(header[left:right])
        if kind is None or kind == "maybe":
            return
        self._header_start = end - len(header)
        while row := _PRINTED_ROW.match(self._text, end):
            cells = list(_PRINTED_CELL.finditer(self._text, *row.span(1)))
            start = row.start(1)
            lined_up = (c for c in cells if c.start() == start + left or c.end() == start + right)
            is_whole = len(cells) - len(header.split()) in (0, 1)  # pandas' index has no heading
            cell = next(lined_up, cells[-len(header[left:].split())] if is_whole else None)
            if cell is None:
                return
            end = row.end()
            self._rows_end = end
            if values.looks_random(cell[0]) and _is_a_secret(kind, header[left:right], cell[0]):
                yield cell.span()


def _is_a_secret(kind: NameKind, heading: str, value: str) -> bool:
    if " " in value or not value.strip("-:=+") or re.fullmatch(r"-?\d+\.\d+", value):
        return False
    if kind == "password":
        return values.is_secret(kind, value) and not values.is_code(value)
    if value.startswith("0x"):  # the address of a coin
        return False
    is_a_key_column = "key" in heading.lower() and values.is_secret(kind, value)
    return is_a_key_column or values.looks_like_a_key(value)
