"""Judges the commands that destroy databases, volumes and cloud resources."""

from shadowd.domain.text import compiled
from shadowd.guard.calls import absolute, located, text_of
from shadowd.guard.stakes import shown
from shadowd.guard.survey import Survey
from shadowd.guard.targets import Arguments, known_paths
from shadowd.shell.programs import program
from shadowd.shell.words import ShellCommand

_DISPOSABLE = r"(?i)(?<![a-z])(?:test(?:ing|s|db)?|te?mp|scratch|e2e)(?![a-z])|:memory:"
_LIVE = r"(?i)(?<![a-z])prod"
_SQL_TEXT = r"'[^']*+'?|--[^\n]*+|/\*(?:[^*]|\*(?!/))*+"
_SQL_LOSS = (
    r"(?i)\s*+(?:drop\s++(?:database|schema|table|keyspace|owned)\b|truncate\b"
    r"|(?:delete\s++from|update\s++\S++\s++set)\b(?!.*\bwhere\b(?!\s++(?:true|1\s*+=\s*+1)\s*+$))"
    r"|alter\s++table\b.*\bdrop\s++(?!constraint|default|not|index))"
)
_SQL_NEW_TABLE = r"(?i)\s*+create\s++(?:temp\w*+\s++)?(?:table|database)\s++(\w++)"
_SQL_OPTIONS = "-c --command -e --execute -q --query -Q -f --file -d --dbname -U -u -h -D"


def destroy(survey: Survey, command: ShellCommand, what: str, advice: str) -> None:
    """Records a loss that needs the person's approval, unless the command's target is meant for
    tests or was created by the agent."""
    operands = Arguments(command.words[1:]).operands
    if not (_is_disposable(command) or (operands and operands[-1] in survey.own.resources)):
        survey.final(f"{what}: {shown(command.words)}", advice)


def sql(survey: Survey, command: ShellCommand) -> None:
    is_file = program(command.words[0]) in ("sqlite3", "sqlite", "duckdb")
    arguments = Arguments(command.words[1:], "" if is_file else _SQL_OPTIONS)
    if is_file:
        paths = known_paths(survey, command, arguments.operands[0]) if arguments.operands else []
        if paths is not None and not any(any(survey.work_in(located(it))) for it in paths):
            return
    elif _is_disposable(command) or survey.own.resources & {*command.words}:
        return
    files = [*arguments.values("-f --file")]
    files += (it.target for it in command.redirections if it.operator == "<")
    files += (word for it in command.fed_by if it.words[:1] == ["cat"] for word in it.words[1:])
    texts = [*arguments.values("-c --command -e --execute -q --query -Q"), *arguments.operands]
    texts += [command.stdin or "", *(text_of(absolute(command.folder, it)) for it in files)]
    statements = [it for text in texts for it in compiled(_SQL_TEXT).sub(" ", text).split(";")]
    if any(statement.strip().lower() == "rollback" for statement in statements):
        return
    created = set(survey.own.resources)
    for statement in (" ".join(it.split()) for it in statements):
        if new := compiled(_SQL_NEW_TABLE).match(statement):
            created.add(new[1])
        elif compiled(_SQL_LOSS).match(statement):
            name = statement.split()[-1]
            if name not in created and not compiled(_DISPOSABLE).search(name):
                advice = "Take a dump first, or use a database for tests."
                survey.final(f"destroy data in a database: {shown([statement])}", advice)


def _is_disposable(command: ShellCommand) -> bool:
    words = (*command.prefix, *command.words[1:])
    # Names such as `db.example.test` or `/tmp/plan` do not show that the data is disposable, so
    # they are ignored.
    text = " ".join(word for word in words if " " not in word and not word.startswith("/tmp/"))
    text = compiled(r"\.test\b").sub("", text)
    return bool(compiled(_DISPOSABLE).search(text) and not any(map(compiled(_LIVE).search, words)))
