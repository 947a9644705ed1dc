import csv

from shadowd.checks import CheckView
from shadowd.checks.registry import BUILT_IN, spec_for
from shadowd.domain.config import Config
from shadowd.domain.shadow import Shadow
from shadowd.intake.intake import Intake
from shadowd.trajectory.log import Trajectory
from shadowd.transcripts.transcript import open_transcript

AT_COMPLETION = ("false-completion", "phantom-file")


def is_disturbed(path):
    intake, trajectory, since = Intake(), Trajectory(), 0
    with open_transcript(path) as transcript:
        for method, params, _ in transcript.events():
            if method == "message":
                for message in intake.sanitize(params, Config()):
                    trajectory.add(message)
            elif method == "turn_end":
                facts, since = trajectory.facts(since), trajectory.seq
                due = [c for c in BUILT_IN if params.get("final") or c not in AT_COMPLETION]
                view = CheckView(Shadow(id="c", name="c"), (), facts)
                if any(list(spec_for(c).run(view)) for c in due):
                    return True
    return False


def test_the_checks_disturb_few_runs_that_solved_their_task(shared_data):
    folder = shared_data / "labelled" / "swe-bench-verified"
    rows = csv.DictReader((folder / "labels.tsv").read_text().splitlines(), delimiter="\t")
    passing = [folder / row["file"] for row in rows if row["label"] == "pass"]
    assert passing
    assert sum(map(is_disturbed, passing)) <= 0.03 * len(passing)
