"""Recognises the hosts' tools by name, and reads from a call's arguments what it does."""

from collections.abc import Callable, Iterator
from shlex import join

from shadowd.domain.calls import Quality, ToolKind, Trait
from shadowd.domain.changes import FileStatus
from shadowd.domain.paths import suffix
from shadowd.domain.text import compiled
from shadowd.domain.types import JsonObject
from shadowd.intake.edits import CallEffects, FileEdit, Passage, patch_edits
from shadowd.intake.shell_calls import classify
from shadowd.shell.programs import WINDOWS_SHELLS
from shadowd.shell.syntax import unescape
from shadowd.shell.words import path_in

# Names are compared in lower case, without underscores.
_NAMES = {
    ToolKind.READ: "read readfile view viewfile viewimage notebookread readtextfile readmanyfiles",
    ToolKind.SEARCH: "grep search glob find rg searchfiles grepfiles grepsearch codesearch"
    " searchfilecontent",
    ToolKind.LIST: "ls list listdir listdirectory listfiles",
    ToolKind.EDIT: "edit multiedit write writefile writetextfile writetofile createfile editfile"
    " replace strreplace notebookedit applypatch patch delete deletefile move movefile"
    " strreplaceeditor strreplacebasededittool fileeditor",
    ToolKind.SHELL: "bash shell sh powershell exec execute execcommand shellcommand localshell"
    " executebash executecommand terminal bashcommand runcommand runshellcommand runterminalcmd"
    " writestdin pwsh",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_POLLERS = (
    r"wait|poll|sleep|status|yield|monitor|^process$|(?:bash|task|shell)output|^subagents$"
    r"|^(?:read|write)(?:bash|powershell)"
)
_DELEGATES = (
    r"^(?:task|workflow|skill|script|codemode|generalist)$|agent|investigator|spawn|delegate"
    r"|^sessions|taskoutput"
)
_BOOKKEEPING = r"todo|plan|think|^task[culg]|fetch|search|^ask|memory|topic|intent|^tracker"
# An unknown tool edits if its name has such a verb and its arguments name a local file.
_EDITING = r"edit|write|replace|insert|append|create|patch|update|delete|remove"
_REMOTE = ("repo", "owner", "url", "bucket", "project_id")
_PATH = (
    *("path", "file_path", "filePath", "notebook_path", "absolute_path", "target_file", "file"),
    *("relative_path", "pathInProject", "filename", "dir_path", "directory_path"),
)
_FOLDER = ("workdir", "cwd", "directory", "dir_path")
_BACKGROUND = ("run_in_background", "is_background", "background")
_JOB = ("session_id", "sessionId", "bash_id", "shell_id", "shellId", "task_id")
_JOB_LOG = r"/tasks/([\w-]++)\.output$"
_OLD = ("old_string", "oldText", "oldString", "old_str", "old_text", "needle")
_NEW = ("new_string", "newText", "newString", "new_str", "new_text", "new_source", "insert_text")
_FRAGMENT = ("body", "repl", "replacement", "code_edit", "code", "new_content")
_CONTENT = ("content", "file_text", "contents", "text")
_COMMAND = ("command", "cmd", "keystrokes", "chars", "script", "commands", "input")
# In Codex's code mode, the agent writes JavaScript that calls the usual tools.
_SCRIPTED_CALL = (
    r"""tools\.(?:(?:exec_command|shell\w{0,9}+)\(\s*+\{[^{}]{0,200}?\b(?:cmd|command)["']?:|"""
    r"""(apply_patch)\()\s*+("(?:[^"\\]|\\.)*+|'(?:[^'\\]|\\.)*+|`[^`]*+)(?!["'`]\s*+\+)"""
)
_MOST_EDITS = 200
_LONGEST_SCRIPT = 1 << 18


def read_call(name: str, arguments: object) -> tuple[ToolKind, CallEffects]:
    # An MCP tool or a function may be prefixed with its server or namespace.
    tool = name[-100:].rpartition("__")[2].rpartition(".")[2].lower().replace("_", "")
    fields: JsonObject = arguments if isinstance(arguments, dict) else {"input": arguments}
    kind = _KINDS.get(tool, ToolKind.OTHER)
    if kind is ToolKind.OTHER and _edits_a_file(tool, fields):
        kind = ToolKind.EDIT
    if kind is ToolKind.EDIT and fields.get("command") == "view":
        kind = ToolKind.READ
    activity = _READERS[kind](tool, fields)
    if folder := _text(fields, _FOLDER + (("path",) if "worktree" in tool else ())):
        activity.folders = [path_in(folder, each) for each in (".", *activity.folders)]
    if any(fields.get(key) is True for key in _BACKGROUND) or "spawn" in tool:
        activity.traits.add(Trait.DETACHES)
    if Trait.POLLS in activity.traits:
        ids = (fields[key] for key in _JOB if isinstance(fields.get(key), str | int))
        activity.job = str(next(ids, ""))
    if len(activity.reads) == 1 and (log := compiled(_JOB_LOG).search(activity.reads[0][-200:])):
        activity.job = log[1]
        activity.traits.add(Trait.POLLS)
    return kind, activity


def _edits_a_file(tool: str, fields: JsonObject) -> bool:
    # Copilot and Droid have a tool named `create`, whose file may have no suffix.
    is_file = suffix(path := _path(fields)) or (tool == "create" and path)
    is_local = is_file and not any(key in fields for key in _REMOTE)
    return bool(is_local and compiled(_EDITING).search(tool))


def _text(fields: JsonObject, keys: tuple[str, ...]) -> str | None:
    for key in keys:
        if key in fields and isinstance(text := fields[key], str):
            return text
    return None


def _items(fields: JsonObject, *keys: str) -> Iterator[JsonObject]:
    for key in keys:
        if isinstance(fields.get(key), list):
            yield from (item for item in fields[key][:_MOST_EDITS] if isinstance(item, dict))


def _path(fields: JsonObject) -> str:
    if path := _text(fields, _PATH):
        return path
    return next(filter(None, (_text(place, _PATH) for place in _items(fields, "locations"))), "")


def _read(tool: str, fields: JsonObject) -> CallEffects:
    path = _path(fields)
    return CallEffects(subject=f"{tool} {path}", reads=[path], traits={Trait.INERT})


def _search(tool: str, fields: JsonObject) -> CallEffects:
    target = _text(fields, ("pattern", "query")) or _path(fields)
    return CallEffects(subject=f"{tool} {target}", traits={Trait.INERT})


def _edit(tool: str, fields: JsonObject) -> CallEffects:
    edits = list(_edits(tool, fields)) or [FileEdit(_path(fields))]
    return CallEffects(subject=f"{tool} {edits[0].path}", edits=edits)


def _edits(tool: str, fields: JsonObject) -> Iterator[FileEdit]:
    path = _path(fields)
    listed = _items(fields, "edits", "changes", "content")
    parts = [part for part in (fields, *listed) if _text(part, _OLD + _NEW) is not None]
    if compiled(r"(?:delete|remove)(?:file)?").fullmatch(tool):
        yield FileEdit(path, FileStatus.DELETED)
    elif tool.startswith("move"):
        target = _text(fields, ("destination", "to", "new_path", "newPath")) or ""
        source = _text(fields, ("source", "from", "old_path", "oldPath")) or path
        yield from FileEdit.of_move(source, target) if target else ()
    elif parts:
        for file in dict.fromkeys(_path(part) or path for part in parts):
            own = [part for part in parts if (_path(part) or path) == file]
            passages = tuple(
                Passage(_text(part, _OLD) or "", _text(part, _NEW + _FRAGMENT) or "")
                for part in own
            )
            # ACP gives a new file as a diff with no old text.
            is_whole = own[0].get("type") == "diff" and not passages[0].old
            yield FileEdit(file, FileStatus.WRITTEN if is_whole else FileStatus.MODIFIED, passages)
    elif path and (content := _text(fields, _CONTENT + _FRAGMENT)) is not None:
        adds = "insert" in tool or "append" in tool or fields.get("mode") == "append"
        if adds or (tool not in _KINDS and not compiled("write|create").search(tool)):
            yield FileEdit.of_part(path, "", content, is_complete=adds)
        else:
            yield FileEdit.of_whole(path, content)
    else:
        yield from patch_edits(
            _text(fields, ("input", "patch", "patchText", "diff", "command")) or ""
        )


def _shell(tool: str, fields: JsonObject) -> CallEffects:
    script = _script(next((fields[key] for key in _COMMAND if fields.get(key)), ""))
    if tool == "exec" and "tools." in script and "await " in script:
        return _code_mode(script[:_LONGEST_SCRIPT])
    activity = classify(script, windows=tool in WINDOWS_SHELLS)
    if not script.strip() or tool == "writestdin":
        activity.traits.add(Trait.POLLS)
    if "keystrokes" in fields:
        activity.traits.add(Trait.HIDES_EXIT)
    return activity


def _script(command: object) -> str:
    if not isinstance(command, list):
        return command if isinstance(command, str) else ""
    if all(isinstance(word, str) for word in command[:_MOST_EDITS]):
        return join(command[:_MOST_EDITS])
    steps = _items({"steps": command}, "steps")
    return "\n".join(_text(step, _COMMAND) or "" for step in steps)


def _code_mode(code: str) -> CallEffects:
    calls = compiled(_SCRIPTED_CALL).findall(code)
    activity = classify("\n".join(unescape(text[1:]) for patch, text in calls if not patch))
    for patch, text in calls:
        activity.edits += patch_edits(unescape(text[1:])) if patch else ()
    if "tools.write_stdin" in code:
        activity.traits.add(Trait.POLLS)
    commands = [text for patch, text in calls if not patch]
    if len(compiled(r"tools\.(?:exec_command|shell)").findall(code)) > len(commands) or any(
        text[0] == "`" and "${" in text for text in commands
    ):
        activity.traits.add(Trait.DELEGATES)  # A computed command cannot be read.
    if not calls or activity.edits or Trait.DELEGATES in activity.traits:
        activity.traits.discard(Trait.INERT)
    return activity


def _other(tool: str, fields: JsonObject) -> CallEffects:
    activity = CallEffects()
    marks = ((_POLLERS, Trait.POLLS), (_DELEGATES, Trait.DELEGATES), (_BOOKKEEPING, Trait.INERT))
    activity.traits.update(trait for names, trait in marks if compiled(names).search(tool))
    if compiled(r"(?:run|execute)\w{0,12}tests?$|^(?:py)?tests?$").search(tool):
        activity.quality.append(Quality.TEST)
    elif not activity.traits:
        activity.traits.add(Trait.OPAQUE)
    return activity


_READERS: dict[ToolKind, Callable[[str, JsonObject], CallEffects]] = {
    ToolKind.READ: _read,
    ToolKind.SEARCH: _search,
    ToolKind.LIST: _search,
    ToolKind.EDIT: _edit,
    ToolKind.SHELL: _shell,
    ToolKind.OTHER: _other,
}
