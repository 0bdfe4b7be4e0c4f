"""Which programs a shell command runs, where that is certain.

The grammar is a small part of the shell's: words, quotes, pipes and lists. Whatever could run or
write something else (substitution, redirection, assignment, a subshell) does not parse, so it is
never known-safe and no grant covers it.
"""

import re
import shlex
from collections.abc import Callable, Collection

_TOKEN = re.compile(
    r"""[ \t]*+(?:
        (?P<harmless>(?:2>&1|[12]?>[ ]?/dev/null)(?=[ \t\n;|&]|\Z))
      | (?P<separator>&&|\|\||[;|\n])
      | (?P<word>(?:[\w@%+=:,./*?~^-]|'[^']*+'|"(?:[^"$`\\]|\\[^\n])*+")++(?=[ \t\n;|&]|\Z))
    )""",
    re.VERBOSE,
)
_PROGRAM = re.compile(r"[\w./+-]+")
# These run whatever follows them, so a grant for one would be a grant for everything.
_WRAPPERS = frozenset(
    """
    bash builtin command coproc dash doas env eval exec fish nice nohup setsid sh source stdbuf
    sudo time timeout watch xargs zsh . if then else elif fi for while until do done case esac
    function export alias trap
    """.split()
)
_READERS = frozenset(
    """
    basename cat cd cmp comm cut df diff dirname du echo grep head ls nl pwd realpath stat tail
    tr true uname wc which whoami
    """.split()
)
# Programs that only read, unless they are given one of these.
_READERS_UNLESS = {
    "find": re.compile(r"-(exec|ok|delete|fprint|fls)"),
    "git": re.compile(r"--(ou|ext|textc|op)|-O"),
    "jq": re.compile(r"(?s).*\b(env|ENV)\b"),  # not a write, but it shows every secret
    "rg": re.compile(r"--(pre|hostname-bin|search-zip)|-\w*z"),
    "sort": re.compile(r"--(o|com|t)|-\w*[oT]"),
}
KNOWN_READERS = _READERS | {"sed", *_READERS_UNLESS}
_WRITERS = frozenset("chmod cp ln mkdir mv rm rmdir touch truncate".split())
_PRINTS_LINES = re.compile(r"(\d+(,(\d+|\$))?p;?)+")
_SHORT_SWITCHES = re.compile(r"-[EFGHILPchilnorsvw]+")  # of grep and rg: none takes a value
_GIT_READS = frozenset({"blame", "diff", "grep", "log", "ls-files", "rev-parse", "show", "status"})


def parse(command: str) -> list[list[str]] | None:
    """The words of each simple command; None where the shell could do more than they say."""
    commands: list[list[str]] = [[]]
    command = command.strip(" \t\n")
    position = 0
    while position < len(command):
        if not (token := _TOKEN.match(command, position)):
            return None
        position = token.end()
        if token["separator"]:
            commands.append([])
        elif token["word"]:
            commands[-1].append(token["word"])
    commands = [words for words in commands if words]
    plain = all(
        _PROGRAM.fullmatch(program) and program.rpartition("/")[2] not in _WRAPPERS
        for program, *_ in commands
    )
    return commands if commands and plain else None


def programs_to_approve(command: str, readable: Callable[[str], bool]) -> list[str] | None:
    """The programs that are not known-safe: none for a safe command, None for an unclear one."""
    if (commands := parse(command)) is None:
        return None
    return list(dict.fromkeys(words[0] for words in commands if not _only_reads(words, readable)))


def plainly_writes(command: str) -> bool:
    """Whether it runs a program that is good for nothing else."""
    return any(words[0] in _WRITERS for words in parse(command) or ())


def may_name(command: str, programs: Collection[str]) -> bool:
    """Whether any word of a command, however it is quoted, is one of `programs`."""
    unquoted = re.sub(r"""\\\n|\$?['"]|\\""", "", command)
    words = set(re.findall(r"[\w.+-]+", unquoted.lower()))
    return any(program.lower() in words for program in programs)


def _only_reads(words: list[str], readable: Callable[[str], bool]) -> bool:
    program, *written = words
    arguments = [shlex.split(word)[0] for word in written]
    paths = _without_the_pattern(written) if program in ("grep", "rg") else written
    if not all(readable(shlex.split(path)[0].rpartition("=")[2]) for path in paths):
        return False
    if program == "sed":
        return _prints_lines(arguments)
    if program not in _READERS_UNLESS:
        return program in _READERS
    if program == "git" and not (arguments and arguments[0] in _GIT_READS):
        return False
    # A bare pattern could expand to a file that is named like an option.
    expands = any(re.search(r"[*?]", re.sub(r"""'[^']*'|"[^"]*\"""", "", w)) for w in written)
    return not expands and not any(map(_READERS_UNLESS[program].match, arguments))


def _without_the_pattern(written: list[str]) -> list[str]:
    """A quoted pattern may look like a path. With `-e` or `-f` anywhere, that word is a file."""
    options = [word for word in written if shlex.split(word)[0].startswith("-")]
    plain = all(_SHORT_SWITCHES.fullmatch(o) or o.startswith("--include=") for o in options)
    others = [word for word in written if word not in options]
    if plain and others and others[0][0] in "'\"":
        return others[1:]
    return written


def _prints_lines(arguments: list[str]) -> bool:
    match arguments:
        case ["-n", script, *files] if _PRINTS_LINES.fullmatch(script):
            return not any(re.search(r"^-|[*?]", file) for file in files)
    return False
