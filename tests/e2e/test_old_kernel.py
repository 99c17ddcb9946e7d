"""Without the system calls that are newer than Linux 4.18. scripts/test-platforms runs many more tests in this way."""
import functools
import os
import signal
from pathlib import Path

import pytest

import harness as h
from pyroscope import Pyroscope

pytestmark = pytest.mark.unsanitized("the sanitizers make system calls of their own")


@functools.cache
def launcher():
    return h.build("old_kernel.c")


def heaptrack(*words, calls="absent", under=(), **options):
    return h.Process(*under, launcher(), calls, h.HEAPTRACK, "-o", "rec", *words, **options)


def attach(pid):
    client = heaptrack("-p", pid)
    h.wait_for(lambda: "attached" in client.err, "attach")
    return client


@pytest.mark.parametrize("calls", ["absent", "denied", "deadly"])
def test_children_are_recorded_and_their_ends_are_noticed(calls):
    script = "for i in 1 2 3 4 5 6; do $0 10 & done; wait"
    process = heaptrack("sh", "-c", script, h.build("steady.c"), calls=calls).succeeds()
    h.expect(["rec.children"], steady_leak=(60, 60000))
    assert "still recorded" not in process.err and all(h.report(file=file)["complete"] for file in h.recordings())


def test_rotating_where_new_calls_are_denied():
    heaptrack("--rotate", "1m", h.build("peak.c"), calls="denied").succeeds()
    assert h.report(file="rec")["totals"]["peak_bytes"] == 9000000


def test_in_place_with_pushing():
    with Pyroscope() as server:
        heaptrack("--exec", "--push", server.url, h.build("steady.c"), 5, calls="deadly").succeeds()
        h.wait_for(lambda: server.total("alloc_objects", "steady_temp") == 5000, "push")


def test_process_lives_on_without_its_main_thread():
    script = ("import ctypes, threading, time; libc = ctypes.CDLL(None)\n"
              "threading.Thread(target=lambda: (time.sleep(0.5), libc.malloc(64000000), libc.exit(0))).start()\n"
              "libc.pthread_exit(None)")
    heaptrack("sh", "-c", '"$@"; true', "sh", h.PYTHON, "-c", script).succeeds()
    assert h.report(file="rec.children")["totals"]["peak_bytes"] > 64000000


@h.needs_root
def test_attach_ends_with_a_process_that_is_not_yet_reaped():
    target = h.Process(h.build("steady.c"), 10000).ready()
    client = attach(target.pid)
    os.kill(target.pid, signal.SIGKILL)
    client.succeeds(20)
    assert "\n#end signal 9\n" in h.text_of()


@h.needs_root
def test_later_process_with_the_same_id_is_not_taken_for_the_recorded_one():
    """The collector is stopped while the id changes hands."""
    script = """
        $2 10000 >ready & first=$!
        until [ -s ready ]; do sleep 0.01; done
        $0 absent $1 -o rec -p $first 2>messages & client=$!
        until grep -q attached messages; do sleep 0.01; done
        collector=$(cat /proc/$client/task/$client/children)
        kill -STOP $collector; kill -KILL $first; wait $first
        echo $((first - 1)) >/proc/sys/kernel/ns_last_pid
        sleep 1000 & [ $! = $first ] || exit 9
        kill -CONT $collector; wait $client && kill -0 $first"""
    h.run("unshare", "-pf", "--kill-child", "--mount-proc", "sh", "-c", script, launcher(), h.HEAPTRACK,
          h.build("steady.c"), seconds=30)


@h.needs_root
def test_proc_of_another_pid_namespace():
    """A namespace beside ours has other processes with the same ids."""
    h.Process("unshare", "-pf", "--kill-child", "sh", "-c",
              "for i in 1 2 3 4; do sleep 99 & done; echo READY; wait").ready()
    heaptrack(h.build("main_thread_exits.c"), under=("unshare", "-pf", "--kill-child")).succeeds()
    assert "main_thread_exits" in next(line for line in h.text_of().splitlines() if line.startswith("X "))
    h.expect(touch=(1, 64_000_000))


def test_program_in_our_place_finds_no_signal_from_asking_the_filter():
    blocked = {"preexec_fn": lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])}
    status = heaptrack("--exec", "cat", "/proc/self/status", **blocked).succeeds().out
    assert "ShdPnd:\t0000000000000000\n" in status and Path("rec.zst").exists()
