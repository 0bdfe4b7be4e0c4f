"""Secrets with no name of their own: arguments of calls and commands that sign in, and cookies."""

from __future__ import annotations

import re
from collections.abc import Iterator

from opencli_nb.workspace import redaction_values as values
from opencli_nb.workspace.redaction_columns import Place

# A quoted argument that has no keyword, and is no key of a dictionary.
ARGUMENT = re.compile(r"""(?<![=\w])(?<![=:] )b?["']([^\s"'\\]{8,500})\\?["'](?!:)""")
# For RE2: text that may have an argument which is more than a word.
SOME_ARGUMENT = r"""[(,]\s*b?\\?["'][^\s"']*[A-Za-z][!#$%^&*@_-]?[\dA-Z][^\s"']*["']\s*[,)]"""
SOME_SERVER = r"(?:://\S+|\.(?:com|org|net|io|local|internal)(?::\d+)?|[uU]ser) \S+ \S"

_CALL = re.compile(r"(?<!\w)(\w{1,60}+)\(([^()]{10,600})")
_SIGNS_IN = re.compile(
    r"(?i:client|api|bot|auth(?!or)\w*|cred\w*|fernet|login|logon|sign_?in|connect(?:ion)?"
    r"|database|driver|ftp\w*|smtp|imap\w*|^init|token|secret|(?<!by_)(?<!get_)(?<!has_)key)$"
)
_A_SERVER = re.compile(
    r"""(?i)["'](?:\w+://[^"']+|[\w.-]+\.(?:com|org|net|io|edu|gov|local|internal)|localhost)"""
    r"""(?::\d+)?["'],|\b(?:\w+_)?(?:url|uri|host|server|endpoint|user|username|email),"""
)
_AFTER_A_SERVER = re.compile(
    r"""(?:://\S{1,200}|\.(?:com|org|net|io|local|internal)(?::\d+)?|[uU]ser) [a-z][\w.@-]{1,40} """
    r"""['"]?([^\s'"]{8,200})(?!\S*[=,])"""
)
_COOKIES = re.compile(r"""(?i)cookies?\\?["']? ?[:= ] ?([^\n]{1,4000})""")
_COOKIE = re.compile(r"""(?:\w=|["']: ?["'])([\w%.+/|:-]{16,}=*)""")


def secrets_in_calls(text: str) -> Iterator[Place]:
    """As in `Client("...")`, or `Anything(url, "ada", "...")`."""
    for call in _CALL.finditer(text):
        signs_in = _SIGNS_IN.search(call[1])
        if not (signs_in or _A_SERVER.search(call[2])):
            continue
        for argument in ARGUMENT.finditer(text, *call.span(2)):
            value = argument[1]
            follows_another = "," in text[call.start(2) : argument.start()]
            is_password = follows_another and values.is_surely_a_password(value)
            is_key = values.looks_like_a_key(value) and (signs_in or value.count("-") != 4)  # UUID
            if (is_password or is_key) and values.is_literal(value):
                yield argument.span(1)


def secrets_in_commands(text: str) -> Iterator[Place]:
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
