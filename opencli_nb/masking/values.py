"""Telling a secret from the code, prose, placeholders and data that stand in the same places."""

import functools
import re

from opencli_nb.secret_names import STEMS, NameKind, name_kind

Place = tuple[int, int]  # where a value starts and ends in its text

SHORTEST_SECRET = 6
_ENOUGH = 120  # characters to judge a value by

_STANDS_FOR_A_SECRET = re.compile(
    r"""(?x)
      \$[({] | \$([A-Z_][A-Z0-9_]*|[a-z_]+|env:\w+|[A-Za-z]+)$ | %\( | %\w+%$ | %s$  # a variable
    | [<{\[]+[\w .:|=!'"()\[-]*([>}\]]|$) | [\w :/.-]*\{[\w.\[\]'"!]*\}     # a template, or a mask
    | (?![A-Za-z0-9+/]{40,}=*$)(~|\.*)/[\w./ -]*$ | \w+:// | [A-Z]:\\      # a place; not base64
    | -\d+$ | \$\w+(::|->|\[)                                        # an error's code, or Perl
    | [:@!][a-z_]+$ | --?[a-z][a-z-]*$ | arn:                        # a parameter, option or name
    | (?i: your | (insert|enter|replace|put|paste)[ _-] | .*[ _-]here$ | .*(x{5}|\*{3}|\.{3}|…)$
         | (none|null|true|false|undefined|\(?redacted.*)$
         | (pass|pwd|passw(or)?d|secret|string\??)$
         | (passwort|kennwort|contraseña|senha|wachtwoord|hasło|lösenord|пароль)$ )  # a label
    | [\w -]*%([sd]\b|0?\.\d?f) | \^?\[.*\][+*]\$?$                    # a format, or a pattern
    | .*(a-[fz]|A-[FZ]|0-9)[\\_.-]*\]                                # with a range of characters
    """
)
_PLAIN_WORDS = frozenset(
    """allowed binary boolean category changed correct default disabled enabled encrypted expired
    failed hashed hidden incorrect inherit integer invalid masked missing nullable number object
    optional passed prompt provided required sensitive success unchanged unicode unknown updated
    username varchar""".split()
)
# What a local database is set up with. To mask these wherever they stand would ruin the rest.
_STOCK_PASSWORDS = frozenset(
    "airflow changeme docker example jupyter minioadmin postgres superset testing".split()
)
_ENDS_LIKE_A_WORD = re.compile(
    r"(?:ed|ing|ly|ble|ive|al|ary|ory|[ae]nt|[ae]nce|ect|ous|ful|ess|[st]ion|ity|ate|ure|i[sz]e|wise"
    r"|tic|[^u]s|text|name|holder|eter|ator|where|thing|self|base|host|file|line|end"
    r"|ship|stamp|code|type|number)$"
)
_CODE = re.compile(
    r"(?:[A-Za-z_.]+|[a-z_][a-z0-9_.]*)[(\[]|[*&]*[A-Za-z_]\w*(?:(?:\.|->|::)[A-Za-z_]\w*)+(?:$|[(\[])"
    r"|[a-z_]*(?:password|token|key|secret)_?\d$"
)
_NAME_OF_A_TYPE = re.compile(r"\w+(?:Key|Token|Secret|Password)(?:Types?)?")
_SENTENCE = re.compile(r"^[A-Z]\S* |[:.?] ?$|(?i:\b(?:password|the|is)\b)")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_HOLDS_A_HASH = re.compile(r"(?i)^(?:sha\d+|md5)[:-]|[/:_-][0-9a-f]{32,}\b")
_HEX = re.compile(r"(?i)(?:0x)?[0-9a-f]{16,}")
_PUBLIC_ID = re.compile(r"[a-z]{2,8}[_-][A-Za-z0-9]{14,29}$")  # such as `req_...` and `cus_...`
_FILE_OR_ADDRESS = re.compile(r"\.(?:[a-z]{2,8}|[a-z]{1,2}\d)$")
_SAYS_WHAT_IT_IS = re.compile(r"ABCDEFG|abcdefg|Private|Token|Secret|Password|Key(?:[A-Z][a-z]|$)")
_UNSPEAKABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{5}")
_NOT_IN_ENGLISH = r"(?i:q[a-tv-z]|[jv][b-df-hj-np-tv-xz]|[b-df-hj-np-tv-xz]{5}|[b-dfgjkpvw][xz])"
_WORD = re.compile(rf"(?!.*{_NOT_IN_ENGLISH})(?=.*[AEIOUaeiouy])[A-Za-z][a-z]{{2,}}|To|Of|By|In|Id")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORDS_AND_NUMBERS = re.compile(r"(?:[a-z]+\d{0,2}|\d+)(?:[_./:-](?:[a-z]+\d{0,2}|\d+))+", re.I)


def is_literal(value: str) -> bool:
    """Whether it is the thing itself, and not a variable, a placeholder or a path."""
    return not _STANDS_FOR_A_SECRET.match(value[:_ENOUGH]) and value.lower() not in _PLAIN_WORDS


def is_code(value: str) -> bool:
    if value.endswith(("(", "[")) or _NAME_OF_A_TYPE.fullmatch(value):
        return True
    return bool(_CODE.match(value)) and ("(" in value or not looks_generated(value))


def looks_random(value: str) -> bool:
    """Whether it is unlikely to stand anywhere else by chance."""
    return len(value) >= 8 and bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


@functools.lru_cache(maxsize=1024)
def looks_generated(value: str) -> bool:
    """Whether most of it is a machine's random letters and digits."""
    if len(value) < 12 or " " in value:
        return False
    if len(value) < 50 and _UUID.search(value):
        return True
    start = value[:_ENOUGH]
    runs = re.findall(r"[A-Za-z0-9]+", start)
    if re.fullmatch(r"[A-Za-z0-9+/]+=*", start) and _is_noise("".join(runs)):
        return len(runs) == 1 or not start.islower()  # base64, which a slash does not divide
    noise = sum(len(run) for run in runs if len(run) >= 4 and _is_noise(run))
    return noise >= max(11, 0.55 * len(start))


def is_hash_or_id(value: str) -> bool:
    """Many keys look like this, but so does data."""
    return bool(_HEX.fullmatch(value) or _UUID.search(value) or _HOLDS_A_HASH.search(value))


def looks_like_a_key(value: str) -> bool:
    is_other = _FILE_OR_ADDRESS.search(value) or re.match(r"(?i)[\w.-]+=\w|sha\d+[:-]", value)
    return len(value) >= 16 and looks_generated(value) and not is_other


def looks_like_a_password(value: str) -> bool:
    """Whether it is what a person types to satisfy a password rule, such as `Winter#2026`."""
    if not looks_random(value) or len(value) > 64 or re.search(r"[\s()\[\]{}<>=/\\]", value):
        return False
    if _FILE_OR_ADDRESS.search(value) or not is_literal(value):
        return False
    has_a_sign = re.search(r"[!#$%^&*@]", value)
    word_and_number = re.fullmatch(r"(?:[A-Z][a-z]{2,}[_.-]?){1,3}\d{2,}", value)
    if has_a_sign or word_and_number:
        return True
    return looks_generated(value) and not is_hash_or_id(value)


def looks_like_a_passphrase(value: str) -> bool:
    """Whether it is letters run together, such as `correcthorse`, and not one long English word."""
    is_plain = re.fullmatch(r"[a-z]{10,40}\d{0,4}", value) and not re.search(STEMS, value)
    return bool(is_plain) and is_literal(value) and not _ENDS_LIKE_A_WORD.search(value)


def is_surely_a_password(value: str) -> bool:
    """The same, where there is little else to go by."""
    has_both_cases = not (value.islower() or value.isupper())
    is_a_name = re.fullmatch(r"\w+_\w+_\w+", value)
    return has_both_cases and not is_a_name and looks_like_a_password(value)


def is_surely_a_key(value: str) -> bool:
    return looks_like_a_key(value) and not is_hash_or_id(value) and not _PUBLIC_ID.match(value)


def is_secret(kind: NameKind, value: str) -> bool:
    """Whether a name of that kind gives a secret away by having this literal value."""
    if len(value) < SHORTEST_SECRET or not is_literal(value):
        return False
    if kind == "maybe":
        has_a_sign = re.search(r"[!$^&*]", value)
        return looks_like_a_key(value) or bool(has_a_sign and is_surely_a_password(value))
    if looks_generated(value):
        return True
    if kind == "password":
        is_a_name = re.fullmatch(r"[A-Za-z]+(?:[_.:-][A-Za-z]+)+", value)
        names_one = is_a_name and (name_kind(value) or re.search(r"passw|:|\..*\.", value))
        is_prose = " " in value and _SENTENCE.search(value)
        return not (names_one or is_prose or value.endswith(":"))
    is_a_word_of_a_text = re.fullmatch(r"[A-Za-z][a-z]+\d\d?", value)
    if " " in value or _FILE_OR_ADDRESS.search(value) or is_a_word_of_a_text:
        return False
    if _WORDS_AND_NUMBERS.fullmatch(value):
        return looks_like_a_password(value)
    return looks_random(value) or (len(value) >= 20 and value.isalnum() and value.islower())


def is_secret_setting(name: str, value: str) -> bool:
    """The same for a name and its value, as in a JSON object."""
    kind = name_kind(name)
    if kind is None or (name == "pwd" and re.fullmatch(r"[a-z]+(?:_[a-z]+)+", value)):
        return False
    if kind == "maybe":
        if re.search(r"(?i)pass|pw|auth|secret|login", name) and looks_like_a_password(value):
            return True
        # Data has keys too, but seldom in a variable of the environment or a header.
        is_a_setting = name.isupper() or "-" in name or not re.search(r"(?i)keys?$|tokens$", name)
        if is_hash_or_id(value) and not is_a_setting:
            return False
    return is_secret(kind, value)


def is_telling(name: str, value: str) -> bool:
    """Whether a secret variable's value can be masked wherever it stands, and spare the data."""
    kind = name_kind(name)
    if len(value) < SHORTEST_SECRET or not is_literal(value) or value.lower() in _STOCK_PASSWORDS:
        return False
    if kind == "token":
        return not value.isdigit() or len(value) >= 12
    return kind == "password" or (kind == "maybe" and is_secret("token", value))


def _is_noise(run: str) -> bool:
    if run.isdigit() or len(set(run)) < min(5, len(run) - 1) or _SAYS_WHAT_IT_IS.search(run):
        return False
    if _HEX.fullmatch(run):
        return True
    syllables = _SYLLABLE.findall(run)
    if run.islower() or run.isupper():
        numbers = sum(map(str.isdigit, syllables))
        return numbers >= 2 or (len(run) >= 16 and bool(_UNSPEAKABLE.search(run)))
    # A name in camel case is made of words.
    in_words = sum(len(part) for part in syllables if _WORD.fullmatch(part))
    has_many_parts = len(syllables) > 0.25 * len(run) or len(run) >= 20
    return has_many_parts and in_words < 0.66 * len(run)
