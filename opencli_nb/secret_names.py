"""Which names are those of secrets. The sandbox hides such variables, and masking covers them."""

import functools
import os
import re
from typing import Literal

# How much a name says. Any value of a "password" is one. A "token" has to be more than a word.
# Under a "maybe", which is often harmless, the value has to look like a key or a password.
NameKind = Literal["password", "token", "maybe"]
# Every such name holds one of these, in lower case, which is quick to search a text for.
STEMS = (
    r"pass|pwd|pw\b|psw|kennwort|senha|wachtwoord|secret|token|key|auth|cred|cookie|appid|bearer"
    r"|psk|jwt|salt|mnemonic|_login\b|_pat\b|_pat_|_sas\b"
)


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PASSWORD = re.compile(
    r"[a-z]*(?:pass(?:word|wd|phrase|code|wort)|pwd)|(?:require|ssh|db|store|key|root|admin)pass"
    r"|psk|rootpw|bindpw|psw|pswd|authtok|mnemonic|kennwort|senha|wachtwoord"
)
_TOKEN = re.compile(r"[a-z]*(?:token|secret)|credentials?|creds")
_KEYS = _words(
    "api access account admin app application auth client consumer decryption developer encryption "
    "fernet hmac jwt licence license master preshared private secret service shared signing "
    "subscription webhook write"
)
_MAYBE = _words("key keys auth pat cookie appid bearer jwt sas salt login passwords secrets tokens")
# Before `pass` or `pw`, these make it a password, and not a pass of an algorithm or a football.
_LOGINS = _words(
    "admin api app auth basic db database default email ftp imap key keystore ldap login mail "
    "mongo mssql mysql oracle pg postgres proxy redis redshift root sftp smtp snowflake sql ssh "
    "user"
)
# In front, these make it a key of data, a token of a text or a list, or a question.
_OF_DATA = _words(
    "bos business by cache cls column composite continuation cursor customer dedup dedupe eos "
    "foreign gpg group hash host id idempotency index item join lock lookup mask merge natural "
    "next object order pad page pagination partition primary product pub public publishable range "
    "record recv routing row s sep shard socket sort surrogate sync unique unk"
)
_QUESTIONS = _words("allow enable forgot has hide invalid is missing no show use wrong")
# Behind, these say which secret it is.
_WHICH = _words(
    "admin b backup base ci data dev development encoded live local new old plain primary prod "
    "production qa raw readonly ro rw sandbox secondary stage staging str string test uat v value"
)
# Behind, these make it something about a secret.
_ABOUT = _words(
    "address age algorithm arn at backend budget changed class col column count date digest dir "
    "endpoint env error expiration expires expiry field file filename fingerprint format hash "
    "hasher header hint id ids index label len length lifetime limit location message method mode "
    "ms name names param path pattern placeholder policy prefix prompt provider ref regex region "
    "required scope seconds sha size sock source status stdin store strength timeout ttl type uri "
    "url usage user username var version"
)
# A connection string, whatever it is called.
_HOLDS_A_PASSWORD = re.compile(r"(?i)://[^/\s:@]*:[^/\s@]+@|(?:^|[;?&\s])(?:password|pwd)=[^;&\s]")


@functools.lru_cache(maxsize=4096)
def name_kind(name: str) -> NameKind | None:
    """What `DB_PASSWORD_PROD`, `--api-key` or `clientSecret` stands for; None if no secret."""
    words = [word.lower() for word in _WORD.findall(name) if not word.isdigit()]
    if words[-3:] in (["access", "key", "id"], ["private", "key", "id"]):
        return "token"
    if words == ["use", "auth", "token"]:  # no question: Hugging Face takes the token there
        return "token"
    if not words or words[0] in _QUESTIONS or words[:2] == ["public", "key"]:
        return None
    if words == ["client", "request", "token"]:  # AWS's id of a request
        return None
    for position in reversed(range(len(words))):
        before = words[position - 1] if position else ""
        kind = _word_kind(words[position], before, shouted=name.isupper())
        if kind is None:
            continue
        after = words[position + 1 :]
        if (before in _OF_DATA and kind != "password") or (after and after[-1] in _ABOUT):
            return None
        return kind if _WHICH.issuperset(after) else "maybe"
    return None


def is_secret_variable(name: str, value: str) -> bool:
    if _HOLDS_A_PASSWORD.search(value):
        return True
    names_a_file = os.path.exists(value)  # noqa: PTH110 - Path raises on long names
    return name != "PWD" and bool(name_kind(name) and value.strip()) and not names_a_file


def _word_kind(word: str, before: str, *, shouted: bool) -> NameKind | None:
    if _PASSWORD.fullmatch(word):
        return "password"
    if word in ("pass", "pw"):
        if before in _LOGINS or (word == "pw" and not before):
            return "password"
        return "token" if shouted and before else "maybe"
    if word.endswith("key") and word.removesuffix("key") in _OF_DATA:
        return None
    if word.endswith("key") and (word.removesuffix("key") or before) in _KEYS:
        return "password" if "secret" in (before, word.removesuffix("key")) else "token"
    if _TOKEN.fullmatch(word) or word.endswith("apikey"):
        return "password" if word == "secret" and before in _KEYS else "token"
    return "maybe" if word in _MAYBE or word.endswith("key") else None
