"""A seccomp filter is judged on the calls that heaptrack makes, whether the process has it already or inherits it."""
import functools
import os
import signal
import subprocess
from pathlib import Path

import pytest

import attaching as a
import filtered
import harness as h

pytestmark = [h.needs_root, h.needs("systemd-analyze"), pytest.mark.unsanitized("a sanitizer makes calls of its own")]


@functools.cache
def systemd_calls(name):
    if not name.startswith("@"):
        return frozenset([name])
    words = subprocess.check_output(["systemd-analyze", "--no-pager", "syscall-filter", name], text=True)
    members = [line.strip() for line in words.splitlines()[1:] if line.strip() and "#" not in line]
    return frozenset().union(*map(systemd_calls, members))


def under(mode, *calls):
    return h.PYTHON, h.HERE / "filtered.py", mode, ",".join(calls)


def as_system_service():
    """The filter of Debian's redis-server.service."""
    forbidden = systemd_calls("@privileged") | systemd_calls("@resources")
    return under("allow", *systemd_calls("@system-service") - forbidden)


def start_filtered(mode, *calls):
    return a.start("filtered", mode, *map(filtered.number_of, calls))


def record_to_the_end(target, **options):
    client = h.attach(target.pid, **options)
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))
    return client


@pytest.mark.parametrize("calls", [["reboot", "ptrace", "mount"], ["tkill", "tgkill", "process_vm_readv", "prctl"],
                                   ["memfd_create", "pwrite64", "prlimit64", "mknodat"], ["socket"], ["recvmsg"],
                                   ["restart_syscall"]])
def test_calls_that_an_attach_can_do_without(calls):
    record_to_the_end(start_filtered("kill", *calls))


@pytest.mark.parametrize("mode, calls", [("kill", ["mprotect"]), ("kill", ["openat"]), ("kill", ["madvise"]),
                                         ("kill", ["connect", "mknodat"]), ("deny", ["mmap"]), ("deny", ["getpid"]),
                                         ("thread", ["getpid"])])
def test_a_refusal_names_the_call(mode, calls):
    target = start_filtered(mode, *calls)
    message = a.refusal(h.Process(h.HEAPTRACK, "-o", "rec", "-p", target.pid))
    assert "seccomp filter" in message and f" {calls[0]}, " in message
    assert "libheaptrack" not in a.maps(target.pid)
    a.finish(target)


def test_the_filter_of_another_thread_is_heeded():
    record_to_the_end(start_filtered("thread", "prctl"))
    h.expect(in_thread=(1, 3001))


@h.needs("setpriv")
def test_a_filter_that_cannot_be_read():
    target = start_filtered("kill", "reboot")
    client = h.Process("setpriv", "--bounding-set=-sys_admin", h.HEAPTRACK, "-o", "rec", "-p", target.pid)
    assert "CAP_SYS_ADMIN" in a.refusal(client)
    a.finish(target)


def test_attach_from_under_the_same_filter_as_in_a_container():
    target = a.start("busy", "idle", under=under("kill", "reboot"))
    client = h.Process(*under("kill", "reboot"), h.HEAPTRACK, "-o", "rec", "-p", target.pid)
    h.wait_for(lambda: "attached" in client.err, "attach")
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


@pytest.mark.parametrize("action", ["kill", "trap", "pretend"])
def test_attach_does_without_populating_pages(action):
    record_to_the_end(a.start("few_advices", action))
    h.expect_cost("mapped", map_through_table=1 << 20)


def test_attach_does_without_populating_pages_under_the_same_filter():
    target = a.start("few_advices", "kill")
    client = h.Process(a.program("few_advices"), "kill", h.HEAPTRACK, "-o", "rec", "-p", target.pid)
    h.wait_for(lambda: "attached" in client.err, "attach")
    a.finish(target)
    client.succeeds()
    h.expect_cost("mapped", map_through_table=1 << 20)


@pytest.mark.parametrize("flags", [[], ["--transport=fifo", "--unwind=libunwind"]])
def test_attach_to_a_system_service(flags):
    record_to_the_end(a.start("busy", "threads", under=as_system_service()), flags=flags)


@pytest.mark.parametrize("flags", [[], ["--exec"]])
def test_launch_as_a_system_service_keeps_names(flags):
    Path("stop").touch()
    client = h.Process(*as_system_service(), h.HEAPTRACK, *flags, "-o", "rec", a.program("busy"), "idle").succeeds()
    h.wait_for(lambda: "next:" in client.err, "summary")
    assert len(client.err.splitlines()) == 2
    h.expect(at_stop=(1, 7002))


@pytest.mark.parametrize("call, flags", [("socket", []), ("madvise", []), ("ptrace", ["--find-leaks"])])
def test_launch_under_a_filter_that_would_kill(call, flags):
    message = a.refusal(h.Process(*under("kill", call), h.HEAPTRACK, *flags, "touch", "ran"))
    assert f"kills for {call}," in message and not Path("ran").exists()
    h.run(*under("kill", call), h.HEAPTRACK, "--exec", "--best-effort", *flags, "touch", "ran")
    assert Path("ran").exists()


def test_a_child_of_vfork_can_do_without_getppid():
    h.record(*under("kill", "getppid"), h.build("vforks_after_bare_fork.c"), "vfork").succeeds()
    h.expect(list(Path("rec.children").iterdir()), in_child=(1, 300))


def test_a_filter_that_kills_for_making_code():
    strict = under("kill-for-code", "mprotect")
    target = a.start("busy", "idle", under=strict)
    assert "for mprotect," in a.refusal(h.Process(h.HEAPTRACK, "-o", "rec", "-p", target.pid))
    a.finish(target)
    built_in = a.program("busy", "-l:libjemalloc.a", "-lm")
    assert "for mprotect," in a.refusal(h.Process(*strict, h.HEAPTRACK, built_in, "idle"))
    assert "unharmed" in h.run(*strict, h.HEAPTRACK, "-o", "rec", "sh", "-c", f"{built_in} idle && echo unharmed")


@pytest.mark.parametrize("inherited, between, own, buffers", [
    (None, None, "none", "unmapped"), ("reboot", None, "none", "unmapped"), ("membarrier", None, "none", "unmapped"),
    ("reboot", "membarrier", "none", "unmapped"), (None, None, "seen", "unmapped"), (None, None, "unseen", "mapped"),
    ("reboot", None, "by-number", "unmapped")])
def test_buffers_are_unmapped_only_after_a_barrier_that_cannot_kill(inherited, between, own, buffers):
    outer, inner = (under("kill", call) if call else () for call in (inherited, between))
    process = h.Process(*outer, h.HEAPTRACK, "-o", "rec", *inner, h.build("outlives_collector.c"), own).ready()
    os.kill(h.collector_of(process), signal.SIGKILL)
    Path("stop").touch()
    process.wait()
    assert process.out == f"READY\n{buffers}\n"
