"""Stopping threads, to attach or to scan, must not show in the program; and a failure names its real cause."""
import os
import signal
from pathlib import Path

import pytest

import attaching as a
import harness as h
from graphs import ask

pytestmark = h.needs_root

LOADER = h.LOADER


def snapshot(target):
    return h.Process(h.GRAPH, "snapshot", target.pid, "-o", "heap.graph")


def search(target):
    return h.Process(h.HEAPTRACK, "--find-leaks", "--duration", "0.01", "-o", "rec", "-p", target.pid)


@pytest.mark.parametrize("call", ["write", "writev", "terminal", "send", "sendmsg", "sendfile", "recv", "recvmsg",
                                  "random", "copy", "io_uring"])
def test_transfers_are_completed(call):
    target = a.start("transfers", call)
    for _ in range(6):
        assert "warning" not in snapshot(target).succeeds().err, target.out
    search(target).succeeds()
    assert ask("leaks", "heap.graph")["lost_blocks"] == 0
    a.finish(target)


@pytest.mark.parametrize("call", ["epoll_wait", "epoll_pwait", "ppoll", "sigtimedwait", "semop", "timed_recv"])
def test_waits_go_on_after_a_scan(call):
    target = a.start("waits", call)
    a.wait_until_asleep(target.pid)
    snapshot(target).succeeds()
    search(target).succeeds()
    a.wait_until_asleep(target.pid)
    os.kill(target.pid, signal.SIGUSR1)
    a.finish(target)


def test_a_call_that_cannot_be_completed_is_only_watched():
    target = a.start("stuck", "recvmmsg")
    a.wait_until_asleep(target.pid)
    assert "not stopped" in snapshot(target).succeeds().err
    a.finish(target)


def test_other_threads_run_on_while_one_waits_in_vfork():
    target = a.start("stuck", "beside_vfork")
    for _ in range(3):
        snapshot(target).succeeds()
    a.finish(target)


@h.needs("strace")
def test_a_thread_that_cannot_be_seized_is_not_taken_for_ended():
    target = a.start("transfers", "write")
    tid = max(os.listdir(f"/proc/{target.pid}/task"), key=lambda tid: int(tid) != target.pid)
    h.Process("strace", "-e", "none", "-p", tid)
    h.wait_for(lambda: a.status(tid, "TracerPid") != "0", "strace")
    assert "already traced" in a.refusal(snapshot(target))


@pytest.mark.parametrize("command", [snapshot, search])
@pytest.mark.parametrize("how, cause", [("exit", "has ended"), ("exec", "has started another program")])
def test_a_process_that_leaves_meanwhile(command, how, cause):
    for _ in range(4):
        Path("stop").unlink(missing_ok=True)
        target = a.start("leaves", how)
        client = command(target)
        assert client.wait(30) == 0 or cause in client.err
        Path("stop").touch()
        target.popen.send_signal(signal.SIGTERM)
        target.wait(30)


def test_the_forking_thread_is_borrowed_for_dlopen():
    for _ in range(5):
        Path("stop").unlink(missing_ok=True)
        target = a.start("leaves", "fork")
        a.wait_until_asleep(target.pid)
        h.detach(h.attach(target.pid))
        a.finish(target)


@pytest.mark.parametrize("allocator, helper", [("glibc", "resumes"), ("glibc", "acknowledges"), ("glibc", "jumps"),
                                               ("glibc", "ends"), ("other", "resumes"), ("other", "acknowledges"),
                                               ("glibc", "unsignalled"), ("glibc", "slow")])
def test_a_suspended_thread_has_a_lock_and_needs_the_borrowed_one(allocator, helper):
    library = [a.program("suspends", "-DLIBRARY", "-shared", "-fPIC")] if allocator == "other" else []
    target = a.start("suspends", helper, flags=("-fPIC", "-Wl,--no-as-needed", *library, "-lm"))
    client = h.attach(target.pid)
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_a_program_that_was_started_through_the_loader():
    target = h.Process(LOADER, a.program("leaves"), "wait")
    h.wait_for(lambda: "[heap]" in a.maps(target.pid), "the first allocation")
    snapshot(target).succeeds()
    client = h.attach(target.pid)
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_an_allocator_is_noticed_in_a_program_that_was_started_through_the_loader():
    target = h.Process(LOADER, h.build("lost.c", "-l:libjemalloc_pic.a", "-lm", "-s"), "stop").ready()
    assert "has jemalloc built in, but is stripped" in a.refusal(h.Process(h.HEAPTRACK, "-p", target.pid))
