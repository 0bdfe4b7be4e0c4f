"""Secrets with no name of their own: arguments of calls and commands that sign in, and cookies."""

import re
from collections.abc import Iterator

from opencli_nb.masking import values
from opencli_nb.masking.values import Place

# A quoted argument that has no keyword, and is no key of a dictionary.
_ARGUMENT = re.compile(r"""(?<![=\w])(?<![=:] )b?["']([^\s"'\\]{8,500})\\?["'](?!:)""")

_CALL = re.compile(r"(?<!\w)((?:hmac\.|jwt\.)?\w{1,60}+)\((?=([^()]{10,600}))")
_SIGNS_IN = re.compile(
    r"(?i:client|api|bot|auth(?!or)\w*|cred\w*|fernet|login|logon|sign_?in|connect(?:ion)?"
    r"|database|driver|crypt|ftp\w*|smtp|imap\w*|^init|token|secret|set_password"
    r"|^(?:hmac|jwt)\.\w+|(?<!by_)(?<!get_)(?<!has_)key)$"
)
_DATA = (
    r"ids?|uid|uuid|guid|hash|sha|sha\d+|md5|digest|checksum|etag|commit|rev|revision|ref|version|nonce"
    r"|address|addr|cid|cursor|fingerprint|name|file|path|dir|folder|sheet|doc|document|run|job"
    r"|request|session|trace|seq|sequence|smiles|data|text|sample|example|expected|encoded|chars"
    r"|alphabet|boundary|public|wallet|account|mint|tx|signature|bucket|tag"
)
_LABELS_DATA = re.compile(rf"(?:(?i:(?<![a-z])(?:{_DATA}))|[a-z]I[dD]|[a-z]Hash)\d*\W*$")
_TAKES_DATA = re.compile(
    r"(?i)id$|hash|sha|md5|hex|decode|encode|digest|commit|path|^seq|^run|^get|^open(?:_|$)|^load|^read"
    r"|^print|^len$|^str|^bytes|^int$|^Doc|^Sheet|^Drive|Pub|Addr|Equal|^Text|^Literal"
    r"|^(?:Model|Experiment|Dataset|Artifact|Task|Job|Protein)$"
)
_AFTER_A_USER = re.compile(r"""["'][a-z][\w.@-]*["'], $""")
_A_METRIC = re.compile(r"(?i)(?:recall|precision|hits?|top|pass|acc\w*|ndcg|m?ap|mrr)@")
_CONSTANT = re.compile(
    r"""(?m)(?<![\w.-])(?P<label>[A-Z][A-Z0-9_]{1,60}=["']?|[A-Za-z_]\w{0,60} = ["'])"""
    r"""(?!1|Qm)(?P<value>[A-Za-z0-9]{24,64})["']?(?=\r?$|[\s;]|\\n)"""  # no Drive or IPFS id
)
_A_SERVER = re.compile(
    r"""(?i)["'](?:\w+://[^"']+|[\w.-]+\.(?:com|org|net|io|edu|gov|local|internal)|localhost"""
    r"""|postgres\w*|mysql|mssql|oracle)"""
    r"""(?::\d+)?["'],|\b(?:\w+_)?(?:url|uri|host|server|endpoint|user|username|email),"""
)
_AFTER_A_SERVER = re.compile(
    r"""(?:://\S{1,200}|\.(?:com|org|net|io|local|internal)(?::\d+)?|[uU]ser) [a-z][\w.@-]{1,40} """
    r"""['"]?([^\s'"]{8,200})(?!\S*[=,])"""
)
_COOKIES = re.compile(r"""(?i)cookies?\\?["']? ?[:= ] ?([^\n]{1,4000})""")
_COOKIE = re.compile(r"""(?:\w=|["']: ?["'])([\w%.+/|:-]{16,}=*)""")


def is_about_data(label: str) -> bool:
    """Whether the text before a random string says that it is an id, a hash or the like."""
    return bool(_LABELS_DATA.search(label))


def nameless_secrets(text: str) -> Iterator[Place]:
    yield from _secrets_in_calls(text)
    yield from _secrets_in_commands(text)
    yield from _keys_in_constants(text)


def _secrets_in_calls(text: str) -> Iterator[Place]:
    """As in `Client("...")`, or `Anything(url, "ada", "...")`."""
    for call in _CALL.finditer(text):
        for argument in _ARGUMENT.finditer(text, *call.span(2)):
            earlier = text[call.start(2) : argument.start()]
            if _is_a_secret_argument(call[1], earlier, argument[1], call[2]):
                yield argument.span(1)


def _is_a_secret_argument(callee: str, earlier: str, value: str, arguments: str) -> bool:
    if not values.is_literal(value):
        return False
    signs_in = _SIGNS_IN.search(callee)
    has_a_server = _A_SERVER.search(arguments)
    follows_a_user = _AFTER_A_USER.search(earlier)
    takes_a_password = re.search(r"(?i)crypt$|^quote(?:_plus)?$|^hmac|^jwt", callee)
    if takes_a_password and values.is_surely_a_password(value):
        return True
    # Before the user's name comes the server's, and after the password the database's.
    is_second = earlier.count(",") == (2 if has_a_server else 1) or callee == "set_password"
    is_given = (follows_a_user and is_second) or callee.startswith("jwt.")
    if signs_in and is_given and values.looks_like_a_passphrase(value):
        return True
    if "," in earlier and values.is_surely_a_password(value):
        has_a_sign = re.search(r"[!#$%^&*@]", value) and not _A_METRIC.match(value)
        if signs_in or has_a_server or (follows_a_user and has_a_sign):
            return True
    if not values.looks_like_a_key(value) or (_TAKES_DATA.search(callee) and not signs_in):
        return False
    is_a_uuid = value.count("-") == 4
    is_a_mixed_key = values.is_surely_a_key(value) and not value.isupper()
    is_a_whole_key = len(value) in (32, 40) or is_a_mixed_key
    is_a_client = callee[0].isupper() and not earlier and is_a_whole_key and value.isalnum()
    return bool(signs_in or ((has_a_server or is_a_client) and not is_a_uuid))


def _keys_in_constants(text: str) -> Iterator[Place]:
    """A long random string in a variable whose name does not say what else it is."""
    for constant in _CONSTANT.finditer(text):
        value = constant["value"]
        is_mixed = not (value.islower() or value.isupper() or value.isalpha())
        if is_mixed and values.is_surely_a_key(value) and not is_about_data(constant["label"]):
            yield constant.span("value")


def _secrets_in_commands(text: str) -> Iterator[Place]:
    """The word after a server and a user's name."""
    for match in _AFTER_A_SERVER.finditer(text):
        if values.is_surely_a_password(match[1]) or values.is_surely_a_key(match[1]):
            yield match.span(1)


def cookie_values(text: str) -> Iterator[Place]:
    """The cookies that sign someone in, whatever they are called."""
    for header in _COOKIES.finditer(text):
        for cookie in _COOKIE.finditer(text, *header.span(1)):
            if values.looks_like_a_key(cookie[1]):
                yield cookie.span(1)
