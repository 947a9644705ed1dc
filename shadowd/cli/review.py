"""`shadowd review`."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from shadowd.cli.console import home_option
from shadowd.definitions.home import Home
from shadowd.domain.errors import InvalidInputError, ShadowdError, log_bug
from shadowd.offline.review.result import Gap, Review

if TYPE_CHECKING:
    from shadowd.offline.review.plan import ReviewPlan

# Git sets these for its hooks. If a command Shadow inherited them, tests that run git in another
# folder would change this repository instead.
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_FILE_FORMATS = ("json", "sarif", "gitlab", "markdown")
_UNDER_REVIEW = "SHADOWD_REVIEWING"
"""The folders of the reviews that started this process, one per line."""


@click.command("review")
@click.option(
    "--base",
    metavar="REF",
    help="Review everything since the merge base with REF, by REF's Shadows, config and rules.",
)
@click.option("--trust-base", is_flag=True, help="Trust REF's Shadows and config for this run.")
@click.option("--staged", is_flag=True, help="Review exactly what is about to be committed.")
@click.option("--tracked-only", is_flag=True, help="Leave out files that were never added to git.")
@click.option(
    "--model",
    envvar="SHADOWD_MODEL",
    metavar="PROVIDER/ID",
    help="The model for every Shadow (or set SHADOWD_MODEL). Needed unless the config names one.",
)
@click.option("-y", "--yes", is_flag=True, help="Spend on models without asking.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", *_FILE_FORMATS]),
    default="text",
    show_default=True,
    help="How to print the result.",
)
@click.option(
    "--output",
    "outputs",
    type=(click.Choice(_FILE_FORMATS), click.Path(dir_okay=False, path_type=Path)),
    multiple=True,
    metavar="FORMAT FILE",
    help="Also write the result to a file, as json, sarif, gitlab or markdown. Repeatable.",
)
@home_option
@click.pass_context
def review_command(
    ctx: click.Context,
    base: str | None,
    trust_base: bool,
    staged: bool,
    tracked_only: bool,
    model: str | None,
    yes: bool,
    form: str,
    outputs: tuple[tuple[str, Path], ...],
    home: Home,
) -> None:
    """Review the uncommitted changes, or a branch, with no agent.

    Exits 0 when clean, 1 with findings, 2 for a wrong call, and 3 when the review could not finish.
    """
    if trust_base and base is None:
        raise click.UsageError("--trust-base needs --base. For the work tree: `shadowd trust`.")
    for _, path in outputs:
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise click.UsageError(f"{path} cannot be written. Make its folder, or name another.")
    if _is_nested(Path()):
        return
    try:
        from shadowd.offline.review.plan import make_plan

        # For `git commit -a` or `git commit FILE`, git gives its hook an index of its own.
        index = Path(os.environ.get("GIT_INDEX_FILE", "")).absolute()
        for name in _GIT_HOOK_VARIABLES:
            os.environ.pop(name, None)
        _leave_hook_environment()
        with tempfile.TemporaryDirectory(prefix="shadowd-") as scratch:
            plan = make_plan(
                home,
                Path(scratch),
                base=base,
                trust_base=trust_base,
                model=model,
                untracked=not tracked_only,
                staged=staged,
                index=index if staged and index.is_file() else None,
                own_files=_output_file_ids(path for _, path in outputs),
            )
            if _is_nested(plan.root):
                return
            review = _carry_out(plan, home, yes=yes)
    except InvalidInputError:
        raise
    except (KeyboardInterrupt, click.Abort):
        review = Review(base=base, gaps=(Gap("The review was stopped before it began."),))
    except (ShadowdError, OSError) as error:
        review = Review(base=base, gaps=(Gap(str(error)),))
    except Exception as error:  # Python would exit 1, which here means findings.
        log_bug(error)
        message = f"shadowd has a bug ({type(error).__name__}). Its stderr has the details."
        review = Review(base=base, gaps=(Gap(message),))
    for its_form, path in outputs:
        try:
            path.write_text(_formatted(review, its_form) + "\n", encoding="utf-8")
        except OSError as error:
            gap = Gap(f"{path} could not be written ({error.strerror}).")
            review = replace(review, gaps=(*review.gaps, gap))
    _print(review, form)
    ctx.exit(review.exit_code)


def _leave_hook_environment() -> None:
    """pre-commit activates the hook's own Python, which lacks what the project's commands need."""
    own = Path(os.environ.get("VIRTUAL_ENV", ""))
    if "PRE_COMMIT" in os.environ and own.name.startswith("py_env-"):
        del os.environ["VIRTUAL_ENV"]
        folders = (folder for folder in os.get_exec_path() if Path(folder).parent != own)
        os.environ["PATH"] = os.pathsep.join(folders)


def _is_nested(folder: Path) -> bool:
    """Say whether a review of this folder started us, as a command Shadow's git hook can."""
    if os.path.realpath(folder) not in os.environ.get(_UNDER_REVIEW, "").split("\n"):
        return False
    click.echo("A review of this project started this one, which is left out.", err=True)
    return True


def _output_file_ids(outputs: Iterable[Path]) -> set[tuple[int, int]]:
    """Return (device, inode) for each output file, including redirected stdout and stderr."""
    found = set()
    targets: list[Path | int] = [*outputs, 1, 2]
    for target in targets:
        with suppress(OSError):
            status = os.stat(target)
            found.add((status.st_dev, status.st_ino))
    return found


def _carry_out(plan: "ReviewPlan", home: Home, *, yes: bool) -> Review:
    import trio

    from shadowd.cli.replay_options import ask
    from shadowd.offline.review.driver import ReviewDriver
    from shadowd.offline.review.findings import conclude
    from shadowd.offline.review.terminal import progress

    if not yes:
        ask(plan.estimate())
    folders = map(os.path.realpath, (plan.root, plan.branch.repository.top))
    os.environ[_UNDER_REVIEW] = "\n".join([os.environ.get(_UNDER_REVIEW, ""), *folders])
    with progress() as on_progress:
        driver = ReviewDriver(plan, on_progress)
        trio.run(driver.run, home)
    return conclude(plan, driver)


def _print(review: Review, form: str) -> None:
    from shadowd.offline.review import terminal

    if form == "text":
        terminal.show(review, sys.stdout)
        return
    click.echo(_formatted(review, form).encode())
    if review.gaps:
        terminal.show(Review(gaps=review.gaps), sys.stderr)


def _formatted(review: Review, form: str) -> str:
    from shadowd.offline.review.data import as_code_quality, as_json, as_sarif
    from shadowd.offline.review.markdown import markdown

    if form == "markdown":
        return markdown(review)
    formats = {"json": as_json, "sarif": as_sarif, "gitlab": as_code_quality}
    return json.dumps(formats[form](review))
