"""--exec and --best-effort: what a service manager expects of the process that it starts."""
import contextlib
import os
import signal
import socket
from pathlib import Path

import pytest

import attaching as a
import harness as h


def wait_for_summary(client):
    h.wait_for(lambda: "next:" in client.err, "summary", 60)


def test_the_program_has_our_pid_and_its_own_status():
    client = h.record("sh", "-c", "echo $$ $PPID; exit 7", flags=["--exec"])
    assert client.wait() == 7 and client.out == f"{client.pid} {os.getpid()}\n"
    wait_for_summary(client)
    assert h.report()["complete"] and "#end exit 7" in h.text_of()


def test_the_program_finds_nothing_of_ours():
    script = """if True:
        import os, signal
        print(sorted(os.listdir("/proc/self/fd")), signal.sigpending(), signal.pthread_sigmask(0, []))
        print(open(f"/proc/self/task/{os.getpid()}/children").read())"""
    options = dict(preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD]))
    alone = h.run(h.PYTHON, "-c", script, **options)
    client = h.record(h.PYTHON, "-c", script, flags=["--exec"], **options)
    assert client.succeeds().out == alone
    wait_for_summary(client)
    for flags in (["--best-effort"], ["--best-effort", "--exec"]):
        assert h.record(h.PYTHON, "-c", script, name="/dev/null/rec", flags=flags).succeeds().out == \
            h.run(h.PYTHON, "-c", script)


def test_an_activated_socket_belongs_to_the_program_alone():
    ours, theirs = socket.socketpair()
    script = f"import os, sys; os.write({theirs.fileno()}, b'hello'); os.close({theirs.fileno()}); sys.stdin.read()"
    reader, writer = os.pipe()
    with ours, theirs:
        client = h.record(h.PYTHON, "-c", script, flags=["--exec"], pass_fds=[theirs.fileno()], stdin=reader)
        theirs.close()
        ours.settimeout(60)
        assert (ours.recv(100), ours.recv(100)) == (b"hello", b"")
    os.close(writer)
    os.close(reader)
    wait_for_summary(client.succeeds())


@h.needs("redis-server")
def test_readiness_comes_from_the_started_process():
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("notify")
        manager.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        manager.settimeout(60)
        client = h.record("redis-server", "--port", 0, "--unixsocket", "redis.sock", "--save", "", "--supervised",
                          "systemd", flags=["--exec"], env={"NOTIFY_SOCKET": f"/proc/{os.getpid()}/cwd/notify"})
        message = b""
        while b"READY=1" not in message:
            message, ((_, _, credentials),), _, _ = manager.recvmsg(1000, socket.CMSG_SPACE(12))
    assert int.from_bytes(credentials[:4], "little") == client.pid
    os.kill(client.pid, signal.SIGTERM)
    wait_for_summary(client.succeeds())
    assert h.under("initServer", h.stacks("allocations")) > 0


def family_of(pid):
    with contextlib.suppress(OSError):
        return [pid, *(member for child in a.children(pid) for member in family_of(child))]
    return []


def companion_of(program):
    """It has the program's standard error, and is no relative of it."""
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "comm").read_text() == "heaptrack\n" and (entry / "fd/2").readlink() == program.err_path:
                return int(entry.name)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_to_the_whole_unit_costs_neither_the_shutdown_nor_names(number):
    script = "import os, time\nprint('READY', flush=True)\nwhile not os.path.exists('stop'): time.sleep(0.01)\n"
    script += f"import ctypes\nctypes.CDLL('{h.build_plugin('a')}').plugin_run()\nprint('OK')"
    client = h.record(h.PYTHON, "-c", script, flags=["--exec"]).ready()
    h.wait_for_recording(lambda: h.under("Py_BytesMain", h.stacks("allocations")), "first names")
    for pid in family_of(companion_of(client)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
    a.finish(client)
    wait_for_summary(client)
    assert "damaged" not in h.text_of() and "could not be read" not in h.text_of()
    # After a SIGTERM the program has only so long, and a busy machine may not give it that.
    if number != signal.SIGTERM or "#end exit 0" in h.text_of():
        h.expect(plugin_a=(1, 4001))
    else:
        assert h.report()["totals"]["duration_ms"] >= 5000


def test_a_killed_program():
    client = h.record(a.program("busy"), "idle", flags=["--exec"]).ready()
    os.killpg(client.pid, signal.SIGKILL)
    wait_for_summary(client)
    assert client.wait() == -signal.SIGKILL and h.report()["complete"]


def test_a_program_that_cannot_run():
    Path("broken").write_text("#!/no/such/interpreter\n")
    Path("broken").chmod(0o755)
    client = h.record("./broken", flags=["--exec"])
    assert client.wait() == 127 and "cannot run ./broken" in a.refusal(client) and not Path("rec.zst").exists()


@pytest.mark.parametrize("flags", [[], ["--exec"]])
@pytest.mark.parametrize("name, link, cause", [("/dev/null/rec", (), "cannot create"), ("rec", ("-static",), "static")])
def test_best_effort_runs_what_cannot_be_recorded(flags, name, link, cause):
    Path("stop").touch()
    command = a.program("confined", *link), "undumpable"
    strict = h.record(*command, name=name, flags=flags)
    assert strict.wait() == 125 and cause in strict.err and strict.out == ""
    lenient = h.record(*command, name=name, flags=[*flags, "--best-effort"]).succeeds()
    assert lenient.out == "READY\nOK\n" and cause in lenient.err and "runs unrecorded" in lenient.err


def test_best_effort_keeps_the_status_when_the_recording_fails_later():
    assert h.record("true", name="/dev/full").wait() == 125
    assert "No space" in h.record("true", name="/dev/full", flags=["--best-effort"]).succeeds().err


@pytest.mark.parametrize("words", [["--exec", "-p", "999999999"], ["--best-effort", "--unit", "a"], ["--tree", "true"],
                                   ["--exec", "--debug", "true"], ["--cgroup", "a", "true"], ["--cgroup", ""]])
def test_options_that_do_not_go_together(words):
    client = h.Process(h.HEAPTRACK, *words)
    assert client.wait() == 2 and "--help" in a.refusal(client)
