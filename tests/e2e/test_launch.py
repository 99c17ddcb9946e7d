"""heaptrack stands between the user and the program without being felt."""
import os
import pty
import select
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest

import harness as h


def test_input_output_and_status_pass_through():
    Path("input").write_text("mine\n")
    with open("input") as source:
        process = h.record("/bin/sh", "-c", "read x; echo $x; echo error >&2; exit 7", stdin=source, flags=["-q"])
    assert (process.wait(), process.out, process.err) == (7, "mine\n", "error\n")


def test_descriptors_and_signal_settings_are_as_without_it():
    def start():
        os.close(0)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    for command in (["ls", "/proc/self/fd"], ["grep", "-E", "^(Sig(Blk|Ign|Cgt)|Threads)", "/proc/self/status"]):
        assert h.record(*command, preexec_fn=start).succeeds().out == h.run(*command, preexec_fn=start)


def test_each_signal_arrives_once():
    process = h.record(h.build("counts_signals.c")).ready()
    for count, send in enumerate([os.kill, os.killpg, os.killpg, os.kill], 1):
        send(process.pid, signal.SIGUSR1)
        h.wait_for(lambda: len(process.out.split()) > count, "signal")
        time.sleep(0.1)
    os.kill(process.pid, signal.SIGTERM)
    assert process.wait() == 9 and process.out.split() == ["READY", "1", "2", "3", "4"]
    assert h.report()["complete"] is True


def test_job_control_on_a_terminal():
    terminal, inside = pty.openpty()
    h.Process("setsid", "-wc", "bash", "--norc", "-i", stdin=inside, stdout=inside, stderr=inside,
              env={"PS1": "prompt> ", "TERM": "dumb", "HISTFILE": "/dev/null"})

    def type_and_await(keys, answer):
        os.write(terminal, keys.encode())
        seen = b""
        while answer.encode() not in seen:
            assert select.select([terminal], [], [], 20)[0], f"no {answer!r} in {seen!r}"
            seen += os.read(terminal, 4096)
    try:
        type_and_await(f"{h.HEAPTRACK} -o rec sed -u s/a/b/g\naaa\n", "bbb")
        type_and_await("\x1a", "Stopped")
        type_and_await("fg\n", "s/a/b/g")
        type_and_await("aaaa\n", "bbbb")
        type_and_await("\x03", "prompt> ")
        type_and_await("echo status $?\n", "status 130")
    finally:
        os.close(terminal)
        os.close(inside)
    assert h.report()["recordings"][0]["end"] == "signal"


def test_summary_names_the_next_command_and_nothing_is_left():
    Path("tmp").mkdir()
    process = h.record(h.build("peak.c"), name="my run", env={"TMPDIR": os.path.abspath("tmp")}).succeeds()
    assert "6 allocations" in process.err and "peak 9.00 MB" in process.err
    assert "peak heap memory consumption" in h.run("sh", "-c", process.err.split("next: ")[1])
    assert not list(Path("tmp").iterdir())


def test_socket_is_private_and_wants_the_password():
    process = h.record("sh", "-c", "echo $HEAPTRACK_SESSION READY; exec sleep 60", env={"TMPDIR": os.getcwd()}).ready()
    session = process.out.split()[0]
    assert all(path.stat().st_mode & 0o077 == 0 for path in Path().glob("heaptrack-*"))
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
        stranger.connect("\0" + session[:24])
        stranger.send((1).to_bytes(4, "little") + b"x" * 24)
        assert stranger.recv(100) == b""
    os.kill(process.pid, signal.SIGTERM)
    assert process.wait() == 143


def test_output_names():
    program = h.build("peak.c")
    h.Process(h.HEAPTRACK, program).succeeds()
    [default] = Path().glob("heaptrack.peak.*.zst")
    assert default.name == f"heaptrack.peak.{h.report(file=default)['recordings'][0]['pid']}.zst"
    process = h.Process(h.HEAPTRACK, "--output-file", "a/%h/%p.zst", "sh", "-c", "echo $$").succeeds()
    assert h.report(file=f"a/{socket.gethostname()}/{process.out.strip()}.zst")["complete"]


@pytest.mark.parametrize("words, status, message", [
    (["no-such-program"], 127, "command not found"), (["./data"], 126, "Permission denied"), (["/"], 126, "directory"),
    (["--nonsense", "true"], 2, "unknown option --nonsense"), ([], 2, "give a program"),
    (["--sample=much", "true"], 2, "such as"), (["--duration", "soon", "true"], 2, "such as"),
    (["--sample", "4096", "true"], 127, "--sample="),
    (["-p", "12x"], 2, "not a process id"), (["--sample", "--find-leaks", "true"], 2, "leave out --sample"),
    (["-o", "/proc/none/rec", "touch", "ran"], 125, "choose another place")])
def test_refusals_are_short_and_lose_nothing(words, status, message):
    Path("data").write_text("")
    Path("rec.zst").write_text("earlier")
    process = h.Process(h.HEAPTRACK, "-o", "rec", *words)
    assert process.wait() == status and message in process.err and len(process.err.splitlines()) == 1
    assert Path("rec.zst").read_text() == "earlier" and not Path("ran").exists()


def test_programs_that_cannot_be_recorded_are_explained():
    process = h.record(h.build("peak.c", "-static"))
    assert process.wait() == 125 and "static" in process.err and process.out == ""
    assert not Path("rec.zst").exists()


def test_two_recordings_cannot_share_a_file():
    first = h.record("sh", "-c", "echo READY; exec sleep 60").ready()
    second = h.record("true")
    assert second.wait() == 125 and "already writing" in second.err
    os.kill(first.pid, signal.SIGTERM)
    first.wait()


def test_duration_ends_the_recording_and_not_the_program():
    process = h.record(h.build("busy_until.c"), "stop", flags=["--duration", "100ms"]).ready()
    h.wait_for_recording(lambda: h.report()["complete"], "finished file")
    Path("stop").touch()
    assert 0 < h.under("busy", h.stacks("allocations")) < int(process.succeeds().out.split()[1])


def test_install_folder_with_a_space():
    Path("my tools").mkdir()
    for file in (h.HEAPTRACK, h.PRIVATE / "heaptrack-collector", h.PRIVATE / "libheaptrack_preload.so"):
        shutil.copy(file, "my tools")
    h.run("my tools/heaptrack", "-o", "rec", "env", "-i", h.build("entries.c"))
    h.expect(via_malloc=(1, 1001))


def test_kdes_options():
    h.record(h.build("peak.c"), flags=["--record-only", "--use-inject"]).succeeds()
    assert "site_a" in h.run(h.HEAPTRACK, "-a", "rec.zst", "-n", "3", env={"DISPLAY": "", "WAYLAND_DISPLAY": ""})
    assert h.run(h.HEAPTRACK, "-v").startswith("heaptrack 2.")


@pytest.mark.parametrize("words", [["--asan"], [], ["env", "-i"]])
def test_asan_program(words):
    program = h.build("peak.c", "-fsanitize=address", compiler="gcc")
    h.record(*words, program).succeeds()
    h.expect_cost("peak", site_a=4000000, site_b=5000000)


@h.needs("gdb")
def test_debug_runs_the_program_in_gdb():
    process = h.record(h.build("peak.c"), flags=["-d"], env={"DEBUGINFOD_URLS": ""}).succeeds()
    assert "exited normally" in process.out and h.report()["totals"]["peak_bytes"] == 9000000
