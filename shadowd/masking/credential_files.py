"""Recognises files that hold credentials by their names."""

import fnmatch
import re
from pathlib import PurePath

from shadowd.domain.paths import is_code

_FOLDERS = frozenset({".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store"})
_FILES = """
    .env .env.* .env-* .env_* *.env .envrc .dev.vars .netrc _netrc .npmrc .pypirc .pgpass .my.cnf
    .htpasswd .git-credentials .dockercfg .s3cfg .boto .vault-token .*_history kubeconfig
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.kdbx
    *.tfvars *.tfstate *.tfstate.backup auth.json holdout-keys.json .secrets
    credentials .credentials *credentials.json credentials.toml credentials.y*ml credentials.xml
    secrets.json secrets.toml secrets.y*ml client_secret*.json service[-_]account*.json
    rclone.conf .claude.json .databrickscfg .terraformrc credentials.tfrc.json .authinfo .msmtprc
"""
_FILE = re.compile("|".join(map(fnmatch.translate, _FILES.split())))
_TOOL_FILES = """
    .docker/config.json gh/hosts.yml glab-cli/config.yml huggingface/token huggingface/stored_tokens
    .m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties doctl/config.yaml
    gcloud/credentials.db gcloud/access_tokens.db github-copilot/apps.json github-copilot/hosts.json
    .kaggle/kaggle.json .gemini/oauth_creds.json .qwen/oauth_creds.json age/keys.txt
"""
_TOOL_SETTINGS = frozenset(tuple(name.split("/")) for name in _TOOL_FILES.split())
_HOME_STORES = ("library", "appdata", "snap")
_HARMLESS_ENDINGS = (".example", ".sample", ".template", ".dist", ".pub", ".d.ts")
# In these folders a file is named after its topic, so `auth.json` holds the texts of a login page.
_TOPIC_FOLDERS = frozenset(
    ("locale", "locales", "_locales", "i18n", "l10n", "lang", "translations", "schema", "schemas")
)
_TOPIC_FILE = re.compile(r"(?:auth|credentials|secrets)\.(?:json|ya?ml|toml|xml)")


def is_credential(path: PurePath, *, folder: bool = False) -> bool:
    """Whether the path is a credential file, or lies in a folder of credentials such as `.ssh`.

    Case is ignored, and so are trailing dots and spaces, which Windows drops from a name.
    """
    parts = tuple(part.lower().rstrip(". ") for part in path.parts)
    if not _FOLDERS.isdisjoint(parts):
        return True
    if folder or not parts:
        return False
    name = parts[-1].partition(":")[0]
    if _TOPIC_FILE.fullmatch(name) and not _TOPIC_FOLDERS.isdisjoint(parts[-4:]):
        return False
    if name.startswith("id_") and is_code(name):
        return False
    return parts[-2:] in _TOOL_SETTINGS or bool(
        _FILE.match(name) and not name.endswith(_HARMLESS_ENDINGS)
    )


def is_in_home_store(path: PurePath, home: PurePath, *, folder: bool) -> bool:
    """Whether the path is where programs keep data in the user's home directory, such as
    `~/.config`."""
    # Programs store logins there under too many names to list, so every file counts as secret.
    depth = len(home.parts)
    if len(path.parts) < depth + (1 if folder else 2) or path.parts[:depth] != home.parts:
        return False
    first = path.parts[depth].lower()
    return first.startswith(".") or first in _HOME_STORES
