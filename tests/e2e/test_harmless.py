"""Programs that lean on the library's assumptions run as they do alone, and get exact figures or a stated gap."""
import os
import signal
import subprocess
from pathlib import Path

import pytest

import harness as h
from test_other_glibc import build as build_with, glibc  # noqa: F401

BOUND = {"LD_BIND_NOW": "1"}


@pytest.mark.parametrize("how", ["munmap", "raw", "mprotect", "racing"])
@pytest.mark.parametrize("led_by", ["guess", "table"])
def test_walk_into_a_stack_that_is_gone(led_by, how):
    h.record(h.build("vanishing_stacks.c"), led_by, how, env=BOUND).succeeds()
    h.expect(on_upper=(1, 10), on_lower=(2000, 40000))


def test_walk_into_live_frames_that_are_protected():
    h.record(h.build("vanishing_stacks.c"), "callers").succeeds()
    h.expect(under_protected=(1, 30))


# Only on x86-64 can a program step through its own instructions.
if not h.IS_AARCH64:
    def record_stepped(source, *words):
        return map(int, h.record(h.build(source), *words, env=BOUND).succeeds().out.split())

    @pytest.mark.parametrize("way", ["libc", "raw"])
    @pytest.mark.parametrize("call", ["mprotect", "pkey_mprotect", "munmap", "mmap", "mremap"])
    def test_handler_allocates_at_each_instruction_of_a_call_that_takes_frames_away(call, way):
        steps, _ = record_stepped("stepped_loss.c", call, way)
        h.expect(in_handler=(steps, 0), afterwards=(1, 0))

    @pytest.mark.parametrize("atomic_instructions", range(1, 6))
    def test_handler_jumps_out_of_a_call_that_takes_frames_away(atomic_instructions):
        _, calls = record_stepped("stepped_loss.c", "mprotect", atomic_instructions)
        counts = [(frames, count) for frames, count in h.stacks("allocations") if "afterwards" in frames]
        assert (h.under("afterwards", counts), h.under("in_thread", counts)) == (calls, calls - 1)

    def test_handler_allocates_and_maps_at_each_instruction_of_the_main_hooks():
        steps, _ = record_stepped("stepped_hooks.c", "busy")
        for cost, in_handler, own in ("allocations", 2 * steps, 3), ("leaked", 0, 200), ("mapped", steps * 4096, 12288):
            rows = h.stacks(cost)
            assert h.under("in_handler", rows) == in_handler
            assert h.under("interrupted", [row for row in rows if "in_handler" not in row[0]]) == own
        assert h.report()["warnings"] == []

    def test_handler_ends_a_pause_at_each_instruction_of_malloc():
        _, calls = record_stepped("stepped_hooks.c", "resume")
        h.expect(afterwards=(calls, 30 * calls), interrupted=(3, 200))

    def test_handler_jumps_out_while_libunwind_replaces_its_cache():
        h.record(h.build("jump_at_growth.c"), flags=["--unwind=libunwind"]).succeeds()
        h.expect(afterwards=(1, 30))


@pytest.mark.parametrize("mode", ["clone", "unseen-clone", "autodisarm", "preempt"])
def test_two_flows_of_control_in_one_thread(mode):
    kept_pages = int(h.record(h.build("shared_thread.c"), mode).succeeds().out)
    h.expect(first_flow=(200000, 0))
    h.expect_cost("temporary", first_flow=200000)
    h.expect_cost("mapped", kept_mapping=kept_pages * 4096, passing_mapping=0)
    assert h.report()["warnings"] == []


@pytest.mark.parametrize("mode", ["same-storage", "other-name"])
def test_a_child_of_clone_allocates_beside_its_parent(mode):
    library = h.build("allocating_guest.c", "-DLIBRARY", "-shared", "-fPIC", output="libguest.so")
    h.record(h.build("allocating_guest.c", library, "-Wl,-z,lazy"), mode).succeeds()
    h.expect(in_host=(500000, 0), in_guest=(500000, 0))


def expect_after_bare_task(has_gap):
    h.expect(after=(1, 1000))
    h.expect_cost("mapped", map_after=(64 if h.IS_AARCH64 else 4) << 10, change_mappings=0)
    assert ("thread-local storage" in str(h.report()["warnings"])) == has_gap


@pytest.mark.parametrize("storage", ["guarded", "zeroed", "filled", "nowhere"])
@pytest.mark.parametrize("way", ["beside", "vfork", "fork", "raw"])
def test_a_task_without_a_threads_storage_runs_unrecorded(way, storage):
    """Only its mappings are a gap, and those of a forked one are not its parent's."""
    program = h.build("bare_task.c")
    for calls in "quiet", "maps":
        assert h.record(program, way, storage, calls).succeeds().out == "OK\n"
        expect_after_bare_task(has_gap=calls == "maps" and way != "fork")


@pytest.mark.parametrize("way", ["vfork", "fork"])
def test_what_a_task_without_a_threads_storage_runs_is_recorded(way):
    h.build("peak.c")
    assert h.record(h.build("bare_task.c"), way, "guarded", "executes").succeeds().out == "OK\nOK\n"
    h.expect_cost("peak", list(Path("rec.children").glob("peak.*")), site_a=4000000, site_b=5000000)


@pytest.mark.parametrize("storage", ["guarded", "filled"])
def test_a_task_without_a_threads_storage_after_an_attach(storage):
    target = h.Process(h.build("bare_task.c"), "beside", storage, "maps", "waits", stdin=subprocess.PIPE).ready()
    client = h.attach(target.pid)
    target.popen.communicate(b"1")
    assert target.succeeds().out.endswith("OK\n")
    client.succeeds()
    expect_after_bare_task(has_gap=True)


@pytest.mark.parametrize("order", ["MAPS_FIRST", "ALLOCATES_FIRST"])
def test_a_mapping_before_the_loader_has_filled_the_first_threads_storage(order):
    h.record(h.build("maps_in_resolver.c", f"-D{order}", "-Wl,-z,now")).succeeds()
    assert h.report()["totals"]["mapped_bytes"] == 1 << 20 and "thread-local" not in str(h.report()["warnings"])


def test_a_forked_child_does_not_look_for_its_parent():
    h.record(h.build("forks_under_unseen_filter.c")).succeeds()
    h.expect(list(Path("rec.children").iterdir()), in_child=(1, 300))


@pytest.mark.default_mechanisms("libunwind makes calls of its own")
@pytest.mark.parametrize("transport", ["shared", "fifo"])
@pytest.mark.parametrize("call", ["getpid", "tgkill"])
def test_a_lock_makes_no_needless_call(call, transport):
    h.record(h.build("under_unseen_filter.c"), call, flags=[f"--transport={transport}"]).succeeds()
    h.expect(confined=(20000, 0))


@pytest.mark.default_mechanisms("nothing is recorded")
@pytest.mark.parametrize("flag", ["--coverage", "-fprofile-generate", "-finstrument-functions"])
def test_the_hook_of_vfork_ends_in_a_jump_in_an_instrumented_build(flag):
    code = h.build("settings.c", flag, "-c", "-fPIC", "-D_GNU_SOURCE", f"-I{h.ROOT}", folder=h.ROOT / "preload/hooks")
    hook = h.run("objdump", "--disassemble=hook_vfork", code)
    assert "<hook_vfork>:" in hook and "\tret" not in hook


@pytest.mark.parametrize("how", ["vfork", "clone"])
def test_a_helper_does_not_take_the_recording_of_a_child_that_has_yet_to_allocate(how):
    h.record(h.build("vforks_after_bare_fork.c"), how).succeeds()
    h.expect(list(Path("rec.children").iterdir()), in_child=(1, 300))
    child, = Path("rec.children").glob("vforks*")
    assert "exit 7" in h.text_of(child)


@h.needs_root
def test_a_vfork_child_in_another_pid_namespace_takes_no_thread_for_ended():
    h.record(h.build("vforks_elsewhere.c"), "allocates").succeeds()
    leaked = {thread["name"]: thread["leaked_bytes"] for thread in h.report()["threads"]}
    assert leaked["second"] == 1000007


@h.needs_root
def test_a_vfork_child_in_another_pid_namespace_leaves_a_spawn_its_environment():
    h.record(h.build("vforks_elsewhere.c"), "executes").succeeds()


@h.needs_root
def test_vfork_children_in_two_pid_namespaces_leave_each_other_their_environments():
    h.record(h.build("vforks_in_two_namespaces.c")).succeeds()


@h.needs_root
def test_vfork_children_of_many_threads_in_a_pid_namespace_do_not_pile_up_environments():
    assert int(h.record(h.build("vforks_of_many_threads.c")).succeeds().out) == 0


@pytest.mark.parametrize("mode", ["nested", "busy"])
def test_another_flow_in_the_middle_of_a_realloc(mode):
    library = h.build("interrupted_realloc.c", "-DLIBRARY", "-shared", "-fPIC", output="libinterrupted.so")
    h.record(h.build("interrupted_realloc.c", library), mode).succeeds()
    h.expect(first=(4, 500), reuse=(1, 500))
    assert h.report()["warnings"] == []


def test_large_environments_and_commands_on_a_small_stack():
    h.record(h.build("large_launches.c")).succeeds()
    h.expect(h.recordings(), in_child=(23, 2300))


@pytest.mark.parametrize("mode, restarts", [("empty", 1), ("unset", 1), ("child", 1), ("clear", 2)])
def test_program_that_restarts_to_be_rid_of_preloads(mode, restarts):
    assert int(h.record(h.build("shuns_preloads.c"), mode).succeeds().out) == restarts
    h.expect(h.recordings(), at_work=(1, 1000))


def test_script_that_restarts_to_be_rid_of_preloads():
    Path("script").write_text(f'[ -z "$LD_PRELOAD" ] || exec env -u LD_PRELOAD sh script\n{h.build("peak.c")}\n')
    assert "OK" in h.record("sh", "script").succeeds(20).out
    assert any("peak" in file.name or "peak" in h.text_of(file) for file in h.recordings())


def test_program_that_restarts_whenever_it_finds_the_library():
    process = h.record(h.build("shuns_preloads.c"), "maps")
    process.wait()
    assert int(process.out) == 10 and "keeps restarting itself" in process.err


def test_child_of_pidfd_spawn(glibc):  # noqa: F811
    h.record(build_with("pidfd_child.c", glibc)).succeeds()
    h.expect(h.recordings(), in_child=(1, 100))


@pytest.mark.default_mechanisms("libunwind maps a cache for each thread")
def test_threads_take_few_mappings():
    program = h.build("thread_mappings.c")
    assert int(h.record(program).succeeds().out) - int(h.run(program)) < 60
    h.expect(in_thread=(3000, 30000))


def test_only_the_first_child_waits_for_a_frozen_collector():
    script = "echo READY; until [ -e go ]; do :; done; /bin/true; /usr/bin/env; echo DONE"
    process = h.record("bash", "-c", script).ready()
    collector = h.collector_of(process)
    h.stop(collector)
    try:
        Path("go").touch()
        h.wait_for(lambda: "DONE" in process.out, "end of the script", 60)
    finally:
        os.kill(collector, signal.SIGCONT)
    assert "HEAPTRACK_SESSION" not in process.out
    assert process.wait() == 125 and "no progress for 5 seconds" in process.err


@pytest.mark.parametrize("flags", [[], ["--sample=1"]])
def test_library_replaced_in_another_namespace(flags):
    libraries = [h.build("namespace_reuse.c", "-shared", "-fPIC", f"-DCALLER={name}", output=f"{name}.so")
                 for name in ("from_a", "from_b")]
    h.record(h.build("namespace_reuse.c"), *libraries, flags=flags).succeeds()
    h.expect(from_a=(10, 1000), from_b=(10, 1000))


def test_size_past_what_can_be_recorded():
    h.record(h.build("vast_block.c")).succeeds()
    report = h.report()
    assert report["totals"]["peak_bytes"] < 1000000 and "128 TiB" in str(report["warnings"])
    h.expect(small=(1, 10))


@pytest.mark.parametrize("flag", ["-Wl,--no-eh-frame-hdr", "-fno-asynchronous-unwind-tables"])
def test_missing_unwind_tables_are_mentioned(flag):
    h.record(h.build("runpath.c", output="whole"), env={"LD_LIBRARY_PATH": str(h.build_plugin("a").parent)}).succeeds()
    assert "unwind tables" not in str(h.report())
    h.build("plugin.c", "-shared", "-fPIC", flag, output="plugin_a.so")
    h.record("./whole", env={"LD_LIBRARY_PATH": "."}).succeeds()
    assert "plugin_a.so has code without unwind tables" in str(h.report()["notes"])


if not h.IS_AARCH64:
    def build_library_with_destructor():
        Path("library.c").write_text("#include <stdlib.h>\nvoid *volatile kept;\n"
                                     "static void at_end(void) { kept = malloc(77); }\n"
                                     "__attribute__((constructor)) static void at_start(void) { atexit(at_end); }\n")
        h.Process("cc", "-shared", "-fPIC", "library.c", "-o", "library.so").succeeds()

    def test_a_librarys_destructors_are_not_said_to_lack_unwind_tables():
        build_library_with_destructor()
        h.record("true", env={"LD_PRELOAD": "./library.so"}).succeeds()
        h.expect(at_end=(1, 77), exit=(1, 77))
        assert "unwind tables" not in str(h.report())

    @pytest.mark.default_mechanisms("the others have larger frames, which each call overwrites")
    def test_a_walk_leaves_no_registers_for_a_conservative_collector():
        process = h.record(h.build("registers_left_behind.c", "-O2")).succeeds()
        assert int(process.out) < 50

    @pytest.mark.parametrize("flags", [[], ["--unwind=libunwind"], ["--transport=fifo"]])
    def test_calls_with_a_misaligned_stack(flags):
        h.record(h.build("misaligned_stack.c"), flags=flags).succeeds()
        h.expect(allocate=(10000, 500000))

    def test_calls_with_a_misaligned_stack_from_a_library_that_is_loaded_later():
        Path("library.c").write_text("void call(void (*function)(void)) { function(); }\n")
        h.Process("cc", "-shared", "-fPIC", "library.c", "-o", "library.so").succeeds()
        h.record(h.build("misaligned_stack.c"), "./library.so").succeeds()
        h.expect(allocate=(10000, 500000))

    def test_an_exec_with_a_misaligned_stack():
        """glibc's plain strspn needs an aligned stack."""
        h.record(h.build("misaligned_stack.c"), "exec", env={"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-SSE4_2"}).succeeds()

    def test_the_walk_with_all_registers_gets_past_a_librarys_destructors():
        build_library_with_destructor()
        h.record(h.build("closes_through_rbx.c", "-ldl")).succeeds()
        assert ["main" in frames for frames, _ in h.stacks("allocations") if "at_end" in frames] == [True]


@pytest.mark.default_mechanisms("libunwind does not know version 4")
@pytest.mark.parametrize("version", [3, 4])
def test_later_versions_of_unwind_tables(version):
    program = h.build("hard_stacks.c", f"-Wa,--gdwarf-cie-version={version}")
    assert f"Version:               {version}" in h.run("readelf", "--debug-dump=frames", program)
    h.record(program).succeeds()
    assert [frames.count("recurse") for frames, _ in h.stacks("leaked") if "at_depth_1000" in frames] == [1000]
