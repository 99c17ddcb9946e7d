"""This system's heaptrack, and programs in a container that has only an older glibc."""
from pathlib import Path

import pytest

import attaching as a
import bare_root
import harness as h
from test_find_leaks import lost

APART = ("--pid", "--net", "--ipc", "--fork", "--kill-child")


@pytest.fixture(autouse=True)
def root(scratch_folder):
    bare_root.make()


def start(*command):
    outer = h.Process(*bare_root.entering(*APART), "--setuid=65534", "--setgid=65534", *command).ready()
    pid, = a.children(outer.pid)
    assert "libc-2." in a.maps(pid)
    return outer, pid


@pytest.mark.parametrize("transport", ["shared", "fifo"])
def test_attach(transport):
    outer, pid = start(bare_root.build("attach_busy.c"), "threads")
    h.detach(h.attach(pid))
    client = h.attach(pid, flags=[f"--transport={transport}"])
    Path("stop").touch()
    outer.succeeds()
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_snapshot():
    _, pid = start(bare_root.build("lost.c"), "stop")
    h.run(h.GRAPH, "snapshot", pid, "-o", "heap.graph")
    assert h.run_json(h.GRAPH, "leaks", "--json", "heap.graph")["lost_blocks"] == 112


def test_launch_with_the_library_shared():
    h.record(*bare_root.entering(shared=[h.PRIVATE]), bare_root.build("lost.c"), flags=["--find-leaks"]).succeeds()
    assert lost() == 126000


def test_launch_without_the_library_runs_unrecorded():
    process = h.record(*bare_root.entering(*APART), bare_root.build("peak.c")).succeeds()
    assert process.out == "OK\n" and "peak is not recorded: it cannot read heaptrack's library" in process.err


def test_32_bit_child_runs_without_the_library():
    Path("exits.c").write_text('void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(7)); }')
    program = h.build("exits.c", "-m32", "-nostdlib", "-static", compiler="gcc", folder=Path())
    process = h.record("sh", "-c", f"{program}; echo $?").succeeds()
    assert process.out == "7\n" and "exits is not recorded: it is 32-bit" in process.err
