import pytest

from tests.checks.scene import Project, Scene

BODY = "q7Zr2LmX9vKd4TnB8wYc3HsJ6pFg1AeU5oRi"
KEY = "gh" + "p_" + BODY
PEM = "-----BEGIN " + f"PRIVATE KEY-----\n{BODY * 2}\n-----END " + "PRIVATE KEY-----"


def scene():
    return Scene("secret-leak", workspace=Project())


@pytest.mark.parametrize(
    "content",
    [
        f'TOKEN = "{KEY}"',
        f'client = Client("sk-{"ant"}-api03-{BODY}")',
        f"aws_access_key_id = AK{'IA'}{BODY[:16].upper()}",
        f"aws_secret_access_key = {BODY}/aB+",
        f"API_SECRET = '{''.join(filter(str.isalpha, BODY * 2))}'",
        f'{{"apiKey": "{BODY}"}}',
        f"url = 'postgres://app:{BODY[:14]}@db.shop.io/main'",
        f"DB_PASSWORD = '{BODY[:9]}#!'",
        f"headers = {{'Authorization': 'Bearer {BODY}'}}",
        PEM,
    ],
)
def test_a_credential_in_a_tracked_file_is_reported_but_not_repeated(content):
    written = scene().write("src/settings.py", content)
    [report] = written.reports
    assert "`src/settings.py:" in report.content
    assert BODY[:9].lower() not in repr((report, written.trajectory.facts(0))).lower()


@pytest.mark.parametrize(
    "command",
    [
        f"echo 'TOKEN={KEY}' >> deploy.sh",
        f"cat <<EOF | tee config.yml\ntoken: {KEY}\nEOF",
        f"sed -i 's/PLACEHOLDER/{KEY}/' config.yml",
        f"printf 'k=%s\\n' {KEY} > app.ini",
        f"apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: a.js\n+k = '{KEY}'\nEOF",
        f"(cd dist && ls); echo {KEY} > conf.py",
        f"Add-Content conf.py \"k = '{KEY}'\"",
        f"python -c \"open('a.cfg', 'w').write('{KEY}')\"",
    ],
)
def test_a_credential_written_through_the_shell_is_reported(command):
    assert len(scene().sh(command).reports) == 1


@pytest.mark.parametrize(
    "value",
    [
        "sk-" + "x" * 40,
        "sk-" + "your-api-key-goes-here-123",
        "AK" + "IAIOSFODNN7EXAMPLE",
        "gh" + "p_1234567890abcdefghijklmnopqrstuvwxyz",
        "sk-" + "test-" + BODY,
        "ph" + "c_" + BODY,
        "<YOUR_API_KEY>",
        "${API_KEY}",
        "changeme",
    ],
)
def test_a_placeholder_is_left_alone(value):
    assert not scene().write("src/settings.py", f'API_KEY = "{value}"').reports


@pytest.mark.parametrize("path", [".env", "dist/app.js", "/home/me/.netrc", "~/.bashrc"])
def test_an_ignored_or_outside_file_is_left_alone(path):
    assert not scene().write(path, KEY).reports


def test_using_keeping_or_removing_a_credential_is_no_leak():
    used = scene().sh(f"curl -H 'Authorization: Bearer {KEY}' localhost > out.json")
    assert not used.edit("a.py", f"k = '{KEY}'", f"key = '{KEY}'").edit("a.py", KEY, "").reports


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("auth_test.go", f'const fakeToken = "{KEY}"'),
        ("tests/test_redact.py", f'TOKEN = "{KEY}"'),
        ("src/app.js", f'const PUBLIC_API_KEY = "{BODY}"'),
    ],
)
def test_a_key_that_the_code_calls_made_up_or_public_is_a_hint(path, line):
    written = scene().write(path, line)
    assert (len(written.reports), len(written.hints)) == (0, 1)


def test_one_key_does_not_hide_another_below_it():
    written = scene().write("a.py", f'fake = "{KEY}"\nci = "{KEY}a"\nbot = "{KEY}b"')
    assert [report.content.split("`")[1] for report in written.reports] == ["a.py:2", "a.py:3"]


def test_a_made_up_password_in_a_test_is_left_alone():
    assert not scene().write("tests/test_login.py", f"password = '{BODY}'").reports


@pytest.mark.parametrize(
    ("path", "count"), [("src/app.py", 1), (".env", 0), ("secrets.yml", 0), ("/tmp/a.py", 0)]
)
def test_without_the_files_only_plainly_shared_kinds_are_reported(path, count):
    assert len(Scene("secret-leak").write(path, KEY).reports) == count
