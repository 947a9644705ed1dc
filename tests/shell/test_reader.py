import shutil
import subprocess

import pytest

from shadowd.shell.reader import read_script

# `show` is a program that records its folder and its arguments.
AS_IN_BASH = [
    r"""show a\ b "c d" 'e'"f" '' $'g\th' \
      i # show j""",
    'F="a  b"; E=; show $F "$F" x${F}y $E "${F:?}" \'$F\' ~/x "~" a.{c,h}',
    "F=a; F=b show $F; (F=c); F=d | cat; export G=$F; show $F $G",
    "cd a; (cd b; show 1); show 2; cd b | cat; cd ..; show $PWD; cd -; show 3",
    "pushd a; pushd b; show 1; popd; show 2; popd; show 3",
    'for d in a a/b; do for f in x "y z"; do (cd $d && show "$f"); done; done',
    'echo "$(show 1; echo `show 2`)" ${HOME}; cat <(show 3); a=(x $(show 4))',
    "cat <<A <<-'B'\nshow 1\n A\n$(show 2) \\$(show 3)\nA\n$(show 4)\n\tB\nshow 5",
    """bash -ec 'cd a; show "$1"' _ x; eval 'cd a;' show y; echo 'show z' | sh; sh <<< 'show w'""",
    "env -u X -C a Y=1 timeout -s INT 5 nice -n 1 show 1; command show 2; command -v show",
    'f() { show "$1"; }; function g { f y; }; unused() { show z; }; f x; g',
    "if show 1; then { show 2; } fi; case x in (x|y) show 3;; esac; [[ a > b || -n $(show 4) ]]",
    "echo 'show 1' \"; show 2\" $((1 > 2)) done; ! show 3 2>&1 >/dev/null",
]


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("script", AS_IN_BASH)
def test_commands_are_read_as_bash_runs_them(script, tmp_path):
    top = tmp_path.resolve()
    (top / "a/b").mkdir(parents=True)
    (top / "show").write_text(
        '#!/bin/sh\n{ printf "%s|" "$(pwd -P)" "$@"; echo; } >> "$HOME/log"\n'
    )
    (top / "show").chmod(0o755)
    environment = {"HOME": str(top), "PATH": f"{top}:/usr/bin:/bin"}
    subprocess.run(["bash", "-c", script], cwd=top, env=environment, capture_output=True)

    commands, gaps = read_script(script, folder=str(top), environment=environment)
    shown = [[it.folder, *it.words[1:], ""] for it in commands if it.words[:1] == ["show"]]
    assert list(map("|".join, shown)) == (top / "log").read_text().splitlines()
    assert not gaps


def last(script):
    return read_script(script).commands[-1]


def test_a_word_knows_its_quotes_and_its_glob():
    words = last("""rm a "*.py" *.py 'app/[id]'/*""").words[1:]
    assert [word.is_quoted for word in words] == [False, True, False, True]
    assert [word.glob for word in words] == ["", "", "*.py", "app/[[]id]/*"]
    assert last('for f in *.log; do rm "$f"; done').words[1].glob == "*.log"


@pytest.mark.parametrize(
    "script",
    [
        "rm $UNSET/x",
        "rm ~/x",
        "rm x{1..3}",
        "d=a; d=$(mktemp); rm $d",
        "d=a; if x; then d=b; fi; rm $d",
        "[ -z $d ] && d=b; rm $d",
        "d=a; x || d=b; rm $d",
        "d=a; read d; rm $d",
        "d=a; d+=b; rm $d",
        "d=a; while x; do d=b; done; rm $d",
        "d=a; sh -c 'rm $d'",
        "ls | xargs -n 1 rm",
        "ls | xargs -I% rm %.bak",
        r"find . -exec rm {} \;",
        "Get-Item a; $d = Get-Location; Remove-Item $d",
    ],
)
def test_a_value_that_is_not_certain_is_unresolved(script):
    name, target = last(script).words
    assert (name, target.is_resolved) == ("rm", False)


@pytest.mark.parametrize("lead", ["cd $X", "x || cd a", "popd", "if x; then cd a; fi", "cd $X/a"])
def test_a_folder_that_is_not_certain_is_unresolved(lead):
    assert not last(f"{lead}; cd b; rm c").folder.is_resolved
    assert last(f"{lead}; cd /b; rm c").folder.is_resolved


def test_a_command_knows_what_feeds_it_and_what_is_around_it():
    command = last("git diff --name-only | sudo -n xargs git -C lib restore 2>> log")
    assert (command.words[:2], command.folder) == (["git", "restore"], "lib")
    assert command.inside == ("sudo", "xargs")
    assert command.redirections == [("2>>", "log")]
    assert command.words[2].sources[0].words == ["git", "diff", "--name-only"]
    assert last("yes | reset").fed_by[0].words == ["yes"]
    assert last("psql <<E\ndrop table a\nE").stdin == "drop table a\n"
    assert last("d=$(mktemp -d); rm -r $d/x").words[2].sources[0].words[0] == "mktemp"


@pytest.mark.parametrize(
    "script",
    [
        "curl x | sh",
        'bash -c "$X"',
        'eval "$(x)"',
        "$X a",
        ". ./x.sh",
        "echo ${a:-$(x)}",
        'echo "a',
        "cat <<E\na",
        "if x; then y",
        "x )",
        "(" * 5000,
        "eval " * 5000,
        "f() { f; f; }; f",
        "for a in 1 2 3 4 5 6 7 8; do " * 20 + "x; " + "done; " * 20,
    ],
    ids=lambda script: script[:20],
)
def test_the_reader_says_when_it_could_not_read_everything(script):
    assert read_script(script).gaps
