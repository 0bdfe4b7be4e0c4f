"""Masking secrets in whatever is about to be shared.

One pass of RE2 over each text says which rules are worth running, so the cost hardly grows with
the number of rules.
"""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import re2
from msgspec import Struct
from msgspec.structs import replace

from opencli_nb.config.settings import load_settings
from opencli_nb.conversation.model import Attachment, Change, Conversation, Image, Step, Turn
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.conversation.requests import Request
from opencli_nb.errors import OpencliError
from opencli_nb.masking import rules
from opencli_nb.masking.rules import Rule
from opencli_nb.masking.values import is_secret_setting, looks_generated, looks_random

T = TypeVar("T")
Span = tuple[int, int, str]  # start, end, kind

MOST_REPEATED = 1_000  # passwords that are looked for elsewhere too; each costs a search

_SHORTEST_TEXT = 16
_TEXT_IN_A_BINARY = re.compile(rf"[ -~]{{{_SHORTEST_TEXT}}}")
_ENCODED = re.compile(r"[\w+/-]{100}", re.ASCII)
_MASK = re.compile(r"\[masked:[a-z0-9-]+\]")
_LOOKAROUND = re.compile(r"\(\?<?[=!](?:\\.|[^()\\])*\)")
_IDS_OF_CONTENT = ("before", "after", "made_from")
# Fields that hold no one's words, and that a wide pattern of the user's must not break.
_STRUCTURE: dict[type, set[str]] = {
    Turn: {"id", "status"},
    Step: {"id", "kind", "status", "parent", "agent_id"},
    Change: {"action", "source", "tool_use_id", "agent_id", "sharing", *_IDS_OF_CONTENT},
    Request: {"id", "kind", "tool_use_id", "agent_id"},
    Attachment: {"digest"},
    Image: {"media_type", "data"},
}


def has_mask(content: str | bytes) -> bool:
    """Whether something in `content` was masked, so that it must not pass as real."""
    return bool(_MASK.search(content if isinstance(content, str) else content.decode("latin-1")))


class Report(Counter[str]):
    """How often each kind of value was masked."""

    def __str__(self) -> str:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in sorted(self.items()))
        return f"Masked: {kinds}." if self else "Nothing needed masking."


class Redactor:
    """Replaces secrets with `[masked:kind]`.

    `patterns` are regular expressions, used together with those of the `redact` setting. If one
    has a group named `secret`, only that group is masked.
    """

    def __init__(self, patterns: str | Iterable[str | re.Pattern[str]] = ()) -> None:
        given = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
        self._patterns = [_compile(pattern) for pattern in (*load_settings().redact, *given)]
        self._values = rules.private_values()
        self._homes = {"": rules.home_rule()}  # by a conversation's folder
        self._discovered: dict[str, str] = {}
        self.report = Report()

    @property
    def passwords_known(self) -> int:
        """How many it has recognised by their place, and so masks anywhere from now on."""
        return len(self._discovered)

    def has_later_password(self, value: str | bytes, known: int) -> bool:
        """Whether it holds one of those that were recognised after the first `known`."""
        text = value if isinstance(value, str) else value.decode(errors="surrogateescape")
        later = dict(list(self._discovered.items())[known:])
        return bool(later) and bool(_scanner(tuple(_literals(later)))(text))

    def text(self, text: str) -> str:
        return self.value(text)

    def value(self, value: T) -> T:
        """A masked copy of a struct, JSON value, text or bytes."""
        if isinstance(value, Conversation) and value.folder not in self._homes:
            self._homes[value.folder] = rules.home_rule(value.folder)
        homes = filter(None, dict.fromkeys(self._homes.values()))
        scanner = _scanner((*rules.shapes(), *_literals(self._values), *homes))
        masked: T = _rewrite(value, functools.partial(self._mask, scanner, self._patterns))
        # A password that was recognised by its place, as in a URL, may be repeated anywhere.
        found = self._discovered.items()
        if discovered := {secret: kind for secret, kind in found if secret not in self._values}:
            self._values |= discovered
            repeats = _scanner(tuple(_literals(discovered)))
            masked = _rewrite(masked, functools.partial(self._mask, repeats, []))
        if isinstance(value, Conversation) and isinstance(masked, Conversation):
            masked.title = _uncut_title(value, masked)
        return masked

    def finds(self, value: object) -> bool:
        """Whether anything in `value` would be masked. That is not counted in `report`."""
        return bool(self.kinds_in(value))

    def kinds_in(self, value: object) -> list[str]:
        """What would be masked in `value`. That is not counted in `report` either."""
        counted = self.report.copy()
        self.value(value)
        kinds = sorted(self.report - counted)
        self.report.clear()
        self.report.update(counted)
        return kinds

    def _mask(self, scan: _Scanner, patterns: list[re.Pattern[str]], text: str, key: str) -> str:
        spans = scan(text)
        if spans:
            is_binary = "\0" in text
            spans = [span for span in spans if not _is_chance(text, span, is_binary)]
        for pattern in patterns:
            spans += _matches(pattern, text, "your-pattern")
        if key and is_secret_setting(key, text):
            spans.append((0, len(text), "secret"))
        if not spans:
            return text
        masks = {at for mask in _MASK.finditer(text) for at in range(*mask.span())}
        pieces = []
        done = 0
        for start, end, kind in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start in masks and end - 1 in masks:
                continue
            if start >= done:
                pieces += [text[done:start], f"[masked:{kind}]"]
                self.report[kind] += 1
                has_room = len(self._discovered) < MOST_REPEATED
                if has_room and kind in rules.KNOWN_BY_PLACE and looks_random(text[start:end]):
                    self._discovered[text[start:end]] = kind
            done = max(done, end)
        return "".join([*pieces, text[done:]])


class _Scanner:
    def __init__(self, wanted: tuple[Rule, ...]) -> None:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        options.max_mem = 256 << 20
        self._rules = wanted
        self._triggers = re2.Set.SearchSet(options)
        for rule in wanted:
            trigger = _LOOKAROUND.sub("", rule.trigger or rule.pattern)
            try:
                self._triggers.Add(trigger.encode(errors="replace"))
            except re2.error:  # a later scanner's pattern may be beyond RE2: run it on everything
                self._triggers.Add(b"")
        self._triggers.Compile()

    def __call__(self, text: str) -> list[Span]:
        spans: list[Span] = []
        for index in sorted(self._triggers.Match(text.encode(errors="replace")) or ()):
            rule = self._rules[index]
            if rule.finds:
                spans += [(start, end, rule.kind) for start, end in rule.finds(text)]
            else:
                spans += _matches(re.compile(rule.pattern, re.ASCII), text, rule.kind, rule.accepts)
        return spans


_scanner = functools.lru_cache(maxsize=4)(_Scanner)


def _matches(
    pattern: re.Pattern[str], text: str, kind: str, accepts: Callable[[str], bool] | None = None
) -> Iterator[Span]:
    named = pattern.groupindex.get("secret", 0)
    for match in pattern.finditer(text):
        group = 0 if match[named] is None else named
        if match[group] and (accepts is None or accepts(match[group])):
            yield *match.span(group), kind


def _is_chance(text: str, span: Span, is_binary: bool) -> bool:
    """In megabytes of a picture, raw or as base64, `pw=a1b2c3` or `AKCp...` turns up by itself."""
    start, end, kind = span
    if kind in ("home", "environment-variable", "private-key", "anthropic-key"):
        return False
    blob = start >= 100 and _ENCODED.match(text, start - 100)
    if blob and looks_generated(blob[0]):
        return kind not in rules.KNOWN_BY_PLACE
    around = text[max(0, start - _SHORTEST_TEXT) : end + _SHORTEST_TEXT]
    return is_binary and kind in rules.KNOWN_BY_PLACE and not _TEXT_IN_A_BINARY.search(around)


def _uncut_title(original: Conversation, masked: Conversation) -> str:
    """A title cut from a prompt may end in half a key, which no rule would know."""
    if original.title.endswith("…"):
        for before, after in zip(original.turns, masked.turns, strict=True):
            if title_from_prompt(before.prompt) == original.title:
                return title_from_prompt(after.prompt)
    return masked.title


def _literals(values: dict[str, str]) -> Iterator[Rule]:
    return (rules.literal_rule(value, kind) for value, kind in values.items())


def _compile(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise OpencliError(
            f"The pattern to mask, {pattern!r}, is not a regular expression: {error}. "
            "Put a backslash before each of ( ) [ ] * + ? that is meant literally."
        ) from None


@functools.cache
def _fields(struct: type[Struct]) -> list[str]:
    return [name for name in struct.__struct_fields__ if name not in _STRUCTURE.get(struct, ())]


def _rewrite(value: Any, mask: Callable[[str, str], str], key: str = "") -> Any:
    """`value` with `mask(text, the key it is under)` in place of every text in it."""
    if isinstance(value, str):
        return mask(value, key)
    if isinstance(value, Struct):
        parts = ((name, getattr(value, name)) for name in _fields(type(value)))
        return replace(value, **{name: _rewrite(part, mask) for name, part in parts if part})
    if isinstance(value, dict):
        entries: dict[Any, Any] = {}
        for name, part in value.items():
            masked = _rewrite(name, mask)
            if masked in entries:  # two secret keys with one mask
                masked = f"{masked} {len(entries)}"
            entries[masked] = _rewrite(part, mask, name if isinstance(name, str) else "")
        return entries
    if isinstance(value, list | tuple):
        return type(value)(_rewrite(part, mask) for part in value)
    if isinstance(value, bytes):
        return mask(value.decode(errors="surrogateescape"), key).encode(errors="surrogateescape")
    return value
