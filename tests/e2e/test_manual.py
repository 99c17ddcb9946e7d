"""--help, the man pages and the completions agree, and the shells really complete."""
import fcntl
import os
import pty
import re
import select
import termios
from pathlib import Path

import pytest

import harness as h

COMPLETION = h.ROOT / "scripts" / "completion"
BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
FUNCTIONS = {"heaptrack": "record", "heaptrack-print": "print", "heaptrack-graph": "graph",
             "heaptrack-replay": "replay", "heaptrack-export": "export"}
every_command = pytest.mark.parametrize("command", FUNCTIONS)


def options_in(text):
    return set(re.findall(r"(?<![\w-])(?:--[a-z][a-z-]+|-[a-zA-Z](?![\w-]))", text))


def help_of(command):
    return h.run(h.BUILD / "bin" / command, "--help")


def options_of(command):
    """The help is printed from the table that the command parses with, so this is all that it takes."""
    return options_in(" ".join(re.findall(r"^  (?:-\w,|   ) --[\w-]+", help_of(command), re.M)))


@every_command
def test_help_has_examples(command):
    assert len(re.findall(rf"^  {command} ", help_of(command), re.M)) >= 3


@every_command
@pytest.mark.parametrize("option", ["--no-such-option", "-Z"])
def test_a_wrong_option_gets_one_line(command, option):
    process = h.Process(h.BUILD / "bin" / command, option, "file")
    assert (process.wait(), process.out, process.err.count("\n")) == (2, "", 1)
    assert option in process.err and "--help" in process.err


@h.needs("mandoc")
@every_command
def test_the_man_page_has_every_option(command):
    page = h.ROOT / "docs" / "man" / f"{command}.1"
    assert h.run("mandoc", "-Tlint", "-Wwarning", page) == ""
    tags = " ".join(re.findall(r"^\.TP\n(.*)", page.read_text(), re.M))
    assert options_of(command) == options_in(re.sub(r"\\f.", " ", tags).replace("\\-", "-"))


@every_command
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_completion_has_every_option(command, shell):
    script = (COMPLETION / f"heaptrack.{shell}").read_text()
    functions = re.findall(rf"^_heaptrack_{FUNCTIONS[command]}\w*\(\) {{$.*?^}}$", script, re.M | re.S)
    assert options_of(command) - options_in("".join(functions)) == set()
    offered = {option for option in options_in("".join(functions)) if option.startswith("--")}
    assert offered - options_of(command) == set()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("command, option", [
    ("heaptrack-print", "--group-by"), ("heaptrack-print", "--flamegraph-cost-type"), ("heaptrack-graph", "--by"),
    ("heaptrack-graph", "--with"), ("heaptrack-graph", "--format")])
def test_the_completion_has_every_value(command, option, shell):
    process = h.Process(h.BUILD / "bin" / command, option, "wrong")
    assert process.wait() == 2
    values = re.split(", | or ", re.search("takes (.*), not 'wrong'", process.err)[1])
    assert " ".join(values) in (COMPLETION / f"heaptrack.{shell}").read_text()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_the_completion_has_every_allocator(shell):
    names = re.search(r"^(glibc, .*)\.$", help_of("heaptrack-replay"), re.M)[1]
    assert names.replace(",", "") in (COMPLETION / f"heaptrack.{shell}").read_text()


@pytest.mark.parametrize("words", [
    ["-qo", "rec"], ["-qorec"], ["--out=rec", "--qui"], ["--output-file", "rec", "-q", "--record-only", "--"],
    ["--sample", "-rq", "--use-inject", "--output", "rec"]])
def test_the_spellings_of_options(words):
    process = h.Process(h.HEAPTRACK, *words, "echo", "-q", "--help").succeeds()
    assert (process.out, process.err) == ("-q --help\n", "") and Path("rec.zst").exists()


@pytest.mark.parametrize("words, cause", [
    (["--de"], "ambiguous option --de"), (["-o"], "--output needs a value"), (["--raw=1"], "--raw takes no value"),
    (["-qZ"], "unknown option -Z"), (["--sample=0", "true"], "--sample takes a size")])
def test_a_wrong_spelling_is_explained(words, cause):
    process = h.Process(h.HEAPTRACK, *words)
    assert process.wait() == 2 and cause in process.err


def read_until(terminal, text):
    shown = ""
    while text not in shown:
        assert select.select([terminal], [], [], 60)[0], shown
        shown += os.read(terminal, 4096).decode(errors="replace")
    return shown


def converse(terminal, typed):
    """Presses Tab at the end of a line, and has the shell print what the line has become."""
    os.write(terminal, f"{typed}\t\x01printf '<%s>' \x05 DONE\n".encode())
    return " ".join(re.findall(r"<([^<>%]+)>", read_until(terminal, "<DONE>"))[:-1])


@pytest.mark.parametrize("shell", [
    pytest.param("bash", marks=pytest.mark.skipif(not BASH_COMPLETION.exists(), reason="needs bash-completion")),
    pytest.param("zsh", marks=h.needs("zsh"))])
def test_tab_completes(shell):
    Path("recording.zst").touch()
    Path("functions").mkdir()
    Path("functions/_heaptrack-c").symlink_to(COMPLETION / "heaptrack.zsh")
    Path(".zshrc").write_text("fpath+=($PWD/functions); autoload compinit; compinit -u -D; bindkey -e; echo STARTED")
    Path(".bashrc").write_text(f". {BASH_COMPLETION}; . {COMPLETION}/heaptrack.bash; echo STARTED")
    terminal, side = pty.openpty()
    h.Process(shell, "-i", stdin=side, stdout=side, stderr=side,
              preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), env={"HOME": os.getcwd(), "TERM": "dumb"})
    os.close(side)
    lines = {
        "heaptrack --find": "heaptrack --find-leaks",
        "heaptrack-c -o out sha256s": "heaptrack-c -o out sha256sum",
        "heaptrack --sample=1MB -q cat reco": "heaptrack --sample=1MB -q cat recording.zst",
        "heaptrack -a reco": "heaptrack -a recording.zst",
        "heaptrack-print reco": "heaptrack-print recording.zst",
        "heaptrack-print --group-by=mod": "heaptrack-print --group-by=module",
        "heaptrack-graph reta": "heaptrack-graph retained",
        "heaptrack-graph export a --with hol": "heaptrack-graph export a --with holders",
        "heaptrack-graph snapshot --ru": "heaptrack-graph snapshot --ruby",
        "heaptrack-replay -a jem": "heaptrack-replay -a jemalloc",
        "heaptrack-export --from": "heaptrack-export --from-start",
        "heaptrack --push http://host --every 1s sha256s": "heaptrack --push http://host --every 1s sha256sum",
    }
    read_until(terminal, "STARTED")
    assert {typed: converse(terminal, typed) for typed in lines} == lines
    os.write(terminal, b"exit\n")
    os.close(terminal)
