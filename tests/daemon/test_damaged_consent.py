"""However a file that holds the person's consent is damaged, no other provider gets a request."""

import json
import os
import random
import shutil

import pytest

from shadowd.definitions.consent import Consent
from shadowd.definitions.home import Home
from shadowd.definitions.library import Library
from tests.support.daemon import HomeFolder, Host
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs links")

# What alone keeps the session from the agent's own provider, and the files that say so.
CASES = [
    ("home model", "home/config.json"),
    ("home model", "home"),
    ("definition", "home/review.md"),
    ("holdout", "home/holdout-keys.json"),
    ("disabled here", "home/projects.json"),
    ("project model", "home/projects.json"),
    ("project model", "project/.shadowd/config.json"),
    ("project model", "project/.shadowd"),
    ("overlay", "project/.shadowd/review.md"),
]


def damaged(data, dice):
    """Contents for a file, or else what to put in its place."""
    yield from ("folder", "dangling link", "link to itself", b"", b"[]", dice.randbytes(40))
    if not data:
        return
    end = data.rfind(b"}") if data.startswith(b"{") else data.rfind(b"---")
    yield from (data[: dice.randrange(1, end)] for _ in range(3))
    if data.startswith(b"{"):
        yield data[:end] + b",}"
        parsed = json.loads(data)
        for key in parsed:
            yield json.dumps(parsed | {key: dice.choice([7, True, [[]]])}).encode()
    else:
        yield data.replace(b'"local/m"', b"[local, m]")


def put(path, damage):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if damage == "folder":
        path.mkdir()
    elif isinstance(damage, str):
        path.symlink_to("nowhere" if damage == "dangling link" else path.name)
    elif damage is not None:
        path.write_bytes(damage)


def arrange(case, home, project, local):
    layer = HomeFolder(project / ".shadowd")
    library = Library(Home.locate(home.path))
    model = {"run_with_model": "local/m"}
    own = {"definition": model, "holdout": model | {"holdout": True}}.get(case, {})
    home.configure(providers={"local": local.provider("openai-chat")})
    home.shadow("review", triggers=["completion"], **own)
    (home.path / "holdout-keys.json").write_text('{"review": ["parser"]}')
    if case.endswith("model"):
        (home if case == "home model" else layer).configure(default_shadow_model="local/m")
    if case == "overlay":
        layer.shadow("review", **model)
    consent = Consent().trusting(library.layer_snapshot(str(layer.path)))
    (consent.disabling(str(project)) if case == "disabled here" else consent).save(library.home)


def converse(host, session):
    host.call("session_start", session_id=session, model="anthropic/claude-x")
    host.prompt("Fix the parser.", session_id=session)
    host.answer(session_id=session)
    host.call("drain", session_id=session, timeout_seconds=120)


@pytest.mark.parametrize(("case", "file"), CASES)
def test_no_damage_sends_a_request_elsewhere(home, project, tmp_path, case, file):
    dice, path = random.Random(f"{case} {file}"), tmp_path / file
    with ModelServer("Fine.") as local, ModelServer("Fine.") as hosted:
        arrange(case, home, project, local)
        intact = b"" if path.is_dir() else path.read_bytes()
        damages = [each for each in damaged(intact, dice) if intact or each != "folder"]
        env = {"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": hosted.url}
        saved = path.rename(tmp_path / "saved") if path.is_dir() else None

        def mend():
            put(path, None if saved else intact)
            if saved:
                shutil.copytree(saved, path)

        put(path, damages[0] if file != "home" else "dangling link")
        with Host(home.path, cwd=project, env=env) as host:
            # First on a daemon that has never seen the file whole, then on one that has.
            for life in ("cold", "warm"):
                host.call("status")
                for number, damage in enumerate(damages):
                    put(path, damage)
                    converse(host, f"{life}-{number}")
                    assert hosted.requests == [], damage
                    assert host.call("status", session_id=f"{life}-{number}")["problems"], damage
                if case == "holdout":
                    assert all("parser" not in request.text for request in local.requests)
                mend()
                before = len(local.requests)
                converse(host, f"{life}-mended")
                assert (len(local.requests) > before) == (case != "disabled here")
        assert hosted.requests == []


def test_with_no_limit_the_agents_provider_is_used(home, project, spawn):
    with ModelServer("Fine.") as hosted:
        arrange("none", home, project, hosted)
        converse(spawn(env={"ANTHROPIC_API_KEY": "made-up", "ANTHROPIC_BASE_URL": hosted.url}), "s")
        assert hosted.requests
