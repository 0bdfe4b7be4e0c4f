"""Secrets that are known by the name they are given, in code, commands, config files and prose.

Text may be a diff, a numbered listing or escaped JSON, so no pattern counts on clean lines.
"""

import re
from collections.abc import Iterator

from opencli_nb.masking import values
from opencli_nb.masking.arguments import is_about_data
from opencli_nb.masking.columns import Columns
from opencli_nb.masking.values import Place
from opencli_nb.secret_names import STEMS, NameKind, name_kind

_SHORT_JSON_VALUE = r'": ?(?:"[^"]{0,5}"|\d{1,5})[,}]'
_NAME_FROM_ITS_STEM = re.compile(rf"(?:{STEMS})[\w.-]{{0,100}}+(?!{_SHORT_JSON_VALUE})".encode())
_NAME_CHARACTERS = b"abcdefghijklmnopqrstuvwxyz0123456789_.-"
_COULD_BE_RANDOM = re.compile(r"[A-Za-z][!#$%^&*@_.-]?\d\S|\d[A-Za-z]\S|[A-Za-z]{16}")
_MOST_WORDS = 8  # between a name and its value, in a sentence
_LONGEST_NAME = 60  # characters before the stem
_JUNK = r"\x00-\x1f\x7f\udc80-\udcff"  # ends a value in a binary file
_QUOTED = (
    rf"""[bruN@]?(?P<escape>\\?)(?P<quote>["'`“])"""
    rf"""(?P<quoted>(?:(?!(?P=escape)(?P=quote))[^{_JUNK}”]){{4,4000}}+)"""
    r"""(?P=escape)(?:(?P=quote)|”)"""
)
_BARE = (
    rf"""(?P<bare>[^\s"'`,;\\=&<{_JUNK}]"""
    rf"""(?:[^\s"'`,;\\&<{_JUNK}]{{1,200}}+|&(?![\w.-]+=|&)){{1,20}}+)"""
)
_VALUE = rf"(?:{_QUOTED}|{_BARE})"
_CLOSE = r"""(?:\\?["'`]|\*\*)?"""
_GAP = r"(?:[\s+,]|\\n|-(?=\s)|\d+[\t→]){0,60}"  # to the next line of a diff or a listing

# What may follow a name.
_ASSIGNED = re.compile(
    rf"{_CLOSE}\]?(?:: ?[\w.\[\]|&' ]{{1,30}}(?= =))?[ \t]{{0,40}}"
    rf"(?P<sign>:=|=>|<-|\?=|:-|==?|:)(?:\*\*)?[ \t]{{0,40}}"
    rf"(?:\w{{0,20}}Secret\w*\(|\w{{1,20}}\(default=)?{_VALUE}"
)
_ASSIGNED_AMONG_OTHERS = re.compile(  # the last of `user, password = ...`
    rf""" (?P<sign>=) (?:["'][^"'\n]{{1,80}}["'], ){{1,8}}{_VALUE}"""
)
_PAIRED = [
    re.compile(pattern)
    for pattern in (
        # Kubernetes, .NET, Hadoop, Terraform
        rf"""{_CLOSE}{_GAP}\\?["']?(?:Parameter)?[vV]alue{_CLOSE} ?[:=] ?{_VALUE}""",
        rf"</(?:name|key)>{_GAP}<(?:value|string)>{_VALUE}",
        rf'" \{{[^{{}}]{{0,200}}?default\s*= {_QUOTED}',
        # ODBC's braces, which are not those of a Python template
        r"=\{(?P<quoted>(?=[^}]*[^\w.}])[^}\n]{6,128})\}(?=[;\"'])(?<![\])]\})(?<!![rs]\})",
        rf'(?: [\w:]+="[^"<>]{{0,200}}")*>(?:<!\[CDATA\[)?{_VALUE}(?=</|\]\])',
        rf"""(?<=[\w"']) --(?:value|body|secret-string) {_VALUE}""",
        # The fallback for a variable
        rf"{_CLOSE}[)\]]? (?:or|\|\||\?\?|\?:) {_QUOTED}",
        rf"{_CLOSE}, (?:default|unset|fallback) ?= ?{_QUOTED}",
    )
]
_SECOND_ARGUMENT = re.compile(rf"""\\?["'],\s{{0,40}}{_QUOTED}""")
_ONLY_ARGUMENT = re.compile(rf"\({_QUOTED}\)")
_TYPED_INTO_IT = re.compile(rf"""[\]"']{{1,3}}\)\.(?:send_keys|fill|type)\({_QUOTED}""")
_NEXT_WORD = re.compile(rf"[ \t]{{1,40}}{_VALUE}")
_NEXT_CELL = re.compile(rf"{_CLOSE} {{1,40}}\| {{1,40}}{_VALUE}(?= +\|)")
_NEXT_LINE = re.compile(rf"(?::|: [|>]-?| =(?: \()?)\r?\n{_GAP}{_VALUE}")
_NEXT_IN_A_SENTENCE = re.compile(rf"\)?(?::| [-–=]|,)? [*(]{{0,2}}(?:{_VALUE}|[aI]\b)")

# What may stand before a name.
_TAKES_A_NAME_AND_A_VALUE = re.compile(
    r"(?i)(?:env|get|fetch|default|define|option|set|put|config|property|variable|add)"
    r"""\(\s*\\?["']$"""
)
_SETS_A_VARIABLE = re.compile(r"(?:\bENV|%env|%set_env|\bsetx|\b[sS]et[eE]nv|\bset(?: -\w+)*) +$")
_WITH_THE = re.compile(r"\b(?:with|using|use|and) (?:the )?$")
_SETS_OR_SIGNS_IN = re.compile(r" (?:set|modify) [^\n]*$|\b(?:with|using) (?:the )?$")
_STARTS_A_LINE = re.compile(r"(?:^|\n|\\n|[{,])[\s+>#-]*(?:\d+[\t→]\s*)?$")
_ENDS_A_SETTING = re.compile(r"""[ \t]*(?:$|[\r\n}]|\\[nr]| #)|[;&"'`]""")
_REST_OF_THE_LINE = re.compile(
    rf"""[^\s"'\\{_JUNK}]{{0,200}}[^\s,;"'\\{_JUNK}](?=\r?$|\\n)""", re.M
)
_BESIDE_A_LOGIN = re.compile(
    r"""\b(?:url|host|user(?:name)?|email)\\?["']? ?[:=][^\n,]*[\n,]\W*$"""
)
_AFTER_A_USER = re.compile(r"""(?i)(?<![a-z])(?:user(?:name)?|uid)\W{1,8}[\w.@-]+\W+(?:and )?$""")
_IN_A_REQUEST = re.compile(r"\b(?:params|payload|headers|query) ?= ?\{[^{}]*$")
_NEXT_SETTING = re.compile(r"[,;&][\w ]+=")

_WORD_WITH_A_DIGIT = re.compile(
    r"""(?<![^\s"'`=:>(\[,|])(?=[A-Za-z!#$%^&*@+/_.-]{0,40}\d)[\w!#$%^&*@+/.~-]{8,500}+=*+(?![\w(=])"""
)
_LAST_INSERTED = re.compile(
    rf"""\)\s+(?i:values) ?\((?:["'][^"'\n]{{1,80}}["'], ?){{0,8}}{_QUOTED}\)"""
)
_NAMED_AFTERWARDS = re.compile(
    r"""(?<![^\s"'`])(?P<value>[\w!#$%^&*@+/.~=-]{8,200})["'`]?"""
    r"(?: \(?(?:that's|is) (?:the|my|our) (?:\w+ ){0,2}| >>? ?[\w~/.]*)$"
)
_NEARBY = re.compile(
    r"[^\n]{0,200}(?:(?<=:)(?:\n +[^\n]{0,100}){1,2}"
    r"|(?<=s\])(?:\n[^\n\[]{1,100}){1,9}|\n[\s+]*(?i:values)[^\n]{0,200}|(?<=[(\[])\n[^\])]{0,400})?"
)


def named_secrets(text: str) -> Iterator[Place]:
    columns = Columns(text)
    for start, name, kind in _secret_names(text):
        end = start + len(name)
        before = text[max(0, start - 40) : start]
        if name.lower() in ("pass", "pw") and _AFTER_A_USER.search(before):
            name = "password"
            kind = "password"
        assigned = _ASSIGNED_AMONG_OTHERS.match(text, end) if before.endswith(", ") else None
        assigned = assigned or _ASSIGNED.match(text, end)
        place = assigned and _assigned(assigned, before, name, kind)
        if not place and assigned and assigned["quoted"]:
            continue
        if place := place or _value_after(text, end, before, name, kind):
            yield place
        else:
            yield from columns.secrets_under(start, end)
            label = _with_its_qualifier(name, before)
            yield from _nearby(text, end, label)
            yield from _named_afterwards(text, start, label)


def _secret_names(text: str) -> Iterator[tuple[int, str, NameKind]]:
    """Each one's start, the name, and its kind."""
    lowered = text.encode("ascii", "replace").lower()  # one byte for each character
    for stem in _NAME_FROM_ITS_STEM.finditer(lowered):
        earlier = lowered[max(0, stem.start() - _LONGEST_NAME) : stem.start()]
        start = stem.start() - len(earlier) + len(earlier.rstrip(_NAME_CHARACTERS))
        if text[start - 1 : start + 1] in ("\\n", "\\t"):
            start += 1
        name = text[start : stem.end()].rstrip(".")
        kind = name_kind(name)
        may_be_plain = name.lower() in ("pass", "pw") or text.endswith("API ", 0, start)
        needs_a_random_value = kind == "maybe" and not may_be_plain
        if needs_a_random_value and not _COULD_BE_RANDOM.search(text, stem.end(), stem.end() + 120):
            continue  # the common case of a `key` in data or code, settled quickly
        if kind:
            yield start, name, kind


def _value_after(text: str, end: int, before: str, name: str, kind: NameKind) -> Place | None:
    for pattern in _PAIRED:
        match = pattern.match(text, end)
        if match and values.is_secret_setting(name, _value(match)):
            return _place(match)
    # From here on the place alone may prove little, and then the value has to.
    if match := _SECOND_ARGUMENT.match(text, end):
        certain = name.startswith("-") or bool(_TAKES_A_NAME_AND_A_VALUE.search(before))
        is_a_pair = re.search(r"\(\W{1,3}$", before) and text.startswith(")", match.end())
        if _is_secret(match, name, kind, certain) or (is_a_pair and _is_a_phrase(match, kind)):
            return _place(match)
    if match := _TYPED_INTO_IT.match(text, end):
        return _place(match) if _is_secret(match, name, kind, kind == "password") else None
    if match := _NEXT_CELL.match(text, end):
        label = _with_its_qualifier(name, before)
        if _is_secret(match, label, name_kind(label) or kind) or _is_a_phrase(match, kind):
            return _place(match)
    if match := _ONLY_ARGUMENT.match(text, end):
        certain = bool(re.search(r"(?:^|\.)(?:set|with)|\.password$", name))
        return _place(match) if _is_secret(match, name, kind, certain) else None
    if match := _NEXT_WORD.match(text, end):
        certain = _takes_the_next_word(match, before, name, kind)
        is_set = _AFTER_A_USER.search(before) or _SETS_OR_SIGNS_IN.search(before)
        if _is_secret(match, name, kind, certain) or (is_set and _is_a_phrase(match, kind)):
            return _place(match)
    return _in_prose(text, end, before, name)


def _takes_the_next_word(match: re.Match[str], before: str, name: str, kind: NameKind) -> bool:
    is_talked_about = before.endswith((" and ", " or ", "the "))
    is_help = is_talked_about or re.fullmatch(r"[A-Z_<>]+", _value(match))
    is_option = name.startswith("-") and not is_help
    is_sql = match["quote"] == "'" and name.lower() in ("password", "secret")
    is_told = match["quoted"] and kind == "password" and _WITH_THE.search(before)
    is_set = name == "requirepass" or _SETS_A_VARIABLE.search(before)
    return bool(is_option or is_sql or is_told or is_set)


def _assigned(match: re.Match[str], before: str, name: str, kind: NameKind) -> Place | None:
    value = _value(match)
    start, end = _place(match)
    around = match.string[max(0, match.start() - 200) : match.start() - len(name)]
    # A key in an address, beside a login or in a line of code is seldom a key of data.
    is_given = before.endswith(("?", "&")) or (match["quoted"] and match["sign"] in ("=", "<-"))
    is_given = is_given or (name == "key" and _BESIDE_A_LOGIN.search(around))
    is_given = is_given or (name == "key" and _IN_A_REQUEST.search(around))
    if match["bare"] and match["sign"] == "=" and name.isupper() and kind != "maybe":
        # In a .env file no punctuation ends the value.
        rest = _REST_OF_THE_LINE.match(match.string, start)
        if rest and not _NEXT_SETTING.search(rest[0]) and _STARTS_A_LINE.search(before):
            value = rest[0]
            end = rest.end()
    if is_given and kind == "maybe" and values.looks_like_a_key(value):
        return start, end
    if kind == "maybe" and _is_a_login(name, value):
        return start, end
    if match["sign"] == "==" and not match["quoted"]:
        return None
    is_no_word_of_a_text = name.isupper() or re.search(r"(?i)api|access|app|auth|key", name)
    is_a_phrase = kind == "token" and is_no_word_of_a_text and _is_a_long_word(value)
    if not (values.is_secret_setting(name, value) or is_a_phrase):
        return None
    if match["bare"] and not _is_a_bare_literal(match, before, name, value):
        return None
    return start, end


def _is_a_login(name: str, value: str) -> bool:
    """As in `auth: ada:Winter#2026`."""
    _, colon, secret = value.partition(":")
    is_secret = values.looks_like_a_password(secret) or values.looks_like_a_key(secret)
    return bool(colon and is_secret and re.search(r"(?i)auth|login", name))


def _is_a_long_word(value: str) -> bool:
    return len(value) >= 10 and value.isalpha() and value.islower() and values.is_literal(value)


def _is_a_bare_literal(match: re.Match[str], before: str, name: str, value: str) -> bool:
    """With no quotes, a word may as well be a variable, a type or the start of a sentence."""
    if values.is_code(value):
        return False
    if match["sign"] in ("<-", ":=", "=>") or match[0].startswith(f":{value}"):
        return values.looks_generated(value) or values.looks_like_a_password(value)
    is_tight = match["sign"] in ("=", ":-") and " " not in match[0]
    follows = match.string[_place(match)[1] :][:1]
    is_a_name = re.fullmatch(r"[A-Z_]+|[a-z_]+\d*|[a-z]\w?\d_[a-z_]+|(?:[A-Z][a-z]+){2,}", value)
    if not is_a_name:
        return bool(re.search(r"[\d!#$%^&*@+/=-]", value)) or is_tight
    if is_tight and (name.isupper() or name.startswith("-") or before.endswith((";", "?", "&"))):
        return follows not in (",", ")")
    if name_kind(value) and not name.isupper():
        return False
    if "_" in value or not value.islower() or name.startswith(("self.", "this.", "cls.")):
        return False
    if is_tight:
        return follows not in (",", ")")
    is_alone = _ENDS_A_SETTING.match(match.string, match.end()) and _STARTS_A_LINE.search(before)
    return bool(is_alone) or values.looks_random(value) or values.looks_like_a_passphrase(value)


def _is_secret(match: re.Match[str], name: str, kind: NameKind, certain: bool = False) -> bool:
    """`certain` says that the place is one for a value of that name."""
    value = _value(match)
    if certain:
        found = values.is_secret_setting(name, value)
    elif kind == "maybe":
        found = values.is_surely_a_key(value)
    else:
        found = values.looks_like_a_key(value) or _is_a_password(kind, value)
    return found and values.is_literal(value) and not _is_bare_code(match)


def _is_a_phrase(match: re.Match[str], kind: NameKind) -> bool:
    return kind == "password" and values.looks_like_a_passphrase(_value(match))


def _with_its_qualifier(name: str, before: str) -> str:
    """In a sentence, "API key" and "primary key" are two words."""
    qualifier = before.split()[-1:] if before.endswith(" ") else []
    return " ".join([*qualifier, name])


def _in_prose(text: str, end: int, before: str, name: str) -> Place | None:
    """As in "the key for the survey is ...". Each later word of the sentence gets a turn."""
    kind = name_kind(name if name == "pw" else _with_its_qualifier(name, before))
    if kind is None or not name.replace("-", "").replace("_", "").isalpha():
        return None
    # Of a plain "key", a hash is believed only if someone calls it theirs.
    may_be_a_hash = kind != "maybe" or re.search(r"(?i)\b(?:my|our|your) (?:\w+ ){0,2}$", before)
    position = end
    for _ in range(_MOST_WORDS):
        word = _NEXT_LINE.match(text, position) or _NEXT_IN_A_SENTENCE.match(text, position)
        if word is None:
            return None
        if not (word["quoted"] or word["bare"]):
            position = word.end()
            continue
        value = _value(word)
        place = _place(word)
        lead_in = text[position - 3 : place[0]]
        is_told = position == end or re.search(r"(?:\bis|:|\bto)\W+$", lead_in)
        is_key = values.looks_like_a_key if is_told and may_be_a_hash else values.is_surely_a_key
        is_password = "pass" in name.lower() and values.is_surely_a_password(value)
        if is_password and kind == "maybe":  # as in "pass `Winter#2026`", but not "pass Model2026"
            is_password = position == end and bool(re.search(r"[!#$%^&*@_-]", value))
        is_secret = is_key(value) or is_password or _is_a_password(kind, value)
        if is_secret and values.is_literal(value):
            return None if _is_bare_code(word) else place
        if is_told and text[position - 2 : position] == "is" and _is_a_phrase(word, kind):
            return place
        changes_the_subject = name_kind(f"{name} {value}") is None
        if changes_the_subject or word["quoted"] or not re.fullmatch(r"[\w@.-]+", value):
            return None
        position = place[1]
    return None


def _named_afterwards(text: str, start: int, name: str) -> Iterator[Place]:
    """As in "... is the password", or `echo ... > .token`."""
    kind = name_kind(name)
    if kind is None or kind == "maybe":
        return
    line_start = max(text.rfind("\n", max(0, start - 250), start), start - 250, 0)
    match = _NAMED_AFTERWARDS.search(text, line_start, start)
    if match and (values.looks_like_a_key(match["value"]) or _is_a_password(kind, match["value"])):
        yield match.span("value")


def _nearby(text: str, end: int, name: str) -> Iterator[Place]:
    """Whatever the syntax: what follows on the line and can hardly be anything but a secret."""
    kind = name_kind(name)
    lists_secrets = re.search(r"(?i)api_?keys|tokens|secrets|passwords", name)
    if kind is None or (kind == "maybe" and not lists_secrets):
        return
    is_a_password = kind == "password" or "passwords" in name.lower()
    heads_a_block = lists_secrets and text.startswith(":\n", end)
    is_a_key = values.looks_like_a_key if heads_a_block else values.is_surely_a_key
    nearby = _NEARBY.match(text, end)
    last = _LAST_INSERTED.match(text, end)
    if last and is_a_password and values.looks_like_a_passphrase(last["quoted"]):
        yield last.span("quoted")
    for word in _WORD_WITH_A_DIGIT.finditer(text, end, nearby.end() if nearby else end):
        value = word[0].rstrip(".")
        if is_about_data(text[max(end, word.start() - 40) : word.start()]) or values.is_code(value):
            continue
        is_secret = is_a_key(value) or (is_a_password and values.is_surely_a_password(value))
        if is_secret and values.is_literal(value):
            yield word.start(), word.start() + len(value)


def _is_a_password(kind: NameKind, value: str) -> bool:
    return kind == "password" and values.looks_like_a_password(value)


def _is_bare_code(match: re.Match[str]) -> bool:
    return not match["quoted"] and values.is_code(_value(match))


def _value(match: re.Match[str]) -> str:
    start, end = _place(match)
    return match.string[start:end]


def _place(match: re.Match[str]) -> Place:
    """A bare value ends before the punctuation of what surrounds it."""
    if match["quoted"]:
        return match.span("quoted")
    value = match["bare"].partition(")]")[0].rstrip(".:")
    for opening, closing in ("()", "[]", "{}", ("**", "**")):
        if opening == closing or opening not in value:
            value = value.removesuffix(closing).removesuffix(closing)
    return match.start("bare"), match.start("bare") + len(value)
