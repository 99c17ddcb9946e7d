"""No event is lost however the program ends, and the program outlives every fault of the profiler."""
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import harness as h


def wait_for_recorded_calls():
    h.wait_for_recording(lambda: h.under("busy", h.stacks("allocations")), "recorded call")


@pytest.mark.parametrize("how, status, end", [
    ("kill", 137, "signal 9"), ("segv", 139, "signal b"), ("abort", 134, "signal 6"), ("term", 143, "signal f"),
    ("_exit", 0, "exit 0"), ("exec", 0, "exec 0")])
def test_sudden_death(how, status, end):
    assert h.record(h.build("sudden_death.c"), how).wait() == status
    h.expect(h.recordings(), leak_early=(1000, 100000), leak_late=(100, 77700), last_words=(1, 123456))
    assert f"\n#end {end}\n" in h.text_of(h.recordings()[-1])


def test_killed_collector():
    process = h.record(h.build("busy_until.c"), "stop").ready()
    wait_for_recorded_calls()
    os.kill(h.collector_of(process), signal.SIGKILL)
    Path("stop").touch()
    assert process.wait() == 125 and "collector was killed" in process.err
    assert 0 < h.under("busy", h.stacks("allocations")) <= int(process.out.split()[1])
    assert h.report()["complete"] is False


def test_slow_collector_loses_nothing():
    process = h.record(h.build("busy_until.c"), "stop").ready()
    h.stop(h.collector_of(process))
    time.sleep(0.7)
    Path("stop").touch()
    os.kill(h.collector_of(process), signal.SIGCONT)
    h.expect(busy=(int(process.succeeds().out.split()[1]), 0))


def test_stalled_collector_is_given_up():
    process = h.record(h.build("busy_until.c"), "stop").ready()
    collector = h.collector_of(process)
    h.stop(collector)
    try:
        time.sleep(1)
        Path("stop").touch()
        h.wait_for(lambda: len(process.out.split()) == 2, "end of the program", 60)
    finally:
        os.kill(collector, signal.SIGCONT)
    assert process.wait() == 125 and "no progress for 5 seconds" in process.err
    report = h.report()
    assert report["complete"] is False and "no progress" in str(report["warnings"])


@h.needs_root
def test_full_disk():
    Path("small").mkdir()
    script = f"mount -t tmpfs -o size=6m none small || exit 77; {h.HEAPTRACK} -o small/rec " \
             f"{h.build('busy_until.c')} stop; status=$?; cp small/rec.zst .; exit $status"
    process = h.Process("unshare", "-m", "sh", "-c", script)
    h.wait_for(lambda: "No space left" in process.err or process.popen.poll() is not None, "full disk", 90)
    Path("stop").touch()
    if process.wait() in (1, 77):
        pytest.skip("cannot mount a file system here")
    assert process.wait() == 125 and len(process.out.split()) == 2
    assert h.under("busy", h.stacks("allocations")) > 0
    h.run("zstd", "-t", "rec.zst")


def test_output_that_takes_nothing():
    Path("rec.zst").symlink_to("/dev/full")
    process = h.record(h.build("peak.c"))
    assert process.wait() == 125 and "OK" in process.out and "No space left" in process.err


@pytest.mark.default_mechanisms("with no descriptors, a process cannot even greet")
@pytest.mark.parametrize("limit", ["-n 4"])
def test_limit_that_leaves_no_room_gives_no_empty_profile(limit):
    process = h.record("sh", "-c", f"ulimit {limit}; exec /bin/echo OK")
    assert process.wait() == 125 and process.out == "OK\n" and "nothing is recorded" in process.err
    assert h.report()["complete"] is False
    assert "nothing is recorded" in h.record("sh", "-c", f"(ulimit {limit}; /bin/echo OK); true").succeeds().err


def test_program_closes_every_descriptor():
    h.record(h.build("close_fds.c"), ".").succeeds()
    assert {path.read_text() for path in Path().glob("own.*")} == {"mine\n"}
    h.expect(before_close=(100, 10000), after_close=(5000, 1000000))


@pytest.mark.default_mechanisms("the FIFOs are out of such a child's reach")
@h.needs_root
def test_program_changes_root_and_user():
    h.record(h.build("confines_itself.c")).succeeds()
    h.expect(h.recordings(), before=(1, 100), confined=(100, 20000), in_child=(1, 300))


@pytest.mark.parametrize("allocator", ["c", "jemalloc", "tcmalloc_minimal", "mimalloc"])
def test_allocating_while_libraries_come_and_go(allocator):
    """Half of the loads are with RTLD_DEEPBIND, which reaches glibc's malloc whatever the program uses."""
    h.record(h.build("loader_race.c", f"-l{allocator}"), h.build_plugin("a"), h.build_plugin("b")).succeeds()
    h.expect(in_callback=(2000, 20000), plugin_a=(300, 1200300), plugin_b=(300, 1500600))


@pytest.mark.default_mechanisms("the FIFO needs no room")
def test_the_recording_gives_way_to_mlockall():
    process = h.record(h.build("locks_memory.c"))
    assert process.wait() == 125 and process.out == "locked\n" and "ulimit -l" in process.err
    h.expect(before=(1, 100), after=(0, 0))
    assert not h.report()["complete"]


def test_the_recording_outlives_an_mlockall_that_fails_anyway():
    process = h.record(h.build("locks_memory.c"), 65536).succeeds()
    assert process.out == "refused\n" and "mlockall" not in process.err
    h.expect(before=(1, 100), after=(1, 200))


@pytest.mark.default_mechanisms("libunwind takes room too")
def test_the_cache_of_stacks_gives_way_to_mlockall():
    process = h.record(h.build("locks_memory.c"), 4400, 1000)
    assert process.wait() == 125 and process.out == "locked\n" and "ulimit -l" in process.err
    h.expect(before=(1, 100), after=(0, 0))


@pytest.mark.default_mechanisms("libunwind takes room too")
@h.needs_root
def test_the_cache_of_stacks_gives_way_to_mlockall_after_a_detach():
    target = h.Process(h.build("locks_after_detach.c"), stdin=subprocess.PIPE, bufsize=0).ready()
    client = h.attach(target.pid)
    target.popen.stdin.write(b"1")
    h.wait_for(lambda: "ALLOCATED" in target.out, "the allocations")
    h.detach(client)
    target.popen.stdin.write(b"2")
    assert target.succeeds().out.endswith("locked\n")


@pytest.mark.default_mechanisms("libunwind takes room too")
def test_an_mlockall_that_the_library_makes_fail_is_explained():
    command = [h.build("locks_memory.c"), 5300, 1000]
    assert h.run(*command) == "locked\n"
    process = h.record(*command).succeeds()
    assert process.out == "refused\n" and "mlockall failed because of what heaptrack has mapped" in process.err
    h.expect(before=(1, 100), after=(1, 200))
    assert any("mlockall" in note for note in h.report()["notes"])


@pytest.mark.default_mechanisms("libunwind takes room too")
def test_a_childs_mlockall_is_never_refused_without_a_word():
    program = h.build("locks_memory.c")
    for mapped_kb in range(2000, 4601, 200):
        process = h.record(program, mapped_kb, 1000, "in-child")
        process.wait()
        assert process.out == "locked\n" or "ulimit -l" in process.err, mapped_kb


def test_throw_jump_and_cancel():
    h.record(h.build("control_flow.cpp")).succeeds()
    h.expect(after_throw=(100, 1100), after_jump=(100, 2200), before_cancel=(20, 660), on_cancel=(20, 880),
             in_new_handler=(1, 55), early=(1, 66), late=(1, 77))


def test_timers_sigwait_and_unshare():
    h.record(h.build("timers.c"), "count").succeeds()
    h.expect(interrupted=(1000000, 0), afterwards=(1000, 9000))


def test_handler_that_jumps_out_of_a_hook():
    h.record(h.build("timers.c"), "jump").succeeds()
    h.expect(afterwards=(1000, 9000))


def test_seccomp_filter_that_leaves_enough():
    process = h.record(h.build("sandboxed.c"), "no-socket").succeeds()
    assert process.out == "OK\n" and "sandboxed" in process.err
    h.expect(before=(1, 100), in_thread=(1, 200), busy=(1000000, 0))


def test_seccomp_filter_that_hides_which_thread_maps_memory():
    h.record(h.build("sandboxed.c"), "no-gettid").succeeds()
    h.expect(before=(1, 100), busy=(1000000, 0))
    h.expect_cost("mapped", map_pages=max(8192, h.PAGE_BYTES))
    assert h.report()["warnings"] == []


@pytest.mark.parametrize("mode", ["strict", "no-futex"])
def test_seccomp_filter_ends_the_recording_and_not_the_program(mode):
    process = h.record(h.build("sandboxed.c"), mode)
    assert process.wait() == 125 and process.out == "OK\n" and "seccomp filter forbids" in process.err
    h.expect(before=(1, 100), busy=(0, 0))
    assert h.report()["complete"] is False


def test_dlmopen_keeps_its_search_path_and_is_mentioned():
    h.build_plugin("a", "plugins")
    program = h.build("other_namespace.c", "-Wl,-rpath,$ORIGIN/plugins")
    assert "dlmopen" not in h.record(program).succeeds().err.replace(os.getcwd(), "")
    assert "loaded by dlmopen" in h.record(program, "new").succeeds().err
    assert "loaded by dlmopen" in str(h.report()["warnings"])


def test_runpath_still_works():
    h.build_plugin("a", "plugins")
    h.record(h.build("runpath.c")).succeeds()
    h.expect(plugin_a=(1, 4001))


def test_library_exports_only_hooks_and_api():
    library = h.PRIVATE / "libheaptrack_preload.so"
    names = {line.split()[-1] for line in h.run("nm", "-D", "--defined-only", library).splitlines()}
    assert {name for name in names if not name.startswith("heaptrack_")} == set(
        "malloc calloc realloc free posix_memalign aligned_alloc memalign valloc pvalloc mmap mmap64 munmap mremap "
        "__asan_default_options __gmon_start__".split())
    needed = {line.split("[")[1] for line in h.run("readelf", "-d", library).splitlines() if "NEEDED" in line}
    assert needed == {"libc.so.6]"}, "musl's loader would look for any other"
