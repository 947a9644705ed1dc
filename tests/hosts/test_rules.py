"""A correction made in one host holds in another."""

import json
import re

import pytest

from tests.hosts.support.real_hosts import ClaudeCode, Pi
from tests.hosts.support.scenarios import in_turn
from tests.support.model_server import call
from tests.support.repository import Repository

pytestmark = pytest.mark.hosts

RULE = "Use pnpm, not npm."
PATTERN = {"kind": "command", "pattern": "^npm ", "match": ["npm ci"], "no_match": ["pnpm i"]}


def test_a_rule_accepted_in_claude_code_holds_for_pi_in_another_work_tree(make_host):
    claude = make_host(ClaudeCode)
    sandbox = claude.sandbox
    repository = Repository(sandbox.project)
    repository.commit({"README.md": "Do not run npm install here.\n"})
    for program in ("npm", "pnpm"):
        sandbox.write(script := sandbox.folder / "bin" / program, f"#!/bin/sh\necho {program} ran")
        script.chmod(0o755)
    sandbox.env["PATH"] = f"{sandbox.folder / 'bin'}:{sandbox.env['PATH']}"
    sandbox.shadowd("add", "change-review")
    claude.set_config(default_shadow_model=None, providers=None)
    claude.stop_asking()
    offer = {"text": RULE, "quote": "we use pnpm, not npm"}
    claude.shadows["change-review"] = lambda _: call("report_to_main", rules=[offer])
    claude.side = lambda request: json.dumps(PATTERN) if RULE in request.text else "Notes"
    claude.agent = in_turn(claude.shell("echo pnpm install > setup.sh"), "Switched.")
    terminal = claude.open_terminal()
    terminal.submit("No, we use pnpm, not npm")
    terminal.submit(re.search(r"/shadow remember \d+", terminal.wait_for("shadowd rules add"))[0])
    terminal.wait_for("To accept the pattern")
    terminal.submit("/shadow enforce use-pnpm-not-npm")
    print(terminal.wait_for("From now on"))

    pi = make_host(Pi)
    sandbox.shadowd("disable", "change-review")

    def results(folder, *commands):
        sandbox.project = folder
        pi.agent = in_turn(*map(pi.shell, commands), "Done.")
        sandbox.finish(pi.start())
        return pi.requests()[-1].tool_results

    repository.git("worktree", "add", "-q", tree := sandbox.folder / "tree")
    refused, *ran = results(tree, "npm install", "pnpm install", "grep 'npm install' README.md")
    assert RULE in refused
    assert [each.strip() for each in ran] == ["pnpm ran", "Do not run npm install here."]
    other = Repository.create(sandbox.folder / "other", {"a": "a"})
    assert results(other.path, "npm install")[0].strip() == "npm ran"
