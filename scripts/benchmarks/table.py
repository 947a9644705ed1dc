"""Prints the table of targets, each baseline measured in the same run."""

import os
import platform
import sys

from scripts.benchmarks import (
    dashboard,
    footprint,
    gate,
    guard,
    heavy_store,
    latency,
    replay,
    review,
    search,
    snapshots,
)

# Allocators and SQLite's page cache settle at about this much above their early size.
FLAT_MEGABYTES = 5


def ms(seconds):
    return f"{seconds * 1000:.1f} ms" if seconds >= 0.001 else f"{seconds * 1e6:.0f} µs"


def ratio(what, ours, baseline, most):
    measured = f"{ours / baseline:.2f}× ({ms(ours)} against {ms(baseline)})"
    return what, measured, f"≤ {most}×", ours <= most * baseline


def under(what, seconds, most_ms):
    return what, ms(seconds), f"< {most_ms} ms", seconds * 1000 < most_ms


def startup():
    yield ratio("spawn to first report, against importing the libraries", *latency.start_up(), 1.6)


def messages():
    young, old, echo = latency.round_trip()
    yield ratio("`message` round trip, median, against a bare trio echo", young, echo, 4)
    yield ratio("the same after 20,000 messages, against after 200", old, young, 1.3)


def contention():
    yield under("`message` p99 while 8 Shadows stream and grep", latency.p99_while_streaming(), 20)
    yield under("`message` p99 while both SDKs load", latency.p99_while_loading(), 20)


def provider():
    requested, closed = latency.to_provider_and_back()
    yield under("`turn_end` to the provider, 500 turns of history", requested, 20)
    yield under("new prompt or `abort` to the socket closing", closed, 10)


def reviewing():
    early, late = review.cpu_seconds()
    yield ratio("CPU for a review with a full window, turn 5,000 against 1,000", late, early, 1.3)


def cache():
    one, two = footprint.new_bytes(1), footprint.new_bytes(2)
    yield (
        "new request bytes, 30 turns, two Shadows",
        f"{two / 1000:.1f} KB",
        "< 28 KB",
        two < 28_000,
    )
    added, own = (two - one) / 30, len(footprint.BODIES[1])
    measured = f"{added:.0f} B a run, for a body of {own} B"
    yield "of which the second Shadow", measured, "its own definition", added < own + 150


def memory():
    figures = footprint.memory()
    yield "memory without an SDK", f"{max(figures):.0f} MB", "< 70 MB", max(figures) < 70
    both = footprint.memory_with_sdks()
    yield "memory with both SDKs", f"{both:.0f} MB", "< 160 MB", both < 160
    for what, (early, late) in {"prompts": figures[:2], "sessions": figures[2:]}.items():
        measured = f"{early:.1f} → {late:.1f} MB"
        yield f"memory from 100 to 1,000 {what}", measured, "flat", late - early < FLAT_MEGABYTES


def replaying():
    small, large = replay.measure_generated(50, rounds=3), replay.measure_generated(200, rounds=1)
    plain = small["plain"]
    growth = 4 * large["plain"].ratio / plain.ratio
    what = "replay of 200 MB, against 50 MB, each in units of its baseline"
    yield what, f"{growth:.2f}×", "≤ 4.4×", growth <= 4.4
    peak = max(timing.megabytes for timing in large.values())
    yield "memory for a replay of 200 MB", f"{peak:.0f} MB", "< 300 MB", peak < 300


def searching():
    for name, milliseconds in search.measure().items():
        language = name.removesuffix("_ms").title()
        yield under(f"`tool_search` over 5,000 capabilities, {language}", milliseconds / 1000, 20)


def snapshotting():
    with snapshots.large_project() as (home, repo):
        status, first, later, size = snapshots.costs(repo)
        yield ratio("first snapshot of 100,000 files, against `git status`", first, status, 10)
        yield "its size", f"{size:.1f} MB", "≤ 50 MB", size <= 50
        yield ratio("a snapshot after a small edit, against `git status`", later, status, 4)
        p99 = snapshots.p99_while_snapshots_run(home, repo)
        yield under("`message` p99 while those snapshots run", p99, 20)
    added = snapshots.growth()
    yield "snapshots of 200 prompts on 1,000 files", f"{added:.1f} MB", "< 20 MB", added < 20


def guarding():
    growth = guard.growth()
    yield "the guard on a command of 32 KB, against 8 KB", f"{growth:.2f}×", "≤ 5×", growth <= 5


def calls():
    message, *harmless = gate.round_trips()
    for what, seconds in zip(gate.HARMLESS, harmless, strict=True):
        yield ratio(f"`before_tool` for {what}, against `message`", seconds, message, 3)


def writing():
    slowest = gate.slowest_writing_call()
    yield under("`before_tool` for a writing call on 100,000 files, slowest of 20", slowest, 250)


def hosts():
    figures = gate.in_real_hosts()
    for name, seconds in figures["added"].items():
        yield under(f"all that shadowd adds to a harmless call in {name}", max(seconds, 0), 10)
    yield ratio("Pi to its first model request, against Pi alone", *figures["start"], 1.15)
    size = figures["tool_bytes"]
    yield "shadowd's tools in each of Pi's requests", f"{size} B", "≤ 2,200 B", size <= 2200


def store():
    limits = {"findings": 1, "stats": 2, "inbox": 2, "report --session": 2}
    for what, seconds, megabytes in heavy_store.measure():
        limit = next((it for start, it in limits.items() if what.startswith(start)), None)
        target = f"< {limit} s, < 200 MB" if limit else "< 200 MB"
        met = megabytes < 200 and (not limit or seconds < limit)
        yield f"a store of 90 days: {what}", f"{seconds:.1f} s, {megabytes:.0f} MB", target, met


def ui():
    for what, seconds in dashboard.measure():
        yield under(f"the dashboard on a store of 90 days: {what}", seconds, 1000)
    share = dashboard.idle_share()
    yield "an idle daemon with no dashboard", f"{share:.1%} of a core", "< 0.5%", share < 0.005


# Replay comes early: a child's peak memory starts from this process's, which the later parts grow.
PARTS = {
    part.__name__: part
    for part in (
        startup,
        store,
        replaying,
        searching,
        messages,
        contention,
        provider,
        reviewing,
        cache,
        memory,
        snapshotting,
        guarding,
        calls,
        writing,
        hosts,
        ui,
    )
}


def main(names):
    if unknown := set(names) - set(PARTS):
        sys.exit(f"There is no part {unknown.pop()!r}. The parts are: {', '.join(PARTS)}.")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}\n")
    print("| what | measured | target | |\n|---|---|---|---|")
    all_met = True
    for name in names or PARTS:
        for what, measured, target, met in PARTS[name]():
            print(f"| {what} | {measured} | {target} | {'met' if met else 'MISSED'} |", flush=True)
            all_met &= met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
