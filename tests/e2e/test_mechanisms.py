"""libunwind and the FIFO: that they give the same recordings as the defaults, and serve where those cannot."""
import fcntl
import os
import re
import signal
import stat
import struct
import subprocess
from pathlib import Path

import pytest

import harness as h

FIFO, LIBUNWIND = "--transport=fifo", "--unwind=libunwind"


def notes():
    return str(h.report()["notes"])


def expect_all_until_the_kill():
    h.expect(h.recordings(), leak_early=(1000, 100000), leak_late=(100, 77700), last_words=(1, 123456))


def test_all_four_combinations_agree_on_a_real_program():
    query = "with recursive c(x) as (select 1 union all select x + 1 from c where x < 30000) " \
        "select count(distinct hex(x) || 'x') from c"
    results = []
    for flags in ([], [FIFO], [LIBUNWIND], [FIFO, LIBUNWIND]):
        h.record("sqlite3", ":memory:", query, flags=flags).succeeds()
        assert h.report()["warnings"] == []
        results.append([sorted(h.stacks(cost)) for cost in ("allocations", "temporary", "peak", "leaked")])
    assert sum(value for _, value in results[0][0]) > 50000
    assert results[1:] == [results[0]] * 3


def test_the_fifo_is_private_and_nothing_is_shared_or_left_behind():
    Path("temporary").mkdir()
    process = h.record(h.build("busy_until.c"), "stop", flags=[FIFO, LIBUNWIND],
                       env={"TMPDIR": os.path.abspath("temporary")}).ready()
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    [program] = [Path("/proc", pid) for pid in children if Path("/proc", pid, "comm").read_text() == "busy_until\n"]
    assert " rw-s " not in (program / "maps").read_text()
    held = {int(link.name): link.readlink() for link in (program / "fd").iterdir() if int(link.name) > 2}
    assert len(held) == 2 and min(held) > 100 and all(path.is_fifo() for path in held.values())
    assert {stat.filemode(path.stat().st_mode) for path in Path("temporary").rglob("*")} == {"drwx------", "prw-------"}
    Path("stop").touch()
    h.expect(busy=(int(process.succeeds().out.split()[1]), 0))
    assert not list(Path("temporary").iterdir())


def test_the_default_loads_no_libunwind():
    assert "libunwind" not in h.record("cat", "/proc/self/maps").succeeds().out


@pytest.mark.parametrize("limit, cause", [("-v 8000", "ulimit -v"), ("-f 2000", "ulimit -f")])
def test_small_limits_choose_the_fifo(limit, cause):
    program = h.build("sudden_death.c")
    around = f"ulimit {limit}; exec {h.HEAPTRACK} -o rec {program} kill"
    within = f"exec {h.HEAPTRACK} -o rec sh -c 'ulimit {limit}; exec {program} kill'"
    process = h.Process("sh", "-c", around if limit.startswith("-f") else within)
    assert process.wait() == 137 and "through a FIFO" in process.err and cause in notes()
    expect_all_until_the_kill()


@pytest.mark.parametrize("verdict", ["deny", "kill"])
def test_sandbox_without_sockets_chooses_the_fifo(verdict):
    """Under a filter there is no batch either, so each event is written at once."""
    assert h.record(h.build("without_sockets.c"), verdict, h.build("sudden_death.c"), "kill").wait() == 137
    assert "may not open a socket" in notes()
    expect_all_until_the_kill()


@pytest.mark.unsanitized("LeakSanitizer stops at the filter")
def test_heaptrack_itself_may_not_open_sockets():
    command = [h.build("without_sockets.c"), "deny", h.HEAPTRACK, "-o", "rec", h.build("sudden_death.c"), "kill"]
    assert h.Process(*command).wait() == 137 and "may not open a socket" in notes()
    expect_all_until_the_kill()


def test_mlockall_moves_the_recording_to_the_fifo():
    calls = int(h.record(h.build("locks_while_busy.c")).succeeds().out)
    h.expect(before=(1, 0), after=(1, 200), busy=(calls, 0))
    assert "mlockall" in notes() and h.report()["complete"] and h.report()["warnings"] == []


@pytest.mark.parametrize("how", ["libc", "raw"])
def test_program_takes_the_fifos_number(how):
    calls = int(h.record(h.build("takes_descriptors.c"), how, flags=[FIFO]).succeeds().out)
    assert Path("own").read_bytes() == b""
    h.expect(busy=(calls, 0))


def test_sampling_over_the_fifo():
    h.record(h.build("cross_thread.c"), flags=[FIFO, "--sample=4096"]).succeeds()
    rows = h.stacks("leaked")
    assert abs(h.under("leak_racing", rows) / 8800000 - 1) < 0.1 and h.under("regrow", rows) == 0


def test_what_needs_shared_memory_is_refused_by_name():
    process = h.record("true", flags=[FIFO, "--find-leaks"])
    assert process.wait() == 2 and "--find-leaks needs shared memory" in process.err
    process = h.record("sh", "-c", f"ulimit -v 8000; exec {h.build('peak.c')}", flags=["--find-leaks"]).succeeds()
    assert "lost blocks are unknown: the search needs shared memory" in process.err
    script = ["ruby", f"-I{h.ROOT}/preload", "-rheaptrack", "-e", "Heaptrack.total_bytes_freed"]
    assert "need --transport=shared" in h.record(*script, flags=[FIFO]).succeeds().err


def test_libunwind_reads_tables_that_the_default_walker_cannot():
    h.build("plugin.c", "-shared", "-fPIC", "-Wl,--no-eh-frame-hdr", output="plugin_a.so")
    program = h.build("runpath.c")
    h.record(program, env={"LD_LIBRARY_PATH": os.getcwd()}).succeeds()
    assert "--unwind=libunwind" in notes()
    h.record(program, flags=[LIBUNWIND], env={"LD_LIBRARY_PATH": os.getcwd()}).succeeds()
    [frames] = [frames for frames, _ in h.stacks("leaked") if "plugin_a" in frames]
    assert frames[-3:] == ["main", "plugin_run", "plugin_a"]


@pytest.mark.parametrize("mode, size, caller, leaked", [
    ("altstack", 8192, "in_handler", 60010), ("coroutine", 4096, "coroutine_body", 120040),
    ("thread", 32768, "thread_body", 60030)])
def test_libunwind_on_small_stacks(mode, size, caller, leaked):
    h.record(h.build("odd_stacks.c"), mode, size, flags=[LIBUNWIND], env={"LD_BIND_NOW": "1"}).succeeds()
    h.expect_cost("leaked", **{caller: leaked})


def test_libunwind_after_a_library_is_replaced():
    h.record(h.build("dl_reuse.c"), h.build_plugin("a"), h.build_plugin("b"), flags=[LIBUNWIND]).succeeds()
    assert h.under("load_and_run", [row for row in h.stacks("leaked") if "plugin_b" in row[0]]) == 50020


def test_libunwind_leaves_the_signals_of_libc_blocked():
    h.record(h.build("timer_threads.c"), flags=[LIBUNWIND]).succeeds()
    h.expect(on_tick=(200, 200 * 100))


def test_libunwind_leaves_a_shared_errno_alone():
    h.record(h.build("shared_errno.c"), flags=[LIBUNWIND]).succeeds()


def test_libunwind_allocates_nothing_in_a_program_with_many_keys():
    h.record(h.build("many_keys.c"), flags=[LIBUNWIND]).succeeds()
    h.expect(in_thread=(4, 400))
    process = h.Process("./many_keys", "wait", stdin=subprocess.PIPE)
    h.wait_until_reading_input(process.pid)
    client = h.attach(process.pid, flags=[LIBUNWIND])
    process.popen.stdin.close()
    process.succeeds()
    client.succeeds()
    h.expect(in_thread=(4, 400))


@pytest.mark.parametrize("call", ["openat", "mmap"])
def test_libunwind_obeys_the_programs_filter(call):
    h.record(h.build("forbids_a_call.c"), call, flags=[LIBUNWIND]).succeeds()
    h.expect(confined=(20000, 0))


def test_libunwind_starts_under_a_filter():
    h.record(h.build("forbids_a_call.c"), "mincore", h.build("many_keys.c"), flags=[LIBUNWIND]).succeeds()
    h.expect(h.recordings(), in_thread=(4, 400))


def test_the_fifo_serves_a_program_that_may_have_no_descriptors():
    h.record(h.build("forbids_a_call.c"), "nofile", flags=[FIFO]).succeeds()
    h.expect(confined=(20000, 0))
    assert h.report()["complete"] and h.report()["warnings"] == []


def test_an_idle_process_takes_little_of_the_users_allowance_for_pipes():
    Path("temporary").mkdir()
    process = h.record("sh", "-c", "echo READY; read line", flags=[FIFO], stdin=subprocess.PIPE,
                       env={"TMPDIR": os.path.abspath("temporary")}).ready()
    fifos = [os.open(path, os.O_RDONLY | os.O_NONBLOCK) for path in Path("temporary").glob("*/*[012]")]
    sizes = [fcntl.fcntl(fd, fcntl.F_GETPIPE_SZ) for fd in fifos]
    for fd in fifos:
        os.close(fd)
    process.popen.communicate(b"\n")
    assert sorted(sizes) == [4096, 32768, 32768]


@h.needs_root
def test_program_of_another_user_is_reported_as_out_of_the_fifos_reach():
    process = h.record("setpriv", "--reuid=65534", "/bin/echo", "ran", flags=[FIFO])
    process.wait()
    assert process.out == "ran\n" and "after a change of user" in process.err


def test_libunwind_reads_tables_that_were_registered_with_it():
    h.record(h.build("registers_code.c"), flags=[LIBUNWIND]).succeeds()
    h.expect_cost("leaked", calls_generated=4321)


def test_program_makes_every_descriptor_blocking():
    h.record(h.build("meddles_with_fifo.c"), "block", flags=[FIFO]).succeeds(20)
    h.expect(before=(1, 100), after=(100000, 0))


def test_stray_bytes_in_the_fifo_end_the_recording_and_not_the_program():
    process = h.record(h.build("meddles_with_fifo.c"), "write", flags=[FIFO])
    assert process.wait() == 125 and process.out == "done\n" and "recording stopped early" in process.err
    assert not h.report()["complete"]


def test_greetings_that_name_odd_files_are_ignored():
    Path("temporary").mkdir()
    script = "cat /proc/$$/environ; echo READY; read line; /bin/echo later; exit"
    process = h.record("sh", "-c", script, flags=[FIFO], stdin=subprocess.PIPE,
                       env={"TMPDIR": os.path.abspath("temporary")}).ready()
    password = re.search("HEAPTRACK_SESSION=.{24}(.{24})", process.out)[1].encode()
    version = int(re.search(r"WIRE_VERSION (\d+)", (h.ROOT / "common/protocol/wire.h").read_text())[1])
    [folder] = Path("temporary").iterdir()
    outside = Path("outside").resolve()
    outside.write_text("kept")
    makers = [Path.touch, os.mkfifo, lambda path: path.symlink_to(outside), lambda path: os.link(outside, path)]
    for number, make in enumerate(makers):
        for role in range(3):
            make(folder / f"{number:016x}{role}")
        (folder / "greeting").write_bytes(struct.pack("<I24s52xI4xQ", version, password, 0, number))
    (folder / "greeting").write_bytes(b"?" * 96)
    h.wait_for(lambda: outside.stat().st_nlink == 1 and not list(folder.glob("0" * 15 + "*")), "refusal")
    process.popen.communicate(b"\n")
    process.succeeds()
    assert outside.read_text() == "kept" and len(h.recordings()) == 3 and not folder.exists()


def test_the_default_walker_keeps_the_cfas_offset_apart_from_its_expression():
    h.record(h.build("cfa_expression.c")).succeeds()
    h.expect(calls_assembly=(2, 8642))


def test_a_fork_while_an_ending_thread_gives_libunwind_its_cache_back():
    h.record(h.build("fork_beside_ending_thread.c"), flags=[LIBUNWIND]).succeeds(20)
    h.expect_cost("leaked", h.recordings(), leak_in_child=4000)
    h.record(h.build("fork_beside_ending_thread.c"), "bare", flags=[LIBUNWIND]).succeeds(20)


@pytest.mark.parametrize("way, flags", [("jump", [FIFO]), ("overflow", [FIFO]), ("overflow", [])])
def test_a_handler_that_jumps_leaves_the_locks_in_order(way, flags):
    assert h.record(h.build("leans_on_locks.c", "-Wl,-z,now"), way, flags=flags).succeeds(60).out == "OK\n"


@h.needs_root
def test_a_child_with_its_parents_pid_does_not_wait_for_the_parents_lock():
    command = "unshare", "--pid", "--fork", "--kill-child", h.build("leans_on_locks.c"), "same-pid"
    assert h.record(*command, flags=[FIFO]).succeeds(60).out == "OK\n"


def start_child_at_full_fifo(process, collector):
    h.stop(collector)
    process.popen.stdin.write(b"1")
    h.wait_for(lambda: "CHILD" in process.out, "the child")
    child = int(process.out.split()[-1])
    poll = "73 " if h.IS_AARCH64 else "7 "
    h.wait_for(lambda: Path(f"/proc/{child}/syscall").read_text().startswith(poll), "a full FIFO")
    return child


def start_vfork_child_that_holds_the_lock(*command):
    """It waits for room in the FIFO, since the collector is stopped."""
    Path("not_a_program").write_text("text")
    Path("not_a_program").chmod(0o755)
    process = h.record(*command, flags=[FIFO], stdin=subprocess.PIPE, bufsize=0).ready()
    h.wait_for_recording(lambda: h.under("before", h.stacks("leaked", h.recordings())), "the first block")
    collector = h.collector_of(process)
    return process, collector, start_child_at_full_fifo(process, collector)


@pytest.mark.parametrize("child_does, parent_does, has_filter", [
    ("allocates", "reaps", False), ("allocates", "leaves", False), ("allocates", "joins", False),
    ("allocates", "repeats", False), ("executes", "leaves", False), ("allocates", "reaps", True),
    ("allocates", "leaves", True), ("executes", "joins", True)])
def test_a_vfork_child_that_is_killed_with_a_lock_ends_the_recording_only(child_does, parent_does, has_filter):
    """Under a filter there is no window through which to give the cause, and a zombie is told in another way."""
    sandbox = [h.build("without_sockets.c"), "deny"] if has_filter else []
    process, collector, child = start_vfork_child_that_holds_the_lock(*sandbox, h.build("killed_vfork_child.c"),
                                                                      child_does, parent_does)
    os.kill(child, signal.SIGKILL)
    os.kill(collector, signal.SIGCONT)
    process.popen.stdin.write(b"2")
    assert process.wait(20) == 125 and process.out.endswith("OK\n")
    assert "recording stopped early: a child of vfork was killed" in process.err
    assert not h.report()["complete"] and "a child of vfork was killed" in str(h.report()["warnings"])
    h.expect(before=(1, 100))


@pytest.mark.parametrize("start, child_does", [("BY_CLONE", "allocates"), ("UNSEEN", "executes")])
def test_other_children_that_are_killed_with_a_lock(start, child_does):
    program = h.build("killed_vfork_child.c", f"-D{start}", "-Wl,-z,lazy")
    process, collector, child = start_vfork_child_that_holds_the_lock(program, child_does, "reaps")
    os.kill(child, signal.SIGKILL)
    os.kill(collector, signal.SIGCONT)
    process.popen.stdin.write(b"2")
    assert process.wait(20) == 125 and process.out.endswith("OK\n")


@h.needs_root
def test_a_vfork_child_that_is_killed_with_a_lock_after_an_attach():
    """Its vfork is one that no hook sees, like one from before the attach."""
    program = h.build("killed_vfork_child.c", "-DUNSEEN", "-Wl,-z,lazy")
    target = h.Process(program, "allocates", "reaps", stdin=subprocess.PIPE, bufsize=0).ready()
    collector = h.collector_of(h.attach(target.pid, flags=[FIFO]))
    os.kill(start_child_at_full_fifo(target, collector), signal.SIGKILL)
    os.kill(collector, signal.SIGCONT)
    target.popen.stdin.write(b"2")
    assert target.succeeds(20).out.endswith("OK\n")


def start_holder_and_waiter(holder, waiter, how, sandbox=()):
    """The holder waits for room in the FIFO, since the collector is stopped. Gives the folders of both in /proc."""
    process = h.record(*sandbox, h.build("shares_a_lock.c"), holder, how, flags=[FIFO], stdin=subprocess.PIPE)
    h.wait_for(lambda: process.out.count("/task/") == 2, "both tasks")
    tasks = {name: Path("/proc", path) for name, path in map(str.split, process.out.splitlines())}
    h.wait_for_recording(lambda: h.under("before", h.stacks("leaked", h.recordings())), "the first block")
    collector = h.collector_of(process)
    h.stop(collector)
    for name, call in (holder, "73 " if h.IS_AARCH64 else "7 "), (waiter, "98 " if h.IS_AARCH64 else "202 "):
        Path(name).touch()
        h.wait_for(lambda: (tasks[name] / "syscall").read_text().startswith(call), f"the {name} at the lock")
    return process, collector, tasks[holder], tasks[waiter]


@pytest.mark.parametrize("how, has_filter", [("exits", False), ("exits", True), ("executes", False)])
def test_a_vfork_child_outlives_a_parent_that_ends_with_a_lock(how, has_filter):
    sandbox = [h.build("without_sockets.c"), "deny"] if has_filter else []
    process, collector, thread, child = start_holder_and_waiter("thread", "child", how, sandbox)
    Path("end").touch()
    h.wait_for(lambda: not thread.exists(), "the end of the holder")
    os.kill(collector, signal.SIGCONT)
    try:
        h.wait_for(lambda: process.out.endswith("DONE child\nECHO\n"), "echo from the child")
    except AssertionError:
        os.kill(int(child.name), signal.SIGKILL)
        raise
    process.popen.communicate()


@pytest.mark.parametrize("holder, waiter, how", [
    ("thread", "child", "loses-first-thread"), pytest.param("thread", "child", "unshares", marks=h.needs_root),
    pytest.param("child", "thread", "unshares", marks=h.needs_root)])
def test_a_lock_is_not_taken_from_a_holder_that_only_seems_to_have_ended(holder, waiter, how):
    process, collector, holding, waiting = start_holder_and_waiter(holder, waiter, how)
    os.kill(int(holding.parts[2]), signal.SIGSTOP)
    # h.stop() would wait for all threads, of which one may have ended or be in vfork.
    h.wait_for(lambda: ") T " in (holding / "stat").read_text(), "the holder's stop")
    os.kill(collector, signal.SIGCONT)

    def sleeps():
        return int(re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", (waiting / "status").read_text())[1])

    earlier = sleeps()
    h.wait_for(lambda: "DONE" in process.out or sleeps() >= earlier + 2, "two looks at the holder")
    had_waited = "DONE" not in process.out
    os.kill(int(holding.parts[2]), signal.SIGCONT)
    Path("stop").touch()
    h.wait_for(lambda: "ECHO" in process.out, "echo from the child")
    Path("end").touch()
    assert process.succeeds(20).out.count("DONE") == 2 and had_waited and h.report()["complete"]


def test_a_jump_out_of_libunwind_leaves_the_thread_as_it_was():
    h.record(h.build("jumps_out_of_hooks.c"), flags=[LIBUNWIND]).succeeds(20)
