"""What secrets look like: the scanner's formats, ours, and the values that this machine holds."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import os
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from opencli_nb import places
from opencli_nb.files import write_atomically

T = TypeVar("T")


class Rule(Struct, frozen=True):
    """The group `secret` of a match is masked, or all of the match if there is none."""

    kind: str
    pattern: str
    trigger: str = ""  # for RE2, where `pattern` less its look-arounds will not do
    accepts: Callable[[re.Match[str]], bool] | None = None


# A token does not start in the middle of a word, but may follow `\n`, `%20` or a colour code.
_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|[\[;]\d{0,3}[mK])"
_PASSWORD = r"pass(?:word|wd|phrase)|[_-]pass|pwd"
_KEY = (
    r"secret|token|_authToken|credentials?|"
    r"(?:api|access|account|auth|client|encryption|license|master|private|secret|signing)[_-]?key"
)
_SECRET_NAME = re.compile(rf"(?i)(?:{_PASSWORD}|{_KEY})$")
_SECRET_VARIABLE = re.compile(
    r"(?i)PASSW|SECRET|APIKEY|(?:^|_)(?:KEY|TOKEN|PASS|PAT|AUTH|COOKIE|CREDENTIALS?)(?:_|$)|_PWD$"
)
_ABOUT_A_SECRET = re.compile(r"(?i)_(?:FILE|PATH|DIR|SOCK|URL|NAME|TYPE|METHOD|MODE|BACKEND|MS)$")
_STANDS_FOR_A_SECRET = re.compile(
    r"""(?x)
      \$[({] | \$([A-Z_][A-Z0-9_]*|[a-z_]+)$ | %\( | %\w+%$ | %s$     # a variable
    | [<{\[]+[\w .:|-]*([>}\]]|$)                                    # a template, or a mask
    | (?![A-Za-z0-9+/]{40,}=*$)(~|\.*)/[\w./ -]*$ | \w+://           # a place; not base64
    | (?i:your|(x+|\*+|\.+|none|null|true|false|password|secret|string)$)
    """
)
_CODE = re.compile(
    r"(?:[A-Za-z_.]+|[a-z_][a-z0-9_.]*)[(\[]|"
    r"[A-Za-z_]\w*(?:\.[a-z_]+)+$|[a-z_]*(?:password|token|key)_?\d$"
)
_PROMPT = re.compile(r"^[A-Z]\S* |[:.?] ?$")  # "Enter yours: ", as in a form or a translation
_BASE64_LINES = r"(?:[\s\S]{0,160}?[A-Za-z0-9+/]{40,}={0,2})+"
SHORTEST_SECRET = 6
KNOWN_BY_PLACE = frozenset({"url-password", "authorization", "password", "secret"})


def looks_random(value: str) -> bool:
    return len(value) >= 8 and bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def is_secret_setting(name: str, value: str, *, quoted: bool = True) -> bool:
    """Whether `name = value` gives a secret away, and is not code, prose or a placeholder."""
    if not _SECRET_NAME.search(name) or len(value) < SHORTEST_SECRET:
        return False
    if _STANDS_FOR_A_SECRET.match(value) or (not quoted and _CODE.match(value)):
        return False
    if re.search(_PASSWORD, name, re.IGNORECASE):
        return (quoted and not _PROMPT.search(value)) or name.isupper() or looks_random(value)
    return " " not in value and (looks_random(value) or len(value) >= 32)


def _assigns_secret(match: re.Match[str]) -> bool:
    return is_secret_setting(match["name"], match["secret"], quoted=bool(match["quote"]))


def _is_literal(match: re.Match[str]) -> bool:
    return not _STANDS_FOR_A_SECRET.match(match["secret"])


def _is_random(match: re.Match[str]) -> bool:
    return looks_random(match["secret"])


def _is_generated(match: re.Match[str]) -> bool:
    return len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", match["secret"])) >= 3


def _token(kind: str, shape: str) -> Rule:
    return Rule(kind, rf"{_START}(?P<secret>{shape})")


_GETS = r"""\\?["']?\]?(?:: \w{1,12} =|[ \t]{0,20}(?::=|=>|=|:))[ \t]{0,20}"""
_ASSIGNS = rf"(?i)(?P<name>{_PASSWORD}|{_KEY}){_GETS}"
_AFTER_A_WORD = (  # where a password follows with no sign between
    r"--password[ =]|mysql[^\n]{0,60} -p|curl[^\n]{0,200} (?:-u|--user) ['\"]?[\w.@-]*:|"
    r"login \S+\s+password |PASSWORD '|IDENTIFIED BY '|<password>"
)
_OURS = (
    Rule("anthropic-key", r"sk-ant-[a-z]+\d*-[\w-]{16,}"),
    Rule(
        "private-key",
        rf"(?:-{{0,5}}BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-\d){_BASE64_LINES}"
        r"(?:[\s\S]{0,160}?END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-*)?",
        trigger=r"BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-",
    ),
    Rule(
        "api-key", rf"{_START}(?P<secret>(?:sk-|[rs]k_(?:live|test)_)[\w-]{{20,}})", "", _is_random
    ),
    _token("github-token", r"gh[pousr]_\w{36,}|github_pat_\w{40,}"),
    _token("gitlab-token", r"gl(?:pat|dt|rt|cbt|ptt|oas)-[\w-]{20,}(?:\.\w{2}\.\w+)?"),
    _token("google-key", r"AIza[\w-]{35}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{28}"),
    _token("hugging-face-token", r"hf_[A-Za-z0-9]{30,}"),
    _token("databricks-token", r"dapi[0-9a-f]{32}"),
    _token("pypi-token", r"pypi-AgE[\w-]{50,}"),
    _token("slack-token", r"(?:xox[a-z]|xapp)-\d[\w-]{10,}"),
    Rule("url-password", r"""://[^\s:/"'<>]*:(?P<secret>[^\s/"'<>]+)@[\w\[]""", "", _is_literal),
    Rule("url-password", r"://[\w.-]+:(?P<secret>[A-Za-z+][\w+]*/[\w+/=]+)@\w", "", _is_random),
    Rule("url-password", r"://(?P<secret>[\w-]{20,}):?@\w", "", _is_generated),
    Rule("url-signature", r"(?i)[?&](?:sig|[\w-]{0,10}signature)=(?P<secret>[\w%+/=-]{20,})"),
    Rule(
        "authorization",
        r"(?:[Bb]earer|Basic|uthorization: \w+) (?P<secret>[\w.~+/-]{14,}=*)",
        accepts=_is_random,
    ),
    Rule(
        "password",
        rf"(?:{_AFTER_A_WORD})(?P<secret>[^\s\"'<-][^\s\"'<\\]{{5,}})",
        trigger=re.sub(r"\{0,\d+\}", "*", _AFTER_A_WORD),  # counting is what makes RE2 slow
        accepts=_is_literal,
    ),
    Rule(
        "secret",  # under a name that is often harmless, so the value has to show it
        rf"(?:_KEY|(?i:key_base|auth|session_?id)){_GETS}\\?[\"']?(?P<secret>[\w+/-]{{16,}}=*)",
        accepts=_is_generated,
    ),
    Rule(
        "secret",  # a line of a .env file, where no punctuation ends the value
        r"(?m)(?P<name>PASSWORD|SECRET|SECRET_KEY)=(?P<quote>)"
        r"""(?P<secret>[^\s"']\S{4,200}[^\s,"'])\r?$""",
        trigger=r"(?:PASSWORD|SECRET|SECRET_KEY)=\S",
        accepts=_assigns_secret,
    ),
    Rule(
        "secret",
        _ASSIGNS + r"""\\?(?P<quote>["'])(?P<secret>[^\n"']{5,}[^\n"'\\])\\?["']""",
        accepts=_assigns_secret,
    ),
    Rule(
        "secret",
        _ASSIGNS + r"""(?P<quote>)(?P<secret>[^\s"'`,;\\=][^\s"'`,;\\]{4,}[^\s"'`,;\\).])""",
        accepts=_assigns_secret,
    ),
)
# Ours cover these without the scanner's own later checks, which need whole files.
_NOT_FROM_THE_SCANNER = ("AzureStorageKeyDetector", "BasicAuthDetector", "PrivateKeyDetector")


@functools.cache
def shapes() -> tuple[Rule, ...]:
    """Every format. Importing the scanner is slow, so its patterns are kept between processes."""
    scanner = importlib.util.find_spec("detect_secrets")
    assert scanner and scanner.origin
    edition = Path(scanner.origin).stat().st_ctime_ns + Path(__file__).stat().st_ctime_ns
    cache = places.cache_home() / "secret-formats.json"
    known_at, formats = _read_json(cache, tuple[int, list[tuple[str, str]]]) or (0, [])
    if known_at != edition:
        formats = list(_scanner_formats())
        with contextlib.suppress(OSError):
            write_atomically(cache, msgspec.json.encode((edition, formats)))
    return (*_OURS, *(Rule(kind, pattern) for kind, pattern in formats))


def _scanner_formats() -> Iterator[tuple[str, str]]:
    import logging

    show_warning = warnings.showwarning
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    if warnings.showwarning is not show_warning:  # the import hides the whole process's warnings
        logging.captureWarnings(False)
    for name, detector in sorted(get_mapping_from_secret_type_to_class().items()):
        if detector.__name__ not in _NOT_FROM_THE_SCANNER:
            for format in getattr(detector, "denylist", ()):
                yield re.sub(r"\W+", "-", name.lower()), _as_rule_pattern(format)


def _as_rule_pattern(format: re.Pattern[str]) -> str:
    """The scanner's patterns hold a key's context too, and mark the key as a long group."""
    flags = "(?i)" if format.flags & re.IGNORECASE else ""
    pattern = format.pattern.removeprefix(r"\b")
    marked, found = re.subn(r"\((?=\[[^]]+\]\{\d\d\})", "(?P<secret>", pattern, count=1)
    start = _START if re.match(r"\w|\[", pattern) else ""
    return flags + (marked if found else f"{start}(?P<secret>{pattern})")


class _Account(Struct, rename="camel"):
    email_address: str = ""


class _ClaudeFile(Struct, rename="camel"):
    oauth_account: _Account | None = None
    env: dict[str, object] = {}


def private_values() -> dict[str, str]:
    """The secret-looking variables that the agent inherits and the account's address, by kind."""
    variables, values = list(os.environ.items()), {}
    home = places.claude_home()
    for path in (home / "settings.json", home / ".claude.json", Path.home() / ".claude.json"):
        if found := _read_json(path, _ClaudeFile):
            variables += [(name, str(value)) for name, value in found.env.items()]
            if found.oauth_account and found.oauth_account.email_address:
                values[found.oauth_account.email_address] = "email"
    for name, value in variables:
        secret = _SECRET_VARIABLE.search(name) and not _ABOUT_A_SECRET.search(name)
        if secret and len(value := value.strip()) >= SHORTEST_SECRET and not os.path.exists(value):  # noqa: PTH110 - Path raises on long names
            values[value] = "environment-variable"
    return values


def home_rule() -> Rule:
    """This user's home however it is spelt, and the usual places of other people's."""
    own = {str(home) for home in (Path.home(), Path.home().resolve()) if home.parent != home}
    paths = [re.escape(home).replace(r"\\", r"(?:\\{1,2}|/)") for home in sorted(own)]
    # Claude Code names a project's folders after its path, with dashes.
    dashed = [re.sub(r"[^A-Za-z0-9]", "-", home) for home in sorted(own)]
    others = r"/(?:home|Users)/[\w.-]+(?=/)|[A-Z]:\\{1,2}Users\\{1,2}[\w.-]+"
    before = r"(?:(?<![\w.~\]])|(?<=\\[nrt])|(?<=\d[mK])|(?<=-[IL]))"
    spellings = [rf"{before}{path}(?![\w-]|\.\w)" for path in paths]
    spellings += [rf"(?<=[/\\]){name}(?![A-Za-z0-9])" for name in dashed]
    return Rule(
        "home",
        rf"(?=[/A-Z-])(?:{'|'.join([*spellings, f'{before}(?:{others})'])})",
        trigger="|".join([*paths, *dashed, r"/home/|Users[/\\]"]),
    )


def _read_json(path: Path, shape: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=shape)
    except (OSError, ValueError):
        return None
