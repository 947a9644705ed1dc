import pytest

from shadowd.masking.leaks import leaked_credential

SETTINGS = ["['smtp_password' => '{}'];", 'EMAIL_HOST_PASSWORD = "{}"', '"password": "{}",']


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("value", ["hlmegwbcehzqgmua", "rkvotzpdwnha", "wqzt hbne kxro yvdm"])
def test_random_lowercase_letters_are_a_leaked_password(setting, value):
    line = setting.format(value)
    assert leaked_credential("config/mail.php", "", line) == "a password"
    assert not leaked_credential("config/mail.php", line, line)
    assert not leaked_credential("tests/test_mail.py", "", line)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(
    "value",
    [
        *("yourpasswordhere", "correcthorsebatterystaple", "postgresqldatabase", "mysqlrootpass"),
        *("xxxxxxxxxxxxxxxx", "abcdefghijklmnop", "qwertyuiopasdfgh", "abcd efgh ijkl mnop"),
        *("developmentonly", "rabbitmqguest", "keycloakuser", "must have four char"),
    ],
)
def test_words_and_placeholders_are_no_leak(setting, value):
    assert not leaked_credential("config/mail.php", "", setting.format(value))
