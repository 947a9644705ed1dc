"""Fifty sessions in one real daemon, in git projects, with random faults, audited from outside."""

import contextlib
import os
import random
import re
import sqlite3
import sys
import time
from collections import Counter

import psutil

from scripts.benchmarks.pipe import FILE_BODY, project_of, scratch_home
from scripts.stress.soak_findings import Finder, Guarded
from shadowd.project.snapshot_store import prune
from shadowd.store.database import FILE_NAME
from tests.support import model_server as model
from tests.support.daemon import Host, RpcFailure
from tests.support.repository import Repository

SESSIONS = [f"s{number}" for number in range(50)]
PROJECTS = 5
COMMANDS = {
    "lint": {"command": "! grep -n broken {files}", "when_changed": ["*.py"]},
    "writes": {"command": "date > made.txt", "delivery": "carry"},
    "hangs": {"command": "sleep 600 & sleep 600", "when_changed": ["b.py"], "timeout_seconds": 2},
    "leaves-a-child": {"command": "sleep 600 & exit 1", "when_changed": ["c.py"]},
}
# With `delivery: carry`, a finished report may go with the next prompt.
CARRYING = ("writes", "change-review", "finder")
# The daemon as it is, but `status` also counts its tasks, which cannot be seen from outside.
COUNTING_TASKS = """
import trio
from shadowd.cli.main import main
from shadowd.daemon import methods

def tasks(task):
    return 1 + sum(tasks(child) for n in task.child_nurseries for child in n.child_tasks)

status = methods.HANDLERS["status"]
root = trio.lowlevel.current_root_task
methods.HANDLERS["status"] = lambda *given: status(*given) | {"tasks": tasks(root())}
main()
"""


def provider(dice, finder):
    def script(request):
        if finder.is_asked(request):
            return finder.answer(request)
        finding = " ".join(str(dice.getrandbits(30)) for _ in range(5))
        quote = [{"path": "a.py", "quote": "respond(request, status=200)"}]
        faults = [
            model.HttpError(dice.choice([401, 500, 529])),
            model.HttpError(429, headers={"Retry-After": "3600"}),
            model.overflow(request),
            model.html_page(),
            model.Reset(),
            model.stall(),
            model.Answer("half", fault=dice.choice(["early_end", "reset", "error"])),
            model.Answer("again ", forever=True),
            model.Answer(calls=[model.Call("read", '{"path": ')]),
        ]
        sound = [
            "NO_FINDINGS",
            model.report(finding),
            model.report(finding, evidence=quote),
            model.call("grep", pattern="status"),
            model.call("bash", command="sleep 600 & sleep 600"),
        ]
        return dice.choice(faults if dice.random() < 0.2 else sound)

    return script


def set_up(home, server):
    """Gives each session its project, which it shares with others."""
    providers = {f"mock-{api}": server.provider(api) for api in model.APIS}
    home.configure(
        providers=providers,
        default_shadow_model=f"mock-{model.APIS[0]}/m",
        default_shadow_timeout_seconds=4,
        heartbeat_probability=1,
        push_wait_seconds=30,
    )
    # The starter outlives its session, so with its own limit a stalled review would seem a leak.
    starter = home.path / "change-review.md"
    starter.write_text(re.sub(r"timeout_seconds: \d+", "timeout_seconds: 4", starter.read_text()))
    Finder.install(home)
    for name, fields in COMMANDS.items():
        home.shadow(name, **fields)
    triggers = (["completion"], ["failure", "interval"], ["heartbeat"])
    for api, its_triggers, delivery in zip(
        model.APIS, triggers, ("wake", "steer", "notify"), strict=True
    ):
        fields = {"run_with_model": f"mock-{api}/m", "delivery": delivery, "tools": ["bash"]}
        home.shadow(api, triggers=its_triggers, **fields)
    repos = [
        Repository.create(project_of(home) / str(number), {"a.py": FILE_BODY})
        for number in range(PROJECTS)
    ]
    for number, repo in enumerate(repos):
        remote = home.path.with_name(f"remote-{number}.git")
        repo.git("init", "--bare", remote)
        repo.git("remote", "add", "origin", remote)
        repo.git("push", "-u", "origin", "HEAD")
    return {session_id: repos[at % PROJECTS] for at, session_id in enumerate(SESSIONS)}


def act(host, home, repos, dice, acknowledged, guarded):
    session = {"session_id": dice.choice(SESSIONS)}
    repo = repos[session["session_id"]]
    name = dice.choice(["a.py", "b.py", "c.py", "a b.txt"])
    text = dice.choice([FILE_BODY, "fixed\n", f"broken = {dice.getrandbits(30)}\n"])

    def edit():
        repo.write({name: text})
        host.tool_turn("write", {"path": name, "content": text}, "Written.", **session)

    def run_git():
        harmful = ["reset -q --hard", "clean -qfd", "stash -q"]
        command = dice.choice(["add -A", "commit -qam Work", "push -q", "gc -q", *harmful])
        repo.git(*command.split(), check=False)
        host.tool_turn("bash", {"command": f"git {command}"}, "", 0, **session)

    def end():
        host.call("session_end", **session)
        host.call("session_start", cwd=str(repo.path), **session)

    def acknowledge():
        for batch in host.reports()[len(acknowledged) :]:
            acknowledged.append(outcome := dice.choice(["injected", "injected", "dropped", None]))
            if outcome:
                host.notify(
                    "report_ack", session_id=batch["session_id"], id=batch["id"], outcome=outcome
                )

    def pause():
        host.call("pause", **session)
        host.call("resume", **session)

    reason = dice.choice(["compaction", "branch", "resume"])
    actions = {
        lambda: host.tool_turn(**session): 20,
        lambda: host.tool_turn("bash", {"command": "pytest"}, "1 failed", 1, **session): 8,
        lambda: host.answer(dice.choice(["Done.", "All tests pass."]), **session): 14,
        lambda: host.prompt(**session): 10,
        lambda: host.call("abort", **session): 1,
        lambda: host.call("history", reason=reason, messages=[], **session): 2,
        lambda: host.call("run", shadow_id=dice.choice(model.APIS), **session): 2,
        lambda: host.notify("drain", timeout_seconds=1, **session): 2,
        end: 1,
        edit: 14,
        run_git: 4,
        lambda: guarded.ship_a_fault(session, repo, dice): 2,
        lambda: guarded.ship(session): 1,
        lambda: guarded.read(session): 4,
        lambda: guarded.delete_work(session, repo): 1,
        lambda: host.call("findings_list", **session): 1,
        lambda: host.write(b'{"jsonrpc": "2.0", "meth\xff\n'): 1,
        lambda: repo.write({name: text}): 2,
        lambda: home.shadow("edited", **dice.choice([{"check": "stuck-loop"}, {"check": 7}])): 1,
        acknowledge: 2,
        pause: 1,
    }
    with contextlib.suppress(RpcFailure):
        dice.choices(list(actions), list(actions.values()))[0]()


def audit(received, home):
    """What went wrong, by kind. The stream's own order tells which epoch a batch met."""
    wrong, epochs, of_run = Counter(), {}, {}
    started, finished, batches, states = Counter(), Counter(), Counter(), {}
    # A batch that goes with a prompt is written just before the reply that opens its epoch.
    reporters, carried, early = Counter(), 0, Counter()
    for message in received:
        event = message.get("params", {})
        if "epoch" in (result := message.get("result", {})):
            epochs[result["session_id"]] = result["epoch"]
            early.pop((result["session_id"], result["epoch"]), None)
            wrong["stale batch"] += early.total()
            early.clear()
        elif result.get("method") == "session_end":
            epochs.pop(result["session_id"], None)
        if message.get("method") == "shadow-report":
            batches[event["id"]] += 1
            ahead = event["epoch"] - epochs.get(event["session_id"], 0)
            early[event["session_id"], event["epoch"]] += ahead == 1
            wrong["stale batch"] += ahead not in (0, 1)
            late = [r for r in event["reports"] if of_run[r["run_id"]] != event["epoch"]]
            carried += len(late)
            wrong["stale report"] += sum(r["shadow_id"] not in CARRYING for r in late)
        elif event.get("kind") == "run_started":
            started[event["run_id"]] += 1
            of_run[event["run_id"]] = event["epoch"]
            if "manual" not in event["triggers"]:
                epochs[event["session_id"]] = event["epoch"]
        elif event.get("kind") == "run_finished":
            finished[event["run_id"]] += 1
            wrong["crashed run"] += event["reason"] == "INTERNAL_ERROR"
            if event["outcome"] == "report":
                # A command with only old failures ends like this too, and makes no report.
                if event["shadow_id"] not in COMMANDS:
                    states[event["run_id"]] = None
                reporters[event["shadow_id"]] += 1
    with contextlib.closing(sqlite3.connect(home.path / FILE_NAME)) as db:
        states |= dict(db.execute("SELECT run_id, state FROM reports"))
    wrong["stale batch"] += early.total()
    wrong["run without exactly one end"] = sum(finished[run_id] != 1 for run_id in started)
    wrong["batch sent twice"] = sum(count != 1 for count in batches.values())
    wrong["lost report"] = sum(state not in ("confirmed", "inbox") for state in states.values())
    print(f"{len(started):,} runs, {len(states):,} reports, {len(batches):,} batches")
    print(f"{carried:,} reports went with a later prompt")
    print("Reports by Shadow:", dict(reporters))
    wrong["no command ever failed"] = not reporters.keys() & COMMANDS.keys()
    wrong["no snapshot was taken"] = not any(home.path.glob("snapshots/*/objects/??"))
    return wrong


class LabellingHost(Host):
    """Notes on each reply what it was about."""

    def call(self, method, **params):
        result = super().call(method, **params)
        result |= {"method": method, "session_id": params.get("session_id")}
        return result


def holdings(host, home):
    """What the daemon holds while idle. Sockets kept alive for the next request are no leak."""
    host.call("inbox_list")
    time.sleep(2)
    process = psutil.Process(host.process.pid)
    alive = sum(each.status == psutil.CONN_ESTABLISHED for each in process.net_connections())
    # SQLite keeps a few closed connections' descriptors for reuse, since closing one drops locks.
    alive += min(8, sum(file.path.endswith(FILE_NAME) for file in process.open_files()))
    # A git or a command works in a project or in the home, even if it has lost its parent.
    within = os.path.realpath(home.path.parent)
    strays = {p for p in psutil.process_iter(["cwd"]) if (p.info["cwd"] or "").startswith(within)}
    strays = (strays | set(process.children(recursive=True))) - {process}
    return Counter(
        task=host.call("status")["tasks"], descriptor=process.num_fds() - alive, process=len(strays)
    )


def leftovers(home):
    """A session's list of edits outlives it by a day, for the others. Its scratch does not."""
    stores = home.path / "snapshots"
    scratch = len(list(stores.glob("*/scratch/*")))
    long_ago = time.time() - 2 * 86_400
    for file in (*stores.glob("pruned"), *stores.glob("*/edits/*")):
        os.utime(file, (long_ago, long_ago))
    if stores.exists():
        prune(home.path)
    return Counter({"scratch file": scratch, "list of edits": len(list(stores.glob("*/edits/*")))})


def main(seconds="600", seed="1"):
    dice = random.Random(int(seed))
    finder = Finder(random.Random(int(seed)))
    script = provider(random.Random(int(seed)), finder)
    with model.ModelServer(script) as server, scratch_home() as home:
        repos = set_up(home, server)
        program = [sys.executable, "-c", COUNTING_TASKS, "serve"]
        with LabellingHost(home.path, cwd=project_of(home), program=program) as host:
            host.call("initialize", confirms_reports=True)
            before, acknowledged = holdings(host, home), []
            guarded = Guarded(host)
            for session_id, repo in repos.items():
                host.call("session_start", session_id=session_id, cwd=str(repo.path))
                if session_id == SESSIONS[0]:
                    # One push meets no faults, so that even a short soak has a refusal.
                    host.prompt(session_id=session_id)
                    host.call("drain", session_id=session_id)
                    guarded.ship_a_fault({"session_id": session_id}, repo, dice)
                    guarded.await_answers()
            end = time.monotonic() + float(seconds)
            while time.monotonic() < end:
                act(host, home, repos, dice, acknowledged, guarded)
                time.sleep(0.03)
            guarded.await_answers()
            for session_id in SESSIONS:
                host.call("session_end", session_id=session_id)
            # On a busy machine, winding down takes a while. A leak stays.
            for _ in range(15):
                if not (after := holdings(host, home)) - before:
                    break
            dropped = host.call("status")["dropped_events"]
            # `status` opened a session in the folder above the projects, which follows them all.
            host.call("session_end")
            after += leftovers(home)
            code, stderr = host.finish(), host.stderr
        wrong = audit(host.received, home)
        wrong |= finder.audit(host.received, home) | guarded.audit(home)
        print(f"{len(server.requests):,} model requests")
    wrong |= {f"leaked {kind}": count for kind, count in (after - before).items()}
    wrong |= {
        "dropped event": dropped,
        "exit code": code,
        "line on stderr": len(stderr.splitlines()),
    }
    print(dict(+wrong) or "Nothing stale, lost or leaked.", stderr[-2000:])
    return int(bool(+wrong))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
