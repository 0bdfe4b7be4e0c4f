"""What secrets look like: the scanner's formats, ours, and the values that this machine holds."""

import functools
import importlib.util
import logging
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from opencli_nb import places
from opencli_nb.files import write_atomically
from opencli_nb.logs import swallowing
from opencli_nb.masking.values import (
    Place,
    is_literal,
    is_secret,
    is_surely_a_key,
    is_surely_a_password,
    is_telling,
    looks_generated,
    looks_like_a_key,
    looks_like_a_password,
    looks_random,
)
from opencli_nb.secret_names import STEMS, is_secret_variable

T = TypeVar("T")


class Rule(Struct, frozen=True):
    """The group `secret` of a match is masked, or all of the match if there is none."""

    kind: str
    pattern: str
    trigger: str = ""  # for RE2, where `pattern` will not do; look-arounds are dropped
    accepts: Callable[[str], bool] | None = None  # asked about what would be masked
    finds: Callable[[str], Iterable[Place]] | None = None  # in place of `pattern`


# A token does not start in the middle of a word, but may follow `\n`, `%20` or a colour code.
_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2}|[\[;]\d{0,3}[mK])"
_BASE64_LINES = r"(?:[\s\S]{0,160}?[A-Za-z0-9+/]{40,}={0,2})+"
KNOWN_BY_PLACE = frozenset({"url-password", "authorization", "password", "secret"})
# Every container or cloud machine has one of these, so the name tells nothing of a person.
_STOCK_ACCOUNTS = frozenset(
    """admin app azureuser codespace coder ec2-user jovyan jupyter node root rstudio runner
    sagemaker-user ubuntu user vagrant vscode""".split()
)
_HOMES = r"/home/|/Users/|[A-Z]:\\{1,2}Users\\{1,2}"
# How vendors start their keys, as the rules of Betterleaks and CredSweeper have it.
_PREFIXES = """
    AGE-SECRET-KEY-1 AKCp ATATT3 ATBB ATCTT3 BBDC- CCIPAT_ CFPAT- HRKU- KGAT_ NRAK- PMAK-
    SWMTKN-1- ABSK apify_api_ bkua_ cfat_ cfut_ csk- dbtc_ dbtu_ dckr_oat_ dckr_pat_ doo_v1_ dop_v1_
    dor_v1_ dp.pt. dp.sa. dp.st. essu_ figd_ glc_ glsa_ gsk_ hvb. hvs. jina_ lin_api_ llx- lsv2_pt_
    lsv2_sk_ mdb_sa_sk_ mlsn. napi_ npg_ ntn_ nvapi- ops_eyJ pat-eu1- pat-na1- pcsk_ phx_ pnb_ pnu_
    pplx- pscale_pw_ pscale_tkn_ pul- r8_ rnd_ rpa_ rubygems_ sb_secret_ sbp_ secret_ sgp_ shpat_
    shpca_ shppa_ shpss_ sk.eyJ sk_ sl. sntrys_ sntryu_ sq0atp- sqp_ squ_ tgp_v1_ tskey- tvly- vcp_
    waka_ wandb_v1_ whsec_ xai- xkeysib- 1//0
""".split()


def _token(
    kind: str, shape: str, accepts: Callable[[str], bool] | None = None, trigger: str = ""
) -> Rule:
    """A shape that starts with no fixed text needs a `trigger`, or RE2 counts in every word."""
    return Rule(kind, rf"{_START}(?P<secret>{shape})", trigger, accepts)


def _password_after(context: str, accepts: Callable[[str], bool] = is_literal) -> Rule:
    """A password with no name before it. A quoted one goes up to its closing quote."""
    value = (
        r"""(?<=')[^'\n]{6,200}(?=')|(?<=")[^"\n\\]{6,200}(?=\\?")|[^\s"'<;-][^\s"'<\\;]{5,200}"""
    )
    uncounted = re.sub(r"\{\d+,\d+\}", "*", context)  # counting is what makes RE2 slow
    pattern = rf"""(?:{context})(?:\\?["'])?(?P<secret>{value})"""
    return Rule("password", pattern, uncounted, accepts)


def _is_no_port(value: str) -> bool:
    return is_literal(value) and not re.fullmatch(r"[\d:.]+", value)


def _is_no_name(value: str) -> bool:
    is_a_name = re.fullmatch(r"[a-z]+(?:_[a-z]+)+|\D*auth\D*", value)
    return is_secret("password", value) and not is_a_name


def _is_key_or_password(value: str) -> bool:
    return looks_like_a_key(value) or looks_like_a_password(value)


# Compiling the patterns behind these three would slow the start of every export.
def _by_name(text: str) -> Iterable[Place]:
    from opencli_nb.masking.names import named_secrets

    return named_secrets(text)


def _nameless(text: str) -> Iterable[Place]:
    from opencli_nb.masking.arguments import nameless_secrets

    return nameless_secrets(text)


def _in_cookies(text: str) -> Iterable[Place]:
    from opencli_nb.masking.arguments import cookie_values

    return cookie_values(text)


# For RE2: text that may have an argument which is more than a word.
_SOME_ARGUMENT = (
    r"""[(,]\s*b?\\?["'][^\s"']*(?:[A-Za-z][!#$%^&*@_-]?[\dA-Z]|[a-z]{10})[^\s"']*["']\s*[,)]"""
)
_SOME_CONSTANT = r"""(?:[A-Z]=["']?|[\w] = ["'])[A-Za-z0-9]{24}"""
_SOME_SERVER = r"(?:://\S+|\.(?:com|org|net|io|local|internal)(?::\d+)?|[uU]ser) \S+ \S"
_SOME_NAMELESS = f"{_SOME_ARGUMENT}|{_SOME_CONSTANT}|{_SOME_SERVER}"
_SIGNING_IN = r"(?:^|[\s*#(])(?i:log ?in|sign ?in|credentials|creds|s?ftp|vpn)\b"
_PASSWORD_ELSEWHERE = "密码|密碼|パスワード|비밀번호|пароль|Пароль|[Cc]ontraseña|[Mm]ot de passe"
_TEXT = r"""[bu]?\\?["'](?P<secret>[^\s"'\\]{6,500})\\?["']"""

_OURS = (
    # Known by their format
    Rule("anthropic-key", r"sk-ant-[a-z]+\d*-[\w-]{16,}"),
    Rule(
        "private-key",
        rf"(?:-{{0,5}}BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-\d){_BASE64_LINES}"
        r"(?:[\s\S]{0,160}?END [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-*)?",
        trigger=r"BEGIN [A-Z0-9 ]*PRIVATE KEY|PuTTY-User-Key-File-",
    ),
    _token("api-key", r"(?:sk-|[rs]k_(?:live|test)_)[\w-]{20,}", looks_like_a_key),
    _token("github-token", r"gh[pousr]_\w{36,}|github_pat_\w{40,}"),
    _token("gitlab-token", r"gl(?:pat|dt|rt|cbt|ptt|oas)-[\w-]{20,}(?:\.\w{2}\.\w+)?"),
    _token("google-key", r"AIza[\w-]{35}|ya29\.[\w.-]{30,}|GOCSPX-[\w-]{28}"),
    _token("hugging-face-token", r"hf_[A-Za-z0-9]{30,}"),
    _token("databricks-token", r"dapi[0-9a-f]{32}"),
    _token("pypi-token", r"pypi-AgE[\w-]{50,}"),
    _token("slack-token", r"(?:xox[a-z]|xapp)-\d[\w-]{10,}"),
    Rule(
        "api-key",
        rf"(?:(?<![\w+/.-])|(?<=\\[nrt]))(?:{'|'.join(map(re.escape, _PREFIXES))})"
        r"[\w-]{12}[\w.=-]*[\w=]",
        trigger=rf"(?:^|[^\w+/]|\\[nrt])(?:{'|'.join(map(re.escape, _PREFIXES))})[\w-]{{12}}",
        accepts=looks_like_a_key,
    ),
    Rule("api-key", r"(?<![\d.])\d{8,10}:AA[\w-]{33}(?![\w-])", r"\d:AA"),  # Telegram
    _token("api-key", r"[\w~.-]{3}\dQ~[\w~.-]{31,34}", trigger=r"\dQ~"),  # Microsoft Entra
    _token("api-key", r"[0-9a-f]{8}-[0-9a-f-]{27}:fx\b", trigger=":fx"),  # DeepL
    _token("api-key", r"\w{14}\.atlasv1\.[\w-]{60,}", trigger="atlasv1"),
    _token("api-key", r"pat\w{14}\.[0-9a-f]{64}|key-[0-9a-f]{32}"),
    # A title is cut short, and no format knows half a key. It is a guess, so of a kind that is not
    # looked for elsewhere.
    Rule("api-key", r"(?<![^\s=:])[\w+-]{20,100}(?=…$)", trigger="…$", accepts=is_surely_a_key),
    # In addresses
    Rule("url-password", r"""://[^\s:/"'<>]*:(?P<secret>[^\s/"'<>]+)@[\w\[]""", "", is_literal),
    Rule("url-password", r"://[\w.-]+:(?P<secret>[A-Za-z+][\w+]*/[\w+/=]+)@\w", "", looks_random),
    Rule("url-password", r"://(?P<secret>[\w-]{20,}):?@\w", "", looks_generated),
    Rule("url-password", r"""\w:(?P<secret>[^\s:/"']{6,64})@tcp\(""", r"@tcp\(", is_literal),
    Rule(
        "url-password",
        r"""(?:oracle:\w+:|(?:sqlplus|expdp|impdp|sqlldr) (?:-\w )?|connect[ (]["']?)"""
        r"""\w+/(?P<secret>[^\s"'/]{4,64})@\w""",
        accepts=is_literal,
    ),
    Rule("url-signature", r"(?i)[?&](?:sig|[\w-]{0,10}signature)=(?P<secret>[\w%+/=-]{20,})"),
    Rule("url-password", r"/t/(?P<secret>[a-z]{2}-[0-9a-f-]{36})/"),  # a conda channel
    Rule("password", r"""["']md5(?P<secret>[0-9a-f]{32})["']"""),  # PostgreSQL signs in with this
    Rule("url-signature", r"[?&]code=(?P<secret>[\w%+/=.-]{30,})", accepts=looks_like_a_key),
    Rule(
        "url-signature",
        r"(?i:webhooks?\w?|hooks\.[a-z.]+|infura\.io|alchemy\.com|hc-ping\.com)"
        r"(?:/[\w@.-]{1,100}){0,6}?/(?P<secret>[\w-]{20,}(?:/[\w-]{20,})*)(?![\w@.-])",
        trigger=r"(?i:webhooks?\w?|hooks\.[a-z.]+|infura\.io|alchemy\.com|hc-ping\.com)/",
        accepts=looks_generated,
    ),
    # In headers
    Rule(
        "authorization",
        r"""(?:[Bb]earer|Basic|uthorization\\?["']?[:=,] ?\\?["']?(?:[\w-]{2,12} )?)"""
        r""" ?(?:" \+ ")?(?P<secret>[\w.~+/|:-]{14,}=*)""",
        trigger=r"[Bb]earer|Basic [\w+/]{14}|uthorization",
        accepts=looks_generated,
    ),
    Rule(
        "authorization",  # a vendor's own header
        r"(?i)\bx-(?![\w-]*(?:id|hash|sum|md5|sha\d*|tag|nonce)\b)"
        r"[\w-]{3,40}[=:] ?(?P<secret>\w{20,})",
        trigger=r"(?i)\bx-[\w-]+[=:]",
        accepts=is_surely_a_key,
    ),
    Rule("authorization", "", trigger=r"(?i)cookie", finds=_in_cookies),
    # In commands
    _password_after(r"(?:mysql|mariadb)[^\n]{0,120} -p"),
    _password_after(
        r"(?:sshpass|mongo(?:sh|dump|restore|export|import)?|[a-z] login|twine upload|beeline"
        r"|cypher-shell|cqlsh|influx)(?: [^\n|;&]{0,160}?)? -p ?",
        _is_no_port,
    ),
    _password_after(r"(?:sqlcmd|bcp|isql|mosquitto_\w+|zip)(?: [^\n|;&]{0,160}?)? -P ?"),
    _password_after(r"redis-cli(?: [^\n|;&]{0,120}?)? -a |ldap\w+ [^\n|;&]{0,160}?-w "),
    _password_after(r"(?:7z|7za|unrar) [^\n|;&]{0,120}?-p|htpasswd -\w*b\w* \S+ \S+ "),
    _password_after(
        r"""(?:curl|http|wget)[^\n]{0,200} (?:-[uUa]|--user|--auth) ['"]?[\w.@\\-]*:"""
    ),
    Rule(
        "password",
        r"""curl [^\n]{0,200}?-u ['"]?(?P<secret>[\w-]{16,}):""",
        "curl ",
        looks_generated,
    ),
    _password_after(r"login \S+\s+password | pass:|PRAGMA key ?= ?|_AUTH[:=] ?\w+/"),
    _password_after(r"IDENTIFIED (?:WITH \w+ )?BY |(?:create|alter) user \S+ identified by "),
    _password_after(
        r" (?:-[pPwW] ?|/[pP]:|(?:-[uU]|--user)[ =]['\"]?[\w.@\\/-]+[%,:]|/user:\S+ )",
        is_surely_a_password,
    ),
    Rule(
        "password",  # in a note on how to sign in
        rf"{_SIGNING_IN}[^\n]{{0,60}}?(?:[:/,] |[:/`]| with | using )"
        r"(?P<secret>[A-Za-z][\w!#$%^&*@-]{7,40})",
        trigger=_SIGNING_IN,
        accepts=is_surely_a_password,
    ),
    _password_after(r"ConvertTo-SecureString (?:-String )?|lftp [^\n]{0,80}?-u [\w.@-]+,"),
    _password_after(r"openssl [^\n|;&]{0,120}? -k |secret[^\n|;&]{0,120}? --(?:string-)?value "),
    Rule(
        "password",  # after the word for it in another language
        rf"(?:{_PASSWORD_ELSEWHERE})[^\n]{{0,12}}?(?P<secret>[A-Za-z][\w!#$%^&*@-]{{7,40}})",
        trigger=_PASSWORD_ELSEWHERE,
        accepts=looks_like_a_password,
    ),
    _password_after(r"(?:^|\s)(?:admin|root) ?[/:] ?", is_surely_a_password),
    Rule(
        "password",  # as Google shows an app password
        r"""(?:ogin\(.*, |(?i:password).{1,4})["'](?P<secret>(?:[a-z]{4} ){3}[a-z]{4})["']""",
        trigger=r"""["'](?:[a-z]{4} ){3}[a-z]{4}["']""",
    ),
    _password_after(
        r"\b(?:login|AUTH|authenticate) (?:--?[\w-]+ )?"
        r"(?:(?!by |from |for |to |on |at |as |in )[\w.@-]+ )??",
        _is_key_or_password,
    ),
    Rule(
        "password",  # piped into a program that asks for one
        r"""echo (?:-n )?["']?(?:\w+:)?(?P<secret>[^\s"'|]{6,200})["']? ?\|[^\n|]{0,100}"""
        r"(?:password-stdin|with-token|chpasswd|sudo -S|kinit|secrets? (?:create|set|put))",
        trigger=r"password-stdin|with-token|chpasswd|sudo -S|kinit|secrets? (?:create|set|put)",
        accepts=is_literal,
    ),
    Rule(
        "password",  # a line of .pgpass
        r"""(?m)(?<![^\s+"'→])[A-Za-z*][\w.*-]{0,100}:(?:\d{4,5}|\*):[\w*-]+:[A-Za-z_*][\w.@*-]*:"""
        r"""(?P<secret>[^\s"':]{6,100})(?:\r?$|["'])""",
        trigger=r":(?:\d{4,5}|\*):[\w*-]+:[A-Za-z_*][\w.@*-]*:\S",
        accepts=is_literal,
    ),
    # In calls
    Rule(
        "password",  # after a user's name
        r"""(?:(?i:auth(?!or)|login|credential|creds)\w{0,10}(?: ?[=:] ?|": )?|FTP\w{0,4})"""
        rf"""[(\[]\s*(?:[^\s(),]{{1,80}},\s*){{1,2}}{_TEXT}\s*[)\]]""",
        trigger=r"""(?i:auth|login|cred|FTP)\w*[ =:"]*[(\[]""",
        accepts=_is_no_name,
    ),
    Rule("secret", "", trigger=_SOME_NAMELESS, finds=_nameless),
    Rule("secret", "", trigger=f"(?i){STEMS}", finds=_by_name),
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
        with swallowing(OSError):
            write_atomically(cache, msgspec.json.encode((edition, formats)))
    return (*_OURS, *(Rule(kind, pattern, _fixed_end(pattern)) for kind, pattern in formats))


def _fixed_end(pattern: str) -> str:
    """As a trigger for a key that is known by its end, such as Mailchimp's `...-us1`."""
    found = re.search(r"<secret>\[[^]]+\]\{\d+\}(-\w+)", pattern)
    return found[1] if found else ""


def _scanner_formats() -> Iterator[tuple[str, str]]:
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
    variables = list(os.environ.items())
    values = {}
    home = places.claude_home()
    for path in (home / "settings.json", home / ".claude.json", Path.home() / ".claude.json"):
        if found := _read_json(path, _ClaudeFile):
            variables += [(name, str(value)) for name, value in found.env.items()]
            if found.oauth_account and found.oauth_account.email_address:
                values[found.oauth_account.email_address] = "email"
    for name, value in variables:
        if is_secret_variable(name, value) and is_telling(name, value.strip()):
            values[value.strip()] = "environment-variable"
    return values


def literal_rule(value: str, kind: str) -> Rule:
    """A value wherever it stands. One that could be part of a word or a number must stand alone."""
    pattern = re.escape(value)
    if not looks_generated(value):
        starts = (
            r"(?:(?<![A-Za-z0-9])(?<!\d\.)|(?<=\\[nrt])|(?<=\d[mK])|(?<= -p)|(?<=%[0-9A-F]{2}))"
        )
        pattern = rf"{starts}{pattern}(?![A-Za-z0-9]|\.\d)"
    return Rule(kind, pattern, re.escape(value[:40]))


def home_rule(folder: str = "") -> Rule | None:
    """This user's home however it is spelt, and the one that a conversation's `folder` is in."""
    homes = {str(home) for home in (Path.home(), Path.home().resolve()) if home.parent != home}
    if theirs := re.match(rf"(?:{_HOMES})[\w.-]+", folder):
        homes.add(theirs[0])
    names = {home: re.split(r"[/\\]", home)[-1] for home in sorted(homes)}
    personal = [home for home, name in names.items() if name not in _STOCK_ACCOUNTS]
    if not personal:
        return None
    paths = [re.escape(home).replace(r"\\", r"(?:\\{1,2}|/)") for home in personal]
    # The same person's home on another machine
    paths += [rf"(?:{_HOMES}){re.escape(names[home])}" for home in personal]
    # Claude Code names a project's folders after its path, with dashes.
    dashed = [re.sub(r"[^A-Za-z0-9]", "-", home) for home in personal]
    before = r"(?:(?<![\w.~\]])|(?<=\\[nrt])|(?<=\d[mK])|(?<=-[IL]))"
    spellings = [rf"{before}{path}(?![\w-]|\.\w)" for path in paths]
    spellings += [rf"(?<=[/\\]){name}(?![A-Za-z0-9])" for name in dashed]
    return Rule("home", rf"(?=[/A-Z-])(?:{'|'.join(spellings)})", "|".join([*paths, *dashed]))


def _read_json(path: Path, shape: type[T]) -> T | None:
    with swallowing(OSError, ValueError):
        return msgspec.json.decode(path.read_text("utf-8-sig"), type=shape)
    return None
