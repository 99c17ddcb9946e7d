"""Attaching to several processes: -p repeated, --tree, --cgroup and --unit."""
import contextlib
import os
import signal
from pathlib import Path

import pytest

import attaching as a
import harness as h

pytestmark = h.needs_root


def attach(*words, **options):
    client = h.Process(h.HEAPTRACK, *h.MECHANISMS, "-o", "rec", *words, **options)
    h.wait_for(lambda: "attached" in client.err or client.popen.poll() is not None, "attach", 60)
    assert "attached" in client.err
    return client


def expect_leaks(**calls):
    """In the whole run. Each answer is function=calls."""
    h.run(h.PRINT, "rec.zst", "rec.children", "--flamegraph-cost-type", "leaked", "-F", "folded.txt")
    rows = [line.rpartition(" ") for line in Path("folded.txt").read_text().splitlines()]
    sizes = dict(worker_leak=5003, at_stop=7002)
    assert {name: sum(int(row[2]) for row in rows if name in row[0]) / sizes[name] for name in calls} == calls


def test_a_hundred_workers():
    master = a.start("workers", "pool", 50)
    client = attach("-p", master.pid, "--tree")
    a.finish(master)
    assert "and 100 more" in client.succeeds().err and "not recorded" not in client.err
    assert h.report()["totals"]["leaked_bytes"] == 7002 and len(h.recordings()) == 101
    expect_leaks(worker_leak=100, at_stop=1)


def test_children_that_are_forked_meanwhile():
    master = a.start("workers", "growing", 60)
    Path("grow").touch()
    client = attach("-p", master.pid, "--tree")
    h.wait_for(lambda: "GROWN" in master.out, "last child", 60)
    # Of a chain that outruns the attach, the rest is caught up with later.
    pid = master.pid
    while a.children(pid):
        pid, = a.children(pid)
        h.wait_for(lambda: "memfd:heaptrack" in a.maps(pid), f"recording of {pid}", 60)
    a.finish(master)
    assert "refused" not in client.succeeds().err and "not recorded" not in client.err
    expect_leaks(worker_leak=60)


def test_children_that_are_left_out_are_mentioned():
    master = a.start("workers", "pool", 2)
    client = attach("-p", master.pid)
    assert "4 running child processes are left out: workers (" in client.err and "--tree" in client.err
    a.finish(master)
    client.succeeds()
    assert len(h.recordings()) == 1 and "4 running child processes are left out" in h.run(h.PRINT, "rec.zst")


def test_the_run_ends_with_the_last_process():
    master = a.start("workers", "orphans", 2)
    try:
        client = attach("-p", master.pid, "--tree")
        Path("leave").touch()
        master.succeeds()
        h.wait_for_recording(lambda: h.report()["complete"], "end of the first file")
        assert client.popen.poll() is None
    finally:
        Path("stop").touch()
    assert "still recorded" not in client.succeeds().err
    expect_leaks(worker_leak=4)


@pytest.mark.parametrize("flags", [[], ["--no-children"]])
def test_each_refusal_is_listed_and_stops_no_other(flags):
    first, second, stopped, taken = (a.start("busy", "idle") for _ in range(4))
    h.stop(stopped.pid)
    other = h.attach(taken.pid, name="other")
    absent = Path("/proc/sys/kernel/pid_max").read_text().strip()
    client = attach(*flags, *(f"-p{pid}" for pid in (taken.pid, absent, first.pid, stopped.pid, second.pid, first.pid)))
    os.kill(stopped.pid, signal.SIGCONT)
    a.finish(first, second, stopped, taken)
    other.succeeds()
    for words in (f"{taken.pid} (busy) is already being recorded", f"no process {absent}",
                  f"{stopped.pid} (busy) is stopped", f"process {first.pid} (busy) and 1 more",
                  "3 processes were refused"):
        assert words in client.succeeds().err
    assert "3 of the chosen processes could not be attached to" in h.run(h.PRINT, "rec.zst")
    expect_leaks(at_stop=2)


def test_a_warning_about_every_worker_is_not_repeated():
    script = """if True:
        import ctypes, os, time
        for _ in range(5):
            if not os.fork():
                while not os.path.exists("stop"):
                    time.sleep(0.01)
                os._exit(ctypes.CDLL(None).dlmopen(ctypes.c_long(-1), b"absent.so", 2))
        print("READY", flush=True)
        for _ in range(5):
            os.wait()"""
    master = h.Process(h.PYTHON, "-c", script).ready()
    client = attach("-p", master.pid, "--tree")
    Path("stop").touch()
    master.succeeds()
    assert client.succeeds().err.count("load them with dlopen") == 2 and client.err.count("likewise in more") == 1


def test_all_are_refused():
    absent = int(Path("/proc/sys/kernel/pid_max").read_text())
    client = h.Process(h.HEAPTRACK, "-o", "rec", "-p", absent, "-p", absent + 1)
    assert client.wait() == 125 and client.err.count("there is no process") == 2 and not Path("rec.zst").exists()


def test_a_detach_ends_all_recordings():
    master = a.start("workers", "pool", 2)
    h.detach(attach("-p", master.pid, "--tree"))
    assert [h.report(file=file)["complete"] for file in h.recordings()] == [True] * 5
    client = attach("-p", master.pid, "--tree")
    a.finish(master)
    client.succeeds()
    expect_leaks(worker_leak=4)


@h.needs("unshare")
def test_processes_in_different_containers():
    jailed = [a.start("confined", "jail", under=("unshare", "--net")) for _ in range(2)]
    plain = a.start("busy", "idle")
    client = attach(*(f"-p{target.pid}" for target in (*jailed, plain)))
    a.finish(*jailed, plain)
    assert "and 2 more" in client.succeeds().err
    expect_leaks(at_stop=3)


@h.needs("setpriv")
def test_the_fifo_serves_several_users():
    users = [("setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups") for uid in (65534, 0, 65533, 65532)]
    targets = [a.start("busy", "idle", under=user) for user in users]
    client = attach("--transport=fifo", *(f"-p{target.pid}" for target in targets))
    a.finish(*targets)
    assert "and 3 more" in client.succeeds().err
    expect_leaks(at_stop=4)


@pytest.fixture
def unit(tmp_path):
    """The folder of a new control group that is named like a unit, and has one called `inner` within it."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [Path(mount[1]) for mount in mounts if mount[2] == "cgroup2" and os.access(mount[1], os.W_OK)]
    with contextlib.ExitStack() as cleanup:
        if not roots:
            roots = [tmp_path / "cgroups"]
            roots[0].mkdir()
            h.run("mount", "-t", "cgroup2", "none", roots[0])
            cleanup.callback(h.run, "umount", roots[0])
        folder = roots[0] / f"heaptrack-test-{os.getpid()}.service"
        for group in (folder, folder / "inner"):
            group.mkdir()
            cleanup.callback(group.rmdir)
        yield folder
        Path("stop").touch()
        h.end_started_processes()
        h.wait_for(lambda: "populated 0" in (folder / "cgroup.events").read_text(), "empty group", 60)


def within(group):
    return "sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"


def with_systemctl(answer):
    """An environment with a stand-in, so that the machine's own systemd is not asked."""
    Path("bin").mkdir()
    Path("bin/systemctl").write_text(f"#!/bin/sh\necho '{answer}'\n")
    Path("bin/systemctl").chmod(0o755)
    return {"PATH": f"{Path('bin').resolve()}:{os.environ['PATH']}"}


@pytest.mark.parametrize("way", ["folder", "path", "unit", "alias"])
def test_all_processes_of_a_control_group(unit, way):
    targets = (a.start("workers", "pool", 1, under=within(unit)), a.start("busy", "idle", under=within(unit / "inner")),
               a.start("busy", "idle"))
    words = {"folder": ("--cgroup", unit), "path": ("--cgroup", f"/{unit.name}"), "unit": ("--unit", unit.stem),
             "alias": ("--unit", "another-name")}[way]
    client = attach(*words, env=with_systemctl(f"/{unit.name}" if way == "alias" else ""))
    a.finish(*targets)
    assert f"process {targets[0].pid} (workers) and 3 more" in client.succeeds().err
    expect_leaks(worker_leak=2, at_stop=2)


def test_a_newcomer_is_recorded_and_heaptrack_itself_is_not(unit):
    first = a.start("busy", "idle", under=within(unit))
    client = h.Process(*within(unit), h.HEAPTRACK, "-o", "rec", "--cgroup", unit)
    h.wait_for(lambda: "attached" in client.err, "attach")
    newcomer = a.start("busy", "idle", under=within(unit))
    h.wait_for(lambda: "memfd:heaptrack" in a.maps(newcomer.pid), "attach to the newcomer", 60)
    a.finish(first, newcomer)
    client.succeeds()
    assert len(h.recordings()) == 2
    expect_leaks(at_stop=2)


def test_a_group_with_nothing_to_record(unit):
    environment = with_systemctl("")
    for words, cause in ((("--cgroup", unit), "has no process"), (("--cgroup", unit / "absent"), "no control group"),
                         (("--unit", f"{unit.stem}-absent"), "is running"), (("--unit", "a/b"), "one unit")):
        assert cause in a.refusal(h.Process(h.HEAPTRACK, *words, env=environment))
