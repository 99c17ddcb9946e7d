"""heaptrack and its collector share descriptors, limits and namespaces with the program, and must leave them to it."""
import contextlib
import os
import random
import select
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness as h

unsanitized = pytest.mark.unsanitized("a sanitizer needs threads, descriptors and a /proc of its own")
LOADER = h.LOADER


def sees_end_of_file(fd):
    return select.select([fd], [], [], 20)[0] and os.read(fd, 100) == b""


@pytest.fixture
def record_within(monkeypatch):
    """Records under a limit on processes. That counts all of a user's, so each test takes an unused user."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        h.run("cp", "-r", h.BUILD / "bin", h.BUILD / "libexec", ".")
        user = 2_000_000 + random.randrange(1_000_000)
        yield lambda limit, *command: h.Process("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups",
                                                "prlimit", f"--nproc={limit}", "bin/heaptrack", "-o", "rec", *command)


@pytest.mark.parametrize("stream, channel", [("stdout", "pipe"), ("stderr", "pipe"), ("stderr", "socket"),
                                             ("other", "pipe")])
def test_reader_sees_the_end_of_what_the_program_closes(stream, channel):
    ours, theirs = os.pipe() if channel == "pipe" else (end.detach() for end in socket.socketpair())
    number = {"stdout": 1, "stderr": 2}.get(stream, theirs)
    options = {"pass_fds": [theirs]} if stream == "other" else {stream: theirs}
    process = h.record("bash", "-c", f"exec {number}>&-; read x", stdin=subprocess.PIPE, **options)
    os.close(theirs)
    assert sees_end_of_file(ours)
    process.popen.communicate(b"\n", timeout=60)
    assert process.wait() == 0
    if (stream, channel) == ("stderr", "pipe"):
        assert b"allocations" in os.read(ours, 1000), "a reader that stays still gets the summary"
    os.close(ours)


def test_writer_notices_that_the_program_closed_its_input():
    process = h.record("sh", "-c", "exec <&-; echo READY; exec sleep 100", stdin=subprocess.PIPE).ready()
    with pytest.raises(BrokenPipeError):
        os.write(process.popen.stdin.fileno(), b"x")


def test_summary_survives_a_program_that_closes_stderr_at_exit():
    process = h.record("sleep", "1", stderr=subprocess.PIPE)
    assert b"allocations" in process.popen.communicate(timeout=60)[1]


@h.needs_root
@unsanitized
def test_first_process_of_a_container_reaps_orphans_and_finishes_files():
    script = "(true & echo $! > orphan); while [ -e /proc/$(cat orphan) ]; do sleep 0.01; done; $0 > up & " \
             "until [ -s up ]; do sleep 0.01; done"
    h.run("unshare", "-pf", "--kill-child", "--mount-proc", h.HEAPTRACK, "-o", "rec", "sh", "-c", script,
          h.build("many_children.c"), seconds=60)
    assert h.report(file=next(Path("rec.children").glob("many_children.*")))["complete"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_ends_the_wait_for_a_fifos_reader(number):
    os.mkfifo("rec.zst")
    process = h.record("touch", "ran", env={"TMPDIR": os.getcwd()})
    h.wait_for(lambda: "waiting for a reader" in process.err, "word of the wait")
    os.kill(process.pid, number)
    assert process.wait(20) == 128 + number and not Path("ran").exists() and not list(Path().glob("heaptrack-*"))


def test_output_to_a_fifo():
    os.mkfifo("pipe")
    reader = h.Process("sh", "-c", "cat pipe > got.zst")
    process = h.record("sh", "-c", "$0; :", h.build("peak.c"), name="pipe").succeeds()
    reader.succeeds()
    folder, = Path().glob("heaptrack.sh.*.children")
    assert h.report(file="got.zst")["complete"] and folder.name in process.err and not Path("pipe.zst").exists()
    assert h.report(file=next(folder.glob("peak.*")))["totals"]["peak_bytes"] == 9000000


@h.needs_root
@unsanitized
def test_output_to_devices_makes_no_files():
    script = """mkdir dev; mount -t tmpfs none dev; mknod -m 666 dev/null c 1 3; ln -s /proc/self/fd/1 dev/stdout
        mount --move dev /dev; $0 -o /dev/null env sh -c '$0; :' $1 > /dev/null
        $0 -o /dev/stdout true > got.zst; ls /dev"""
    process = h.Process("unshare", "-m", "sh", "-ec", script, h.HEAPTRACK, h.build("peak.c")).succeeds()
    assert process.out.split() == ["null", "stdout"] and not list(Path().glob("*.children"))
    assert "9.00 MB" in process.err and h.report(file="got.zst")["complete"]


def test_graph_to_a_descriptor_is_refused():
    process = h.record("true", flags=["--find-leaks", "--graph", "/dev/stdout"])
    assert process.wait() == 125 and "name a file or a FIFO" in process.err


@pytest.mark.parametrize("removed", [False, True])
def test_earlier_runs_daemon_keeps_out_of_a_new_run(removed):
    os.mkfifo("go")
    h.record("sh", "-c", "(read x < go; $0; :) > /dev/null &", h.build("peak.c")).succeeds()
    if removed:
        Path("rec.zst").unlink()
    h.record("sh", "-c", "/bin/echo; :").succeeds()
    Path("go").write_text("\n")
    h.wait_for(lambda: list(Path().glob("rec.*.children/peak.*")), "recording in a folder of its own")
    assert not list(Path("rec.children").glob("peak.*"))


@unsanitized
def test_threads_do_not_grow_with_processes():
    process = h.record(h.build("many_children.c"), 200, stdin=subprocess.PIPE).ready()
    assert len(os.listdir(f"/proc/{h.collector_of(process)}/task")) <= len(os.sched_getaffinity(0)) + 6
    process.popen.communicate(timeout=120)
    assert process.wait() == 0 and len(h.recordings()) == 201
    assert h.run_json(h.PRINT, "--json", "rec.children")["totals"]["leaked_bytes"] >= 200 * 1_000_000


@pytest.mark.parametrize("flags", [[], ["--find-leaks"], ["--replayable"]])
def test_busy_processes_with_threads_are_all_exact(flags):
    h.record(h.build("many_children.c"), 8, 20000, flags=flags).succeeds()
    h.expect(h.recordings(), churn=(8 * 3 * 20000, 0), keep=(8, 8 * 1_000_000))


def test_children_run_on_when_the_collector_is_killed():
    process = h.record(h.build("many_children.c"), 8, 500000, stdin=subprocess.PIPE).ready()
    os.kill(h.collector_of(process), signal.SIGKILL)
    process.popen.communicate(timeout=60)
    assert process.wait() == 125 and "DONE" in process.out and "killed by signal 9" in process.err


def test_blocked_output_holds_no_other_process_back():
    os.mkfifo("rec.zst")
    with contextlib.ExitStack() as stack:
        fifo = os.open("rec.zst", os.O_RDWR | os.O_NONBLOCK)
        stack.callback(os.close, fifo)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(fifo, bytes(4096))
        h.record("sh", "-c", "sleep 0.6; $0; echo READY; read x", h.build("peak.c"), stdin=subprocess.PIPE).ready()
        h.wait_for(lambda: any(file.stat().st_size for file in Path("rec.children").glob("peak.*")), "child's file")
        assert h.report(file=next(Path("rec.children").glob("peak.*")))["totals"]["peak_bytes"] == 9000000


def test_slow_symbols_hold_no_other_file_back():
    script = "echo READY; read x; for i in 1 2 3 4; do $0 0; done; sh -c 'echo $$ > last'; read x"
    process = h.record("sh", "-c", script, h.build("many_children.c"), stdin=subprocess.PIPE).ready()
    h.wait_for_recording(lambda: True, "names for the shell")
    # Only modules that have no worker yet, as the program's own, need this process.
    fork_server = h.child_named("heaptrack-names", h.collector_of(process))
    os.kill(fork_server, signal.SIGSTOP)
    try:
        os.write(process.popen.stdin.fileno(), b"\n")
        h.wait_for(lambda: Path("last").exists() and Path("last").read_text(), "last child")
        pattern = f"sh*.{int(Path('last').read_text())}.zst"
        h.wait_for(lambda: any(file.stat().st_size for file in Path("rec.children").glob(pattern)), "its file")
        assert not any(file.stat().st_size for file in Path("rec.children").glob("many_children.*"))
    finally:
        os.kill(fork_server, signal.SIGCONT)
    process.popen.communicate(b"\n", timeout=60)
    assert process.wait() == 0 and h.run_json(h.PRINT, "--json", "rec.children")["complete"]


def test_stopped_heaptrack_holds_no_process_back():
    script = "echo READY; read x; for i in $(seq 150); do $0 0 > /dev/null; done; echo DONE"
    process = h.record("sh", "-c", script, h.build("many_children.c", "-static"), stdin=subprocess.PIPE).ready()
    os.kill(process.pid, signal.SIGSTOP)
    os.write(process.popen.stdin.fileno(), b"\n")
    h.wait_for(lambda: "DONE" in process.out, "end of the program", 60)
    os.kill(process.pid, signal.SIGCONT)
    assert process.succeeds().err.count("it is static") == 1 and h.report()["complete"]


@h.needs_root
def test_attach_with_children_and_a_search():
    program = h.Process("sh", "-c", "echo READY; read x; $0 6 2000 < /dev/null; read x", h.build("many_children.c"),
                        stdin=subprocess.PIPE).ready()
    h.wait_until_reading_input(program.pid)
    client = h.attach(program.pid, flags=["--find-leaks"])
    os.write(program.popen.stdin.fileno(), b"\n")
    h.wait_for(lambda: "DONE" in program.out, "end of the children", 60)
    assert "not recorded" not in h.detach(client).err
    h.expect(h.recordings(), churn=(6 * 3 * 2000, 0))


@h.needs_root
@unsanitized
def test_program_keeps_its_allowance_of_processes(record_within):
    record_within(54 + len(os.sched_getaffinity(0)), h.build("many_children.c"), 40).succeeds()
    assert len(h.recordings()) == 41


@h.needs_root
@pytest.mark.parametrize("limit", [1, 2, 4, 5, 8])
@unsanitized
def test_limit_on_processes_is_named_as_the_cause(record_within, limit):
    process = record_within(limit, h.build("peak.c"))
    said = process.err if process.wait() else h.run(h.PRINT, "rec.zst")
    assert "ulimit -u" in said and "install" not in said and "damaged" not in said


@unsanitized
def test_collector_without_descriptors_turns_callers_away():
    process = h.record("sh", "-c", "echo READY; read x; /bin/echo OK; read x", stdin=subprocess.PIPE).ready()
    h.run("prlimit", "--pid", h.collector_of(process), "--nofile=3:")
    os.write(process.popen.stdin.fileno(), b"\n")
    h.wait_for(lambda: "ulimit -n" in process.err, "word of the limit")
    h.run("prlimit", "--pid", h.collector_of(process), "--nofile=1000:")
    process.popen.communicate(b"\n", timeout=60)
    assert "OK" in process.out and h.report()["complete"]


@pytest.mark.parametrize("folder", ["", "/", "/usr/lib/../../"], ids=["installed", "private", "roundabout"])
def test_a_program_waits_only_for_a_library_that_may_vanish(folder):
    library, is_installed = "libz.so.1", not folder
    if not is_installed:
        library = folder + shutil.copy(h.run("cc", f"-print-file-name={library}").strip(), Path.cwd())
    process = h.record(h.build("loads_and_dies.c"), library, stdin=subprocess.PIPE, bufsize=0).ready()
    collector, program = h.collector_of(process), Path(f"/proc/{h.child_named('loads', process.pid)}")
    h.stop(collector)
    process.popen.stdin.write(b"x")
    if is_installed:
        h.wait_for(lambda: not (program / "exe").exists(), "the end of the program")
    else:
        h.wait_for(lambda: "libz" in (program / "maps").read_text() and ") S " in (program / "stat").read_text(),
                   "a sleep with the library loaded")
    os.kill(collector, signal.SIGCONT)
    process.wait()
    assert h.under("inflateInit2_", h.stacks("allocations")) == 1


def test_child_killed_before_its_welcome_is_no_failure():
    script = "echo READY; read x; sleep 100 & echo $! > child; wait; echo DONE; read x"
    process = h.record("sh", "-c", script, stdin=subprocess.PIPE).ready()
    collector = h.collector_of(process)
    h.stop(collector)
    try:
        os.write(process.popen.stdin.fileno(), b"\n")
        h.wait_for(lambda: Path("child").exists() and Path("child").read_text(), "child")
        child = int(Path("child").read_text())
        h.wait_for(lambda: Path(f"/proc/{child}/syscall").read_text().startswith("47 "), "wait in recvmsg")
        os.kill(child, signal.SIGKILL)
        h.wait_for(lambda: "DONE" in process.out, "end of the child")
    finally:
        os.kill(collector, signal.SIGCONT)
    process.popen.communicate(b"\n", timeout=60)
    assert process.wait() == 0 and "ended before its recording" in process.err


def test_resident_size_after_the_main_thread_exits():
    h.record(h.build("main_thread_exits.c")).succeeds()
    assert h.report()["totals"]["peak_resident_bytes"] > 60_000_000


@h.needs_root
@unsanitized
def test_proc_of_another_pid_namespace():
    inside = "unshare", "-pf", "--kill-child", h.HEAPTRACK, "-o", "rec"
    h.run(*inside, h.build("main_thread_exits.c"))
    assert 60_000_000 < h.report()["totals"]["peak_resident_bytes"] < 90_000_000
    assert "main_thread_exits" in next(line for line in h.text_of().splitlines() if line.startswith("X "))
    h.expect(touch=(1, 64_000_000))
    assert "another pid namespace" in h.Process(*inside, "--find-leaks", "ls").succeeds().err
    refused = h.Process(*inside, "-p", 1)
    assert refused.wait() == 125 and "another pid namespace" in refused.err


def test_program_given_to_the_loader_is_the_one_judged():
    h.record(LOADER, "--library-path", ".", h.build("peak.c")).succeeds()
    assert h.report()["totals"]["peak_bytes"] == 9000000
    process = h.record(LOADER, "--argv0", "x", h.build("peak.c", "-static", output="alone"))
    assert process.wait() == 125 and "alone is statically linked" in process.err


def test_budget_on_lost_names_why_there_was_no_search():
    process = h.record(h.build("busy_until.c"), "stop", flags=["--find-leaks"]).ready()
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 130
    check = h.Process(h.PRINT, "rec.zst", "--fail-if", "lost>0")
    assert check.wait() and "without calling exit" in check.err and "record with" not in check.err
