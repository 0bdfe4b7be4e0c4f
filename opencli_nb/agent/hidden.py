"""The files and variables that sandboxed commands do not get to see."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from opencli_nb import places
from opencli_nb.agent.environment import Environment
from opencli_nb.agent.scratch import sockets_home
from opencli_nb.errors import OpencliError
from opencli_nb.files import home_expanded
from opencli_nb.secret_names import is_secret_variable

Secrets = Sequence[str | os.PathLike[str]]

# In the home folder. These open whole accounts, so not even an approved command sees them.
_KEYS = """
    .aws .azure .config/gcloud .config/gh .databrickscfg .docker .git-credentials .gnupg .kube
    .netrc .pgpass .pypirc .ssh Library/Keychains
    """.split()
# These are hidden where commands run unasked.
_CREDENTIALS = """
    .kaggle .config/kaggle .huggingface .cache/huggingface/token .cache/huggingface/stored_tokens
    .dbt .snowflake .snowsql .config/snowflake .cache/snowflake .my.cnf .mylogin.cnf .odbc.ini
    .pg_service.conf .duckdb/stored_secrets .dbeaver4 .local/share/DBeaverData .clickhouse-client
    .Renviron .config/rsconnect .config/R/rsconnect .rsconnect-python .cache/gargle .httr-oauth
    .npmrc .yarnrc.yml .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml
    .gradle/gradle.properties .config/pypoetry/auth.toml .local/share/uv/credentials .anaconda
    .config/composer/auth.json .config/git/credentials .config/glab-cli .config/hub
    .boto .s3cfg .oci .config/rclone .config/doctl .config/containers/auth.json .mc .fly
    .databricks .modal.toml .mlflow/credentials .comet.config .config/wandb .config/earthengine
    .cdsapirc .streamlit/secrets.toml .prefect .pulumi/credentials.json .config/sops .config/op
    .password-store .local/share/keyrings .local/share/python_keyring .codex/auth.json .gemini
    .config/github-copilot .config/anthropic .config/io.datasette.llm/keys.json .env .secrets
    .mozilla .config/google-chrome .config/chromium .thunderbird
    .bash_history .zsh_history .python_history .psql_history .mysql_history .Rhistory
    .ipython/profile_default/history.sqlite
    """.split()
# A variable that moves a credential, and where that then lies beneath its value.
_MOVED_BY = {
    "AWS_SHARED_CREDENTIALS_FILE": [""],
    "DBT_PROFILES_DIR": ["profiles.yml"],
    "DOCKER_CONFIG": ["config.json"],
    "GOOGLE_APPLICATION_CREDENTIALS": [""],
    "HF_HOME": ["token", "stored_tokens"],
    "KAGGLE_CONFIG_DIR": ["kaggle.json"],
    "KUBECONFIG": [""],
    "NETRC": [""],
    "NPM_CONFIG_USERCONFIG": [""],
    "PGPASSFILE": [""],
    "R_ENVIRON_USER": [""],
    "SNOWFLAKE_HOME": ["config.toml", "connections.toml"],
    "XDG_CACHE_HOME": [name[7:] for name in _CREDENTIALS if name.startswith(".cache/")],
    "XDG_CONFIG_HOME": [name[8:] for name in _KEYS + _CREDENTIALS if name.startswith(".config/")],
}
_NAMES_A_SECRET_FILE = re.compile(r"(TOKEN|KEY|PASSWORD|SECRET|CREDENTIALS)_?(FILE|PATH)$")
# Tools need these, so they are hidden only if they set a secret.
_SETTINGS_FILES = """
    .bashrc .bash_profile .profile .zshrc .zshenv .zprofile .config/fish/config.fish .Rprofile
    .condarc .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml
    """.split()
_SETS = re.compile(r"""(?:set -\w+ (\w+) |\b(\w+)"?[ \t]*[=:][ \t]*)(?=["']?([^\s"']+))""")
_SOURCES = re.compile(r"""(?:^|\s)(?:source|\.) +["']?(?:~|\$HOME|\$\{HOME\})/([^\s"';]+)""")
_LARGEST_SETTINGS_FILE = 200_000  # characters
_JUPYTERS_OWN = re.compile(r"JUPYTER|JPY_|CONFIGPROXY_")
# The sandbox sets its own proxies, and git fails if one of its numbered settings is missing.
_MUST_STAY = re.compile(r"(?i)\w+_proxy|GIT_CONFIG_KEY_\d+")
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LIKE_A_TOKEN = re.compile(r"(?=.*[a-z]).*[A-Za-z0-9]{20}")


@dataclass(frozen=True)
class Hidden:
    paths: list[Path]
    open_within: list[Path]  # parts of `paths` that stay readable
    variables: list[str]

    def covers(self, path: Path) -> bool:
        """The closest rule decides."""
        for place in (path, *path.parents):
            if place in self.paths:
                return True
            if place in self.open_within:
                return False
        return False


def check_secrets(secrets: Secrets | str | os.PathLike[str]) -> list[str]:
    """The names of variables as they are, and paths spelt out."""
    if isinstance(secrets, str | os.PathLike):
        secrets = [secrets]
    if isinstance(secrets, Mapping) or not isinstance(secrets, Iterable):
        raise OpencliError('`secrets` takes a list, such as ["HF_TOKEN", "~/.kaggle"].')
    return list(dict.fromkeys(map(_checked, secrets)))


def find_hidden(
    environment: Environment, *, unasked: bool, secrets: Sequence[str], needed: Iterable[Path]
) -> Hidden:
    """`secrets` are what the user has named, and `needed` the folders that the chat works with."""
    variables = environment.variables

    def is_hidden(name: str, value: str) -> bool:
        if name in secrets or _MUST_STAY.fullmatch(name):
            return False
        return (unasked or bool(_JUPYTERS_OWN.match(name))) and is_secret_variable(name, value)

    named = [Path(secret) for secret in secrets if not _VARIABLE.fullmatch(secret)]
    named_variables = {name: variables[name] for name in secrets if name in variables}
    named += _moved(named_variables, environment.folder)
    named = _existing(named)
    credentials = [Path.home() / name for name in _KEYS]
    if unasked:
        credentials += [Path.home() / name for name in _CREDENTIALS]
        credentials += _moved(variables, environment.folder)
    credentials += _files_that_set(is_hidden)
    credentials = _existing(credentials)
    unnamed = [path for path in credentials if not _within(path, named)]

    # With a socket a command could answer its own request, so not even `needed` opens them.
    sockets = _existing([sockets_home()])
    ours = _existing([*_never_shown(), *map(Path, environment.private_paths), *sockets])
    needed = [path for path in _existing(needed) if not _within(path, sockets)]
    paths = [path for path in (*ours, *unnamed) if path not in needed]
    opened = [path for path in needed if _within(path, paths)]
    # Claude Code hides some by itself. To open a folder around ours would open ours too.
    for path in (*named, *(path for path in credentials if path not in unnamed)):
        if not _within(path, ours) and not any(own.is_relative_to(path) for own in ours):
            opened.append(path)
    return Hidden(
        paths=paths,
        open_within=list(dict.fromkeys(opened)),
        variables=sorted(
            name
            for name, value in variables.items()
            if _VARIABLE.fullmatch(name) and is_hidden(name, value)
        ),
    )


def _checked(secret: object) -> str:
    if isinstance(secret, str) and _VARIABLE.fullmatch(secret) and not _is_a_value(secret):
        if _JUPYTERS_OWN.match(secret):
            raise OpencliError(_cannot_be_named(secret))
        return secret
    is_path = isinstance(secret, str) and secret.startswith(("~/", "/", "./", "../"))
    if not is_path and not isinstance(secret, os.PathLike):
        raise OpencliError(  # it may be the secret itself, so it is not repeated
            "Each of `secrets` is a variable's name, such as HF_TOKEN, or a path that starts "
            "with ~/, / or ./, such as ~/.kaggle. Do not give the secret itself."
        )
    path = Path(os.path.realpath(home_expanded(str(secret))))
    if _within(path, [Path(os.path.realpath(own)) for own in _never_shown()]):
        raise OpencliError(_cannot_be_named(path))
    return str(path)


def _is_a_value(word: str) -> bool:
    """As in `secrets=[os.environ["HF_TOKEN"]]`. Many tokens are spelt like a variable's name."""
    if word in os.environ:
        return False
    holders = (name for name, value in os.environ.items() if value == word)
    return bool(_LIKE_A_TOKEN.match(word)) or any(is_secret_variable(n, word) for n in holders)


def _cannot_be_named(secret: object) -> str:
    return (
        f"{secret} belongs to Jupyter, Claude Code or opencli-nb, and no sandboxed command gets "
        "it. Take it out of `secrets`, and run the command outside the sandbox if it needs it."
    )


def _never_shown() -> Iterator[Path]:
    """With these a command could read every chat and snapshot, or run code in a kernel."""
    yield from (places.state_home(), sockets_home().parent, Path.home() / ".jupyter")
    claude = places.claude_home()
    yield from (claude / ".credentials.json", claude / "backups")
    for home in (Path.home(), claude):
        yield from (home / ".claude.json", home / ".claude.json.backup")
    yield from map(Path, Environment.here().private_paths)


def _moved(variables: Mapping[str, str], start: str) -> Iterator[Path]:
    for name, value in variables.items():
        if name in _MOVED_BY:
            for place in filter(None, value.split(os.pathsep)):
                yield from (Path(start, place, part) for part in _MOVED_BY[name])
        elif _NAMES_A_SECRET_FILE.search(name) and os.path.isfile(Path(start, value)):  # noqa: PTH113 (never raises)
            yield Path(start, value)


def _files_that_set(is_hidden: Callable[[str, str], bool]) -> Iterator[Path]:
    """A shell in the sandbox may run a profile, and so set a hidden variable again."""
    texts = {Path.home() / name: _text(Path.home() / name) for name in _SETTINGS_FILES}
    for name in _SOURCES.findall("\n".join(texts.values())):
        texts[Path.home() / name] = _text(Path.home() / name)
    settings = places.claude_home() / "settings.json"
    texts[settings] = _text(settings)
    for path, text in texts.items():
        lines = [line for line in text.splitlines() if not line.lstrip().startswith("#")]
        for line in lines:
            found = [(fish or name, value) for fish, name, value in _SETS.findall(line)]
            # Lower-case names are a script's own, and may still hold a connection string.
            if any(is_hidden(name if name.isupper() else "", value) for name, value in found):
                yield path
                break


def _text(path: Path) -> str:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (never raises)
        return ""
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(_LARGEST_SETTINGS_FILE)


def _existing(paths: Iterable[Path]) -> list[Path]:
    """The model is shown the whole list, so it holds only what is there."""
    found = (path for path in paths if os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113 (never raise)
    return list(dict.fromkeys(path.resolve() for path in found))


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
