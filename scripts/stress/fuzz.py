"""Coverage-guided fuzzing. Bad input may be refused with our own errors, and do nothing else."""

import contextlib
import io
import json
import sys
from dataclasses import replace
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["shadowd"]):
    from pydantic import ValidationError

    from scripts.stress import diff_targets, guard_target
    from shadowd.checks import CheckView, Trigger
    from shadowd.checks.spec import BUILT_IN, spec_for
    from shadowd.core.change_log import ChangeLog
    from shadowd.core.trajectory import Trajectory
    from shadowd.definitions.definition import read_definition
    from shadowd.definitions.layers import Scope, merge
    from shadowd.definitions.settings import effective_config, read_settings
    from shadowd.definitions.source import Source
    from shadowd.domain.config import Config, ResultDisclosure
    from shadowd.domain.errors import InvalidInputError
    from shadowd.domain.host import AgentEnvironment
    from shadowd.domain.shadow import Capture, Context, Shadow
    from shadowd.intake.intake import Intake
    from shadowd.protocol.framing import Framer, decode, encode, is_too_deep
    from shadowd.protocol.jsonrpc import RpcError, read_request
    from shadowd.protocol.params import HostMessage
    from shadowd.transcripts.records import Records
    from shadowd.transcripts.transcript import Transcript

ROOT = Path(__file__).parents[2]
SESSION = (ROOT / "scripts" / "stress" / "session.jsonl").read_bytes()
CHECKS = [Shadow.from_fields(id=check, name=check, check=check) for check in BUILT_IN]
CONFIG = Config(result_disclosure=ResultDisclosure.EXCERPT)


def framing(data):
    framer, size = Framer(2000), len(data) % 97 + 1
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    for frame in [frame for chunk in chunks for frame in framer.feed(chunk)] + framer.finish():
        with contextlib.suppress(RpcError):
            if isinstance(frame, bytes):
                value = decode(frame)
                if not is_too_deep(value):
                    json.dumps(value, ensure_ascii=False).encode()
                    encode(read_request(value).id)


def intake(data):
    """A line that is no JSON message is tried as a command, as its output and as an answer."""
    sanitizer, trajectory, work = Intake(), Trajectory(), ChangeLog(print)
    for line in data.split(b"\n"):
        try:
            raws = [HostMessage.model_validate(decode(line)).model_dump()]
        except (RpcError, ValidationError, ValueError):
            text = line.decode(errors="replace").replace("\\n", "\n")
            call = {"name": "bash", "arguments": {"command": text}}
            raws = [
                {"role": "user", "content": text},
                {"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "content": text},
                {"role": "assistant", "content": text},
            ]
        for raw in raws:
            with contextlib.suppress(InvalidInputError):
                for message in sanitizer.sanitize(raw, CONFIG, keeps_outputs=True):
                    for entry in trajectory.add(message):
                        work.record_call(entry, AgentEnvironment())
    facts = replace(trajectory.facts(0), changes=work.log, new_changes=work.log)
    for check in CHECKS:
        list(spec_for(check.check).run(CheckView(check, [Trigger.COMPLETION], facts)))
    for block in trajectory.record(Capture.FULL, Context.STANDARD).blocks:
        block.text.encode()


def frontmatter(data):
    definition = read_definition(Source("/home/review.md", data))
    if definition.is_valid:
        merge({Scope.USER: definition}, {})
    effective_config(read_settings(Source("/home/config.json", data)).values)


def transcripts(data):
    records = Records(io.BufferedReader(io.BytesIO(data)))
    with contextlib.suppress(InvalidInputError):
        for event in Transcript(records, records.read()).events():
            json.dumps(event)


def seeds(target):
    if target.__name__ in diff_targets.SEEDS:
        return diff_targets.SEEDS[target.__name__]
    if target is guard_target.guard:
        return guard_target.SEEDS
    lines = SESSION.splitlines()
    if target is frontmatter:
        config = {"max_queued": 3, "providers": {"p": {"api": "anthropic", "models": {"m": {}}}}}
        gallery = (ROOT / "shadowd" / "gallery").glob("*.md")
        return [json.dumps(config).encode(), *(file.read_bytes() for file in gallery)]
    if target is intake:
        messages = b"\n".join(json.dumps(json.loads(line)["params"]).encode() for line in lines)
        shell = b"cd a && sed -i 's/a/b/' t.py; cat > x <<'E'\\nskip\\nE\\nnpm test | tail"
        return [messages, shell, b"All 3 tests pass, see `a/b.py`.", b'<shadow-report id="b">x']
    return [SESSION, *(b"Content-Length: %d\r\n\r\n%b" % (len(line), line) for line in lines)]


def main(name="", seconds="600"):
    """The corpus is kept in .cache/fuzz/NAME. Real files put there make better seeds."""
    targets = {target.__name__: target for target in (framing, intake, frontmatter, transcripts)}
    targets |= {each: getattr(diff_targets, each) for each in diff_targets.SEEDS}
    targets["guard"] = guard_target.guard
    if name not in targets:
        sys.exit(f"Name one of: {', '.join(targets)}.")
    corpus = ROOT / ".cache" / "fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(targets[name])):
        (corpus / f"seed-{number}").write_bytes(seed)
    flags = [
        f"-max_total_time={seconds}",
        "-max_len=8000",
        "-timeout=20",
        f"-artifact_prefix={corpus}-",
    ]
    atheris.Setup([name, str(corpus), *flags], targets[name])
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
