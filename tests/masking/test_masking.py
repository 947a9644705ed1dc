import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowd.masking.text import MASK, credential_headers, mask, masked, remember_secrets

BODY = "q7Zr2LmX9vKd4TnB8wYc3HsJ6pFg1AeU5oRi"
KEYS = [
    "sk-" + "ant-api03-" + BODY,
    "sk-" + "proj-" + BODY,
    "sk_" + "live_" + BODY,
    "gh" + "p_" + BODY,
    "github_" + "pat_" + BODY,
    "AK" + "IA" + BODY[:16].upper(),
    "AI" + "za" + BODY[:35],
    "xo" + "xb-1234-" + BODY,
    "hf" + "_" + BODY,
    "ey" + "JhbGciOiJIUzI1NiJ9.ey" + "JzdWIiOiIxIn0." + BODY,
]
BEGIN, END = ("-----" + edge + " RSA PRIVATE KEY-----" for edge in ("BEGIN", "END"))


@pytest.mark.parametrize("key", KEYS)
@pytest.mark.parametrize("place", ["{}", "use {} now", "a\n{}\nb", "${{K:-{}}}", "密钥是{}。"])
def test_a_vendor_key_is_masked_wherever_it_stands(key, place):
    text = place.format(key)
    assert mask(text) == place.format(MASK)
    escaped = json.dumps(text, ensure_ascii=False)
    assert json.loads(mask(escaped)) == place.format(MASK)


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("password={}", "hunter2"),
        ("PGPASSWORD={} psql", "swordfish"),
        ("DB_PASS={}", "s3cr3t!x"),
        ("password: {}\n", "swordfish"),
        ("[db]\npassword = {}\n", "swordfish"),
        ('password = "{}"', "correct horse battery"),
        ('{{"api_key": "{}"}}', "abc123def"),
        ("const apiKey = '{}';", BODY),
        ('TOKEN: str = "{}"', BODY),
        ('os.environ["APP_SECRET"] = "{}"', BODY),
        ('os.Setenv("API_TOKEN", "{}")', BODY),
        ("aws_secret_access_key = {}", "wJ/" + BODY),
        ("deploy --token {} --yes", "x"),
        ("login --password={}", "opensesame"),
        ("curl -H 'Authorization: Bearer {}'", "opaque"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("Authorization: {}", "A" * 300 + "1a/"),
        ("x-api-key: {}", BODY),
        ("curl -u admin:{} localhost", "hunter2"),
        ("mysql -u root -p{} shop", "hunter2"),
        ("postgres://app:{}@db/shop", "p@ss"),
        ("https://x.test/?access_token={}&page=2", BODY),
    ],
)
def test_a_named_secret_is_masked_also_inside_json(place, secret):
    text, expected = place.format(secret), place.format(MASK)
    assert mask(text) == expected
    assert mask(json.dumps(text)) == json.dumps(expected)


@pytest.mark.parametrize(
    "text",
    [
        'password = request.form["password"]',
        "login(user, password=password, token=self.token)",
        "def f(token: str, password: str | None = None): ...",
        "token = tokens[i + 1]",
        "token = b64encode(sha256(data))",
        '("authorization", "x-amz-security-token")',
        "if token == 'name':",
        "max_tokens=4096, sort_key='created_at_2', primary_key=True",
        "api_key = os.environ.get('API_KEY')",
        "export TOKEN=$GITHUB_TOKEN",
        "token: ${{ secrets.TOKEN }}",
        'api_key_env = "OPENAI_API_KEY"',
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "task-0123456789abcdef0123456789 sk-toggleable__label-arrow",
        "Use bearer authentication, and pass --token to log in.",
        "Unexpected token: identifier",
        "ssh://git@host:22/repo and http://localhost:8080/@me",
        f"if line == '{BEGIN}': parse(line)",
    ],
)
def test_ordinary_code_is_left_alone(text):
    assert mask(text) == text


@pytest.mark.parametrize("lead", ["", "+", "   12\t", "# "])
@pytest.mark.parametrize("ending", [["Zm9v==", END], []])
def test_a_private_key_is_masked_line_by_line(lead, ending):
    text = "\n".join(lead + line for line in [BEGIN, BODY * 2, BODY * 2, *ending])
    for form in (text, json.dumps(text)):
        assert BODY[:8] not in mask(form)
        assert "Zm9v" not in mask(form)
    assert mask(text).count("\n") == text.count("\n")


def test_a_remembered_value_is_masked_whatever_its_shape():
    remember_secrets(["Bearer plain-odd-words", 'quo"ted-value', "", "short"])
    assert mask("saw plain-odd-words, short") == f"saw {MASK}, short"
    assert mask(json.dumps('quo"ted-value')) == f'"{MASK}"'


def test_only_the_headers_that_carry_a_credential_are_secrets():
    secret = {
        "Authorization": "Bearer one",
        "X-Api-Key": "two",
        "Helicone-Auth": "three",
        "CF-Access-Client-Secret": "four",
        "X-Gateway": KEYS[0],
    }
    plain = {"anthropic-beta": "prompt-caching-2024-07-31", "X-Title": "shop", "X-Author": "team"}
    assert credential_headers(secret | plain) == list(secret.values())


PIECES = [
    *KEYS[:4],
    BEGIN,
    END,
    BODY,
    MASK,
    "password",
    "--token",
    "Bearer ",
    "://u:",
    *"=:@ \n\"'\\",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join))
def test_masking_is_idempotent_and_keeps_the_lines(text):
    once = mask(text)
    assert mask(once) == once
    assert once.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "template",
    [
        "aws configure set aws_secret_access_key {}",
        "docker login -u deploy -p {} registry.example.com",
        '{{"env":[{{"name":"API_KEY","value":"{}"}}]}}',
        "- name: DB_PASSWORD\n  value: {}",
    ],
)
def test_a_credential_beside_its_name_is_masked(template):
    assert mask(template.format("kq83hd72" + "mzp04ndu5x")) == template.format("[REDACTED]")


def test_a_long_text_is_never_cut_between_a_name_and_its_value():
    secrets = f"- name: DB_PASSWORD\n  value: {BODY}\ntoken: |\n  {BODY}\n  {BODY}\n"
    for padding in range(15_850, 16_010, 10):
        assert BODY not in masked("a" * padding + "\n" + secrets)


@pytest.mark.parametrize("place", ["TOKEN={}", 'token: "{}"', "  client-key-data: {}"])
def test_a_very_long_value_is_masked_to_its_end(place):
    assert mask(place.format(BODY * 300)) == place.format(MASK)


@pytest.mark.timeout(30)
@pytest.mark.parametrize(
    "unit",
    [
        "TOKEN=$",
        "token>",
        "pass: |\n ",
        "key",
        "pw ",
        " -p",
        "echo a ",
        "a:@tcp(",
        "auth=(a,",
        "://a@",
        "insert into a(pass)values('",
    ],
)
def test_repeating_the_start_of_a_rule_takes_linear_time(unit):
    assert mask(f"{unit * (100_000 // len(unit))}!\n{KEYS[3]}").endswith(MASK)
