"""After an attach, allocators are hooked at their entries, while the program's threads run."""
import re
import socket
import threading
from pathlib import Path

import pytest

import attaching as a
import harness as h
from allocators import GUARD_BRANCHES, JEMALLOC, OWN, TCMALLOC, VALKEY, hook, needs_valkey

pytestmark = h.needs_root

ALLOCATORS = {"glibc": (), "shared jemalloc": ("-ljemalloc",), "shared mimalloc": ("-lmimalloc",),
              "jemalloc": JEMALLOC, "tcmalloc": TCMALLOC, "own": OWN}


def record_to_the_end(target, flags=()):
    client = h.attach(target.pid, flags=flags)
    assert " rwx" not in a.maps(target.pid)
    a.finish(target)
    return client.succeeds()


def expect_whole_stacks_from_handler():
    """The handler also runs at each instruction of the trampoline."""
    stacks = [frames for frames, _ in h.stacks("mapped") if "map_in_handler" in frames]
    assert stacks and all("step_into_malloc" in frames and "park" in frames for frames in stacks)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_stored_pointers_are_seen_and_stay_the_same(allocator):
    target = a.start("entries", "stored", flags=ALLOCATORS[allocator])
    h.detach(h.attach(target.pid))
    record_to_the_end(target)
    h.expect(through_pointers=(200, 100000), at_stop=(1, 7002))
    assert "same pointers" in target.out and h.report()["warnings"] == []


@pytest.mark.parametrize("allocator", ["glibc", "shared jemalloc", "jemalloc"])
def test_code_stays_one_mapping(allocator):
    """A program's own libunwind finds wrong names in code that has been split."""
    def code_of_files():
        return {line for line in a.maps(target.pid).splitlines() if re.search(r" r-xp .* /", line)}

    target = a.start("entries", "stored", flags=ALLOCATORS[allocator])
    before = code_of_files()
    h.detach(h.attach(target.pid))
    assert before and before <= code_of_files()
    a.finish(target)


def test_a_child_of_clone_from_before_the_attach_allocates_beside_its_parent():
    library = h.build("allocating_guest.c", "-DLIBRARY", "-shared", "-fPIC", output="libguest.so")
    target = h.Process(h.build("allocating_guest.c", library), "waits").ready()
    client = h.attach(target.pid)
    Path("go").touch()
    target.succeeds()
    client.succeeds()
    h.expect(in_host=(500000, 0), in_guest=(500000, 0))


def test_protection_that_another_thread_sets_on_code_stays():
    target = a.start("own_code", "patches", flags=JEMALLOC)
    client = h.attach(target.pid)
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


def test_locked_code_is_not_copied():
    def copied_kilobytes():
        usage = Path(f"/proc/{target.pid}/smaps").read_text()
        return sum(map(int, re.findall(r" r-xp [^\n]*own_code.*?^Anonymous: +(\d+)", usage, re.M | re.S)))

    target = a.start("own_code", "locks", flags=JEMALLOC)
    h.detach(h.attach(target.pid))
    assert 0 < copied_kilobytes() < 1024
    a.finish(target)


def test_no_room_below_libc():
    record_to_the_end(a.start("entries", "crowded"))
    h.expect(through_pointers=(200, 100000))


@pytest.mark.parametrize("allocator, flags", [("glibc", []), ("jemalloc", []),
                                              ("jemalloc", ["--unwind=libunwind", "--transport=fifo"])])
def test_threads_that_signals_hold_within_the_first_instructions(allocator, flags):
    record_to_the_end(a.start("entries", "parked", flags=ALLOCATORS[allocator]), flags)
    expect_whole_stacks_from_handler()


def test_library_that_guards_its_branches_keeps_its_protection():
    def flags_of_code():
        smaps = Path(f"/proc/{target.pid}/smaps").read_text()
        found = re.findall(r" r-xp [^\n]*/libown.so\n.*?VmFlags:([^\n]*)", smaps, re.S)
        return {frozenset(line.split()) - {"ac"} for line in found}

    # The start-up files and libgcc may lack the mark, without which no module is guarded.
    alone = ["-nostartfiles", *["-mno-outline-atomics"] * h.IS_AARCH64]
    library = h.build("own_allocator.c", "-shared", "-fPIC", *alone, GUARD_BRANCHES, output="libown.so")
    target = a.start("entries", "parked", flags=(str(library),))
    before = flags_of_code()
    assert all("bt" in flags for flags in before) == ("bti" in Path("/proc/cpuinfo").read_text().split())
    client = h.attach(target.pid)
    assert len(before) == 1 and flags_of_code() == before
    a.finish(target)
    client.succeeds()
    h.expect(at_stop=(1, 7002))
    expect_whole_stacks_from_handler()


def test_glibcs_own_calls_are_not_counted():
    record_to_the_end(a.start("entries", "threads_end"))
    h.expect(fill_cache=(200, 0))
    assert "older" not in h.run(h.PRINT, "rec.zst")


def test_code_that_cannot_be_written():
    target = a.start("entries", "no_new_code", flags=JEMALLOC)
    assert "may not change" in a.refusal(h.Process(h.HEAPTRACK, "-p", target.pid))
    redirected = a.start("entries", "no_new_code")
    client = record_to_the_end(redirected)
    a.finish(target)
    h.expect(at_stop=(1, 7002))
    assert "pointers to malloc or free" in client.err and "pointers to malloc or free" in str(h.report()["warnings"])


def set_breakpoint_in_allocator(target):
    libc = next(line.split() for line in a.maps(target.pid).splitlines() if "/libc.so" in line)
    offset = int(re.search(r"^(\w+) \w pvalloc@", h.run("nm", "-D", libc[5]), re.M)[1], 16)
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(libc[0].split("-")[0], 16) + offset)
        memory.write(b"\0\0\x20\xd4" if h.IS_AARCH64 else b"\xcc")


def test_breakpoint_at_the_entry():
    target = a.start("entries", "stored")
    set_breakpoint_in_allocator(target)
    assert "pointers to malloc or free" in record_to_the_end(target).err
    h.expect(at_stop=(1, 7002))


@pytest.mark.parametrize("flags", [[], ["--unwind=libunwind"]])
def test_child_forked_while_the_allocator_is_being_redirected(flags):
    target = a.start("forks", "redirection")
    set_breakpoint_in_allocator(target)
    a.wait_until_asleep(target.pid)
    client = h.attach(target.pid, flags=flags)
    Path("stop").touch()
    assert target.wait(30) == 7, target.out
    client.succeeds(30)
    child = h.recordings()[1:]
    assert h.under("in_child", h.stacks("allocations", child)) == 100
    assert h.under("in_child", h.stacks("leaked", child)) == 0


def test_named_functions():
    program = h.build("odd_entries.c")
    target = h.Process(program, "undone", "wait").ready()
    function, cause = ("loops_far", "branches back") if h.IS_AARCH64 else ("only_short", "while it runs")
    refusal = a.refusal(h.Process(h.HEAPTRACK, *hook(function), "-p", target.pid))
    assert cause in refusal and function in refusal and "heaptrack" not in a.maps(target.pid)
    h.detach(h.attach(target.pid, flags=hook("bump")))
    record_to_the_end(target, hook("undone"))
    h.expect(pool_kept=(100, 2400), pool_returned=(100, 0))


def test_hooks_of_an_earlier_attach_pass_calls_on():
    target = h.Process(h.build("odd_entries.c"), "undone", "wait").ready()
    h.detach(h.attach(target.pid, flags=hook("undone")))
    record_to_the_end(target)
    assert h.report()["totals"]["allocations"] == 0


def test_first_attaches_to_busy_programs():
    assert "12 cycles with no hang" in h.run(h.ROOT / "tests/bench/attach.py", "--soak", 12, "--built-in")


class Valkey:
    """A server on a socket in the test's folder."""

    COMMAND = (VALKEY, "--port", "0", "--unixsocket", "valkey.sock", "--save", "", "--latency-tracking", "no")

    def __init__(self):
        self.socket = socket.socket(socket.AF_UNIX)
        h.wait_for(lambda: self.socket.connect_ex("valkey.sock") == 0, "server")
        self.replies = self.socket.makefile("rb")

    def ask(self, *commands):
        self.socket.sendall("".join(f"{command}\r\n" for command in commands).encode())
        replies = []
        for _ in commands:
            line = self.replies.readline()
            assert line[:1] in (b"+", b":", b"$"), line
            replies.append(self.replies.read(int(line[1:]) + 2) if line[:1] == b"$" else line)
        return replies

    def used_bytes(self):
        return int(re.search(rb"used_memory:(\d+)", self.ask("INFO memory")[0])[1])

    def fill(self):
        """The server counts whole size classes, which these values nearly fill."""
        for start in range(0, 6000, 100):
            self.ask(*(f"SET key{i} {'x' * 8150}" for i in range(start, start + 100)))
        self.ask(*(f"DEL key{i}" for i in range(0, 6000, 3)))

    def churn(self, stop):
        while not stop.is_set():
            self.ask(*(f"SET other{i} {'y' * 7 * i}y" for i in range(100)), *(f"DEL other{i}" for i in range(100)))


@needs_valkey
def test_valkey_from_its_start():
    client = h.record(*Valkey.COMMAND)
    server = Valkey()
    server.fill()
    used_bytes = server.used_bytes()
    server.socket.sendall(b"SHUTDOWN NOSAVE\r\n")
    client.succeeds()
    report = h.report()
    assert used_bytes > 32e6 and report["totals"]["leaked_bytes"] == pytest.approx(used_bytes, rel=0.03)
    assert report["warnings"] == []


@needs_valkey
def test_valkey_under_load():
    target = h.Process(*Valkey.COMMAND)
    server, stop = Valkey(), threading.Event()
    load = threading.Thread(target=Valkey().churn, args=[stop])
    load.start()
    try:
        client = h.attach(target.pid)
        before = server.used_bytes()
        server.fill()
    finally:
        stop.set()
        load.join()
    grown_bytes = server.used_bytes() - before
    h.detach(client)
    report = h.report()
    assert grown_bytes > 32e6 and report["totals"]["leaked_bytes"] == pytest.approx(grown_bytes, rel=0.03)
    assert report["warnings"] == [] and server.ask("PING") == [b"+PONG\r\n"] and Path("valkey.sock").exists()
