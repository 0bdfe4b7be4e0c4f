import base64
import json
import os
import random
import re
import string
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.masking_cases import load
from opencli_nb.config.settings import save_settings
from opencli_nb.conversation.model import (
    Attachment,
    Change,
    Conversation,
    Image,
    Step,
    Todo,
    Turn,
)
from opencli_nb.conversation.prompts import title_from_prompt
from opencli_nb.conversation.requests import Request
from opencli_nb.errors import OpencliError
from opencli_nb.masking.redaction import Redactor, _Scanner, has_mask
from opencli_nb.masking.rules import shapes


def made_up(size, alphabet=string.ascii_letters + string.digits):
    """Keys are built when the tests run, so that no scanner trips over this file."""
    return "".join(random.Random(size).choices(alphabet, k=size))


KEY = "sk-ant-api03-" + made_up(93) + "AA"
TOKENS = {
    KEY: "anthropic-key",
    "sk-ant-oat01-" + made_up(60): "anthropic-key",
    "sk-proj-" + made_up(80): "api-key",
    "ghp_" + made_up(36): "github-token",
    "github_pat_" + made_up(82): "github-token",
    "glpat-" + made_up(20): "gitlab-token",
    "AIza" + made_up(35): "google-key",
    "hf_" + made_up(34): "hugging-face-token",
    "xoxb-123456789-987654321-" + made_up(24): "slack-token",
    "AKIA" + made_up(16, string.ascii_uppercase): "aws-access-key",
    f"SG.{made_up(22)}.{made_up(43)}": "sendgrid-api-key",
    f"eyJ{made_up(30)}.eyJ{made_up(50)}.{made_up(43)}": "json-web-token",
}
PEM_LINES = [made_up(64 + extra)[:64] for extra in range(5)] + ["Zm9vYg=="]
PEM = ["-----BEGIN RSA " + "PRIVATE KEY-----", *PEM_LINES, "-----END RSA PRIVATE KEY-----"]


@pytest.mark.parametrize("token", TOKENS, ids=TOKENS.values())
@pytest.mark.parametrize("around", ["{}", "use {} now", '["{}"]', "a\\n{}\\n", "\x1b[31m{}\x1b[0m"])
def test_a_token_is_masked_whole(token, around):
    masked = Redactor().text(around.format(token))
    assert masked == around.format(f"[masked:{TOKENS[token]}]")


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("postgres://app:p@ss!w0rd@db:5432/x", "postgres://app:[masked:url-password]@db:5432/x"),
        ("redis://:hunter@cache", "redis://:[masked:url-password]@cache"),
        ("+DB_PASSWORD=correcthorse\n", "+DB_PASSWORD=[masked:secret]\n"),
        ("connect(password='hunter two2')", "connect(password='[masked:secret]')"),
        ('{"client_secret": "9f8e7d6c5b4a"}', '{"client_secret": "[masked:secret]"}'),
        ('{\\"apiKey\\": \\"9f8e7d6c5b4a\\"}', '{\\"apiKey\\": \\"[masked:secret]\\"}'),
        ("  password: tr0ub4dor&3", "  password: [masked:secret]"),
        ("Server=db;Pwd=s3cr3tvalue;", "Server=db;Pwd=[masked:secret];"),
        ("lab?token=" + made_up(48, "0123456789abcdef"), "lab?token=[masked:secret]"),
        ("Authorization: Bearer " + made_up(30), "Authorization: Bearer [masked:authorization]"),
        ("aws_secret_access_key = " + made_up(40), "aws_secret_access_key = [masked:secret]"),
    ],
)
def test_a_secret_is_known_by_its_place(text, masked):
    assert Redactor().text(text) == masked


@pytest.mark.parametrize(
    ("around", "secret"),
    [
        ("mysql -u root -p{} shop", "S3cr3tPw"),
        ("curl -s -u admin:{} https://example.com", "S3cr3tPw"),
        ('export VENDOR_KEY="{}"', made_up(20)),
        ('SECRET_KEY = "{}"', "$x!9#k2l(8@a)b*cdefg"),
        ('password: "{}"', "%aB3defgh"),
        ("+DB_PASSWORD={}\r\n", "abc,def;1234"),
        ("PASSWORD={}", "Tr0ub4dor(3)"),
        ("AWS_SECRET_ACCESS_KEY={}", "/" + made_up(39)),
        ("AccountKey={};", "/" + made_up(85) + "=="),
        ('{{"auth": "{}"}}', made_up(30) + "=="),
        ("machine example.com login me password {}", "opensesame"),
        ("<password>{}</password>", "opensesame"),
        ("CREATE USER a WITH PASSWORD '{}'", "opensesame"),
        ("postgres://app:{}@db/shop", "pa/ss1word"),
        ("https://{}@example.com/shop.git", made_up(40)),
        ('api_key: str = "{}"', made_up(20)),
        ("Cookie: sessionid={}", made_up(32)),
        ('password = "{}"', "correct horse battery"),
        ("Authorization: token {}", made_up(40)),
    ],
)
def test_secrets_in_commands_and_config_files_go_whole(around, secret):
    assert re.sub(r"\[masked:.*?\]", "*", Redactor().text(around.format(secret))) == around.format(
        "*"
    )


@pytest.mark.parametrize(
    "text",
    [
        'password = os.environ["DB_PASSWORD"]',
        "def login(password: SecretStr, token: str = default_token): ...",
        "token = self.tokens.popleft(); token = utf8(cookie)",
        'labels = {"password": "Enter a password"}; SORT_KEY = "created_at_2024_utc"',
        "PASSWORD=$DB_PASSWORD\nSECRET=/run/secrets/app\nPASSWORD=getpass()",
        'pad_token = "<|endoftext|>"; max_tokens=100000',
        "API_KEY=${API_KEY} PASSWORD=your-password PWD=/srv/app",
        "postgres://app:${PASSWORD}@db and http://localhost:8888/@scope",
        "https://example.com/home/about/team",
        "task-runner-with-a-very-long-name-2 and sk-learn-compatible-estimators",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "sha512-" + made_up(86) + "==",
        'if line == "-----BEGIN ' + 'PRIVATE KEY-----":',
        "Basic understanding of the bearer instruments",
        "id,amount\nAP100234567,12.50\n",
    ],
)
def test_code_and_data_are_left_alone(text):
    assert Redactor().text(text) == text


def test_the_known_forms_of_secrets_are_masked():
    cases = load("tuned_secrets")
    assert len(cases) > 200
    missed = [case.form.split()[0] for case in cases if case.leaks(Redactor().text(case.text))]
    # Their values, or the names beside them, look just like data.
    like_data = "kaggle wifi key: openweather: [passwords] USERS PIN url Recovery CREATE"
    assert missed == like_data.split()


def test_plain_text_sets_off_no_rule():
    """A pattern that RE2 cannot read would run on every text, and double the time."""
    assert not _Scanner(shapes())._triggers.Match(b"Plain words.")


def test_an_id_that_the_title_cuts_stays_whole_in_the_prompt():
    prompt = "Read the rows of the sheet with id " + "1Bx7MVs0XR5nFM4dKv9BZj8gmU2qptlb" * 2
    turns = [Turn(id="1", prompt=prompt)]
    conversation = Conversation(title=title_from_prompt(prompt), turns=turns)
    assert conversation.title.endswith("…")
    assert Redactor().value(conversation) == conversation


def test_known_forms_of_ordinary_data_stay_as_they_are():
    cases = [case for seed in range(3) for case in load("tuned_ordinary", seed)]
    masked = {case.form for case in cases if Redactor().text(case.text) != case.text}
    # These could as well be secrets.
    assert masked == {'key = "{h32}"  # md5 of the query', 'pw = "piecewise"'}


def test_variables_spare_the_data_that_shares_their_values(monkeypatch):
    variables = {
        "TOKEN_LIMIT": "100000",
        "SORT_KEY": "customer_id",
        "JOIN_ON_KEY": "order_2_id",
        "POSTGRES_PASSWORD": "postgres",
        "DOOR_PASSWORD": "314159",
        "MAIL_PASSWORD": "walrus",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    data = "1100000.50 100000 customer_id order_2_id postgres 0.314159 314159.5 23141590 walruses"
    assert Redactor().text(data) == data
    assert has_mask(Redactor().text("it is 314159."))
    assert has_mask(Redactor().text("'walrus'"))


def test_only_a_persons_home_is_masked(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/ada")
    own = ["/srv/ada/a", "/home/ada/a", "/Users/ada/a", "C:\\Users\\ada/a"]
    assert Redactor().value(own) == ["[masked:home]/a"] * 4
    theirs = Conversation(folder="/Users/bo/shop", title="/Users/bo/a /home/pricing/eu")
    assert Redactor().value(theirs).title == "[masked:home]/a /home/pricing/eu"
    monkeypatch.setenv("HOME", "/home/jovyan")
    assert not has_mask(Redactor().text("COPY . /home/jovyan/work"))


def test_half_a_key_at_the_end_of_a_title_is_masked():
    assert Redactor().text(f"Use ghp_{made_up(30)}…") == "Use [masked:api-key]…"


def test_random_bytes_are_left_alone():
    noise = random.Random(1).randbytes(1_000_000)
    assert Redactor().value(noise + b"\0pw=a1b2c3d\x93") == noise + b"\0pw=a1b2c3d\x93"
    assert Redactor().value(base64.encodebytes(noise)) == base64.encodebytes(noise)
    assert has_mask(Redactor().value(b"\0password=hunter22\x93"))


@pytest.mark.parametrize("joint", ["\n", "\r\n", "\n+", "\\n", "\n    12\t"])
def test_a_private_key_goes_whole_in_files_diffs_and_json(joint):
    assert Redactor().text(f"a {joint.join(PEM)} b") == "a [masked:private-key] b"


def test_a_private_key_that_was_cut_short_goes_too():
    assert Redactor().text("\n".join(PEM[:3]) + "\n…") == "[masked:private-key]\n…"


def test_what_this_machine_holds_is_masked(home, monkeypatch):
    monkeypatch.setenv("WAREHOUSE_TOKEN", "plain wörds")
    monkeypatch.setenv("MAX_THINKING_TOKENS", "100000")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", os.devnull)
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"env": {"PGPASSWORD": "opensesame"}}')
    (home / ".claude.json").write_text('{"oauthAccount": {"emailAddress": "ada@example.com"}}')
    redactor = Redactor()
    text = f"plain wörds opensesame 100000 {os.devnull} ada@example.com {home}/a {home}2"
    assert redactor.text(text) == (
        "[masked:environment-variable] [masked:environment-variable] "
        f"100000 {os.devnull} [masked:email] [masked:home]/a {home}2"
    )
    assert str(redactor.report) == "Masked: email (1), environment-variable (2), home (1)."


@pytest.mark.parametrize(
    "around", ["-{}/a", "x\n-{}", "file://{}/a", "gcc -I{}/a", "PATH=/bin:{}/bin", "in {}."]
)
def test_home_is_masked_wherever_a_path_can_start(around, home):
    assert Redactor().text(around.format(home)) == around.format("[masked:home]")


def test_home_is_masked_in_the_name_of_a_project_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/srv/ada.l")
    assert Redactor().text("projects/-srv-ada-l-shop/1") == "projects/[masked:home]-shop/1"


def test_a_password_is_masked_where_it_is_only_repeated():
    masked = Redactor().value(["The password is tr0ub4dor.", "mysql://app:tr0ub4dor@db"])
    assert masked[0] == "The password is [masked:url-password]."


def test_every_field_is_covered_and_the_original_is_untouched():
    change = Change(path=KEY, action="added", diff=f"+{KEY}", old_path=KEY, note=KEY)
    request = Request(id="r", kind="edit", tool="Edit", input={"a": KEY}, reason=KEY, diff=KEY)
    step = Step(
        id="s",
        kind="tool",
        parent="p",
        text=KEY,
        input={KEY: [{"deep": KEY}], "password": "opensesame"},
        output=KEY,
        change=change,
        request=request,
        images=[Image("image/png", "AAAA")],
    )
    turn = Turn(
        id="t",
        prompt=KEY,
        error=KEY,
        steps=[step],
        changes=[change],
        todos=[Todo(text=KEY)],
        value={"rows": [KEY, 1, None]},
        attachments=[Attachment(name=KEY, kind="str", text=KEY)],
    )
    conversation = Conversation(title=KEY, folder=KEY, turns=[turn])
    before = msgspec.json.encode(conversation).decode()
    after = msgspec.json.encode(Redactor().value(conversation)).decode()
    expected = before.replace(KEY, "[masked:anthropic-key]")
    assert after == expected.replace("opensesame", "[masked:secret]")
    assert msgspec.json.encode(conversation).decode() == before


def test_two_secret_keys_keep_both_their_values():
    assert sorted(Redactor().value({KEY: 1, KEY + "b": 2}).values()) == [1, 2]


def test_patterns_come_from_the_call_and_the_setting_and_spare_the_structure():
    save_settings(redact=[r"customer (?P<secret>\d+)"])
    step = Step(id="done", kind="text", text="done for customer 42")
    assert Redactor("done").value(step) == Step(
        id="done", kind="text", text="[masked:your-pattern] for customer [masked:your-pattern]"
    )


def test_a_bad_pattern_is_named():
    with pytest.raises(OpencliError, match=r"'ACME\(', is not a regular expression"):
        Redactor(["ACME("])


def test_loading_the_scanner_leaves_warnings_visible():
    code = (
        f"import warnings, {Redactor.__module__} as m; m.Redactor().text(''); warnings.warn('Hi')"
    )
    assert "Hi" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()


def test_bytes_keep_what_is_not_text():
    masked = Redactor().value(b"\xff\x00 " + KEY.encode())
    assert masked == b"\xff\x00 [masked:anthropic-key]"
    assert has_mask(masked)
    assert not has_mask(b"\xff[masked]")


@pytest.mark.parametrize(
    "unit",
    [
        "eyJ",
        "-",
        "://a:",
        "token=",
        "password='",
        "sk-",
        "/home/",
        "BEGIN PRIVATE KEY",
        "webhook/",
        "token  password\n",
        "curl ",
        "Client(",
    ],
)
def test_long_repetitive_text_does_not_hang(unit):
    trailer = f" password='opensesame' x://a:b@c eyJa.b /home/a/ {KEY}"
    assert KEY not in Redactor().text(unit * 20_000 + trailer)


pieces = st.sampled_from([*TOKENS, "password='", "://a:", "@b", "/home/a/", "\ud800"]) | st.text()


@given(st.lists(pieces, max_size=8))
def test_no_token_survives_and_masking_again_changes_nothing(parts):
    masked = Redactor().text(" ".join(parts))
    assert not any(token[-16:] in masked for token in TOKENS)
    assert Redactor().text(masked) == masked
    assert has_mask(json.dumps(masked)) == (masked != " ".join(parts))
