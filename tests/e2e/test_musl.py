"""Programs that use musl get a build of the library of their own. scripts/test-platforms runs many more tests on it."""
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import attaching as a
import harness as h

pytestmark = [h.needs("musl-gcc"), pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")]

LIBRARY = h.PRIVATE / "libheaptrack_preload.so.musl"
PEAK = dict(site_a=4000000, site_b=5000000)


def build(source, *flags, **options):
    return h.build(source, *flags, compiler="musl-gcc", **options)


def peaks():
    return [h.report(file=file)["totals"]["peak_bytes"] for file in h.recordings() if "peak" in file.name]


def install_without_musl():
    Path("installed").mkdir()
    for file in (h.HEAPTRACK, h.PRIVATE / "heaptrack-collector", h.PRIVATE / "libheaptrack_preload.so"):
        shutil.copy(file, "installed")
    return "installed/heaptrack"


def test_launch():
    assert h.record(build("peak.c")).succeeds().out == "OK\n"
    h.expect_cost("peak", **PEAK)


def test_launch_through_the_loader_and_as_an_interpreter():
    program = build("peak.c")
    Path("script").write_text(f"#!{program}\n")
    Path("script").chmod(0o755)
    for command in ([next(Path("/lib").glob("ld-musl-*.so.1")), program], ["./script"]):
        h.record(*command).succeeds()
        h.expect_cost("peak", **PEAK)


@pytest.mark.parametrize("way", ["execv", "posix_spawn", "system", "popen"])
def test_children_of_the_other_c_library(way):
    of_glibc, of_musl = h.build("peak.c", output="peak_glibc"), build("peak.c", output="peak_musl")
    for parent in (h.build("starts_others.c", output="glibc"), build("starts_others.c", output="musl")):
        process = h.record(parent, way, of_glibc, of_musl).succeeds()
        assert process.out == "OK\nOK\n" and "not recorded" not in process.err and peaks() == [9000000] * 2


@pytest.mark.parametrize("call", ["execve", "execveat"])
def test_the_other_c_library_after_an_exec_by_number(call):
    for build_first, build_next in (h.build, build), (build, h.build):
        process = h.record(build_first("exec_by_number.c"), call, build_next("peak.c")).succeeds()
        assert process.out == "OK\n" and "not recorded" not in process.err
        assert max(h.report(file=file)["totals"]["peak_bytes"] for file in h.recordings()) == 9000000


def test_glibc_leaves_the_library_for_musl_idle():
    process = h.Process(h.build("peak.c"), env={"LD_PRELOAD": str(LIBRARY)}).succeeds()
    assert (process.out, process.err) == ("OK\n", "")


@pytest.mark.parametrize("flags", [[], ["--find-leaks"]], ids=["exact", "searched"])
def test_musl_runs_beside_the_library_for_glibc(flags):
    """An exec in assembly passes that library on."""
    parent, of_glibc = h.build("starts_others.c", output="glibc"), h.build("peak.c", output="peak_glibc")
    programs = [build(name) for name in ("peak.c", "through_libc.c", "mapped.c")]
    assert h.record(parent, "assembly", *programs, flags=flags).succeeds().out == "OK\n" * 2 and peaks() == []
    process = h.Process(build("starts_others.c", output="musl"), "execv", of_glibc,
                        env={"LD_PRELOAD": str(h.PRIVATE / "libheaptrack_preload.so")}).succeeds()
    assert (process.out, process.err) == ("OK\n", "")


@pytest.mark.parametrize("flags, expected", [([], "1111\n"), (["-DOWN_MALLOC"], "0000\n")], ids=["musl's", "own"])
def test_aligned_blocks_beside_the_library_for_glibc(flags, expected):
    program = build("musl_own_malloc.c", "-O0", *flags)
    assert h.run(program) == h.run(program, env={"LD_PRELOAD": str(h.PRIVATE / "libheaptrack_preload.so")}) == expected


def test_without_the_library_for_musl():
    heaptrack, program = install_without_musl(), build("peak.c")
    process = h.Process(heaptrack, "-o", "rec", "sh", "-c", f"{program} && true").succeeds()
    assert process.out == "OK\n" and "install musl-tools" in process.err
    process = h.Process(heaptrack, "-o", "rec", program)
    assert process.wait() == 125 and "install musl-tools" in process.err
    assert h.Process(heaptrack, "--best-effort", "--exec", "-o", "rec", program).succeeds().out == "OK\n"


@pytest.mark.parametrize("storage", ["guarded", "zeroed", "filled"])
def test_a_task_without_a_threads_storage(storage):
    command = build("bare_task.c"), "raw", storage, "maps"
    assert h.record(*command).succeeds().out == "OK\n"
    h.expect(after=(1, 1000))
    target = h.Process(*command, "waits", stdin=subprocess.PIPE).ready()
    client = h.attach(target.pid)
    target.popen.communicate(b"1")
    assert target.succeeds().out.endswith("OK\n") and "thread-local storage" in client.succeeds().err
    h.expect(after=(1, 1000))


def test_a_thread_maps_memory_before_its_creator_has_listed_it():
    h.record(build("maps_at_thread_start.c")).succeeds()
    h.expect_cost("mapped", map_page=5000 << 12)


def test_stacks_lead_through_musl():
    h.record(build("through_libc.c")).succeeds()
    found = set()
    for frames, _ in h.stacks("allocations"):
        own = [name for name in frames if name.startswith(("via_", "with_", "in_thread", "main"))]
        assert frames.index(own[0]) <= 1, frames
        found.add(tuple(own))
    sites = [f"via_{name}" for name in ("strdup", "fopen", "getline", "asprintf", "opendir", "qsort", "signal")]
    assert found == {("main",), ("main", "via_exit"), ("in_thread", "via_pthread_exit"),
                     *((start, "with_frame_pointer", site) for start in ("main", "in_thread") for site in sites)}
    assert "unwind tables" not in h.run(h.PRINT, "rec.zst")


@pytest.mark.parametrize("flags", [[], ["--sample=1"]], ids=["exact", "sampled"])
def test_entries_that_call_one_another_count_once(flags):
    assert "too high" not in h.record(build("musl_entries.c"), flags=flags).succeeds().err
    h.expect(via_calloc=(2, 2 * 100000), via_memalign=(1, 2000), via_posix_memalign=(1, 3000), via_valloc=(1, 4000))


def test_children_of_a_static_program_start():
    launcher, of_glibc = h.build("starts_others.c", "-static"), h.build("peak.c", output="peak_glibc")
    process = h.record("sh", "-c", '"$@"; true', "sh", launcher, "execv", of_glibc, build("peak.c")).succeeds()
    assert process.out == "OK\nOK\n" and peaks() == [9000000]


@h.needs("go")
@pytest.mark.parametrize("kind", ["plain", "without a build id", "with a variable set early"])
def test_children_of_a_go_program_start(kind):
    cache = os.environ.get("GOCACHE", str(h.BUILD / "go-cache"))
    flags = ["-ldflags=-s -buildid="] * (kind == "without a build id")
    if kind == "with a variable set early":
        Path("early.c").write_text('#include <stdlib.h>\n'
                                   '__attribute__((constructor)) static void set(void) { setenv("NEW", "1", 1); }\n')
        h.run("cc", "-shared", "-fPIC", "early.c", "-o", "early.so")
        flags = [f"-ldflags=-linkmode=external -extldflags=-Wl,--no-as-needed,{Path('early.so').absolute()}"]
    h.run("go", "build", *flags, "-o", "launcher", h.PROGRAMS / "starts_others.go", env={"GOCACHE": cache}, seconds=600)
    process = h.record("./launcher", h.build("peak.c", output="peak_glibc"), build("peak.c")).succeeds()
    assert process.out == "OK\nOK\n" and peaks() == [9000000]


def test_children_that_are_found_only_after_a_change_of_folder():
    Path("folder").mkdir()
    h.build("peak.c", output="folder/peak_glibc")
    build("peak.c", output="folder/peak_musl")
    process = h.record(h.build("starts_others.c"), "spawn_in_folder", "./peak_glibc", "./peak_musl").succeeds()
    assert process.out == "OK\nOK\n" and peaks() == [9000000]


def test_musl_under_the_name_of_glibcs_loader():
    """As with Alpine's libc6-compat, which is a link, and gcompat, which is a file."""
    musl = next(Path("/lib").glob("ld-musl-*.so.1"))
    link, file = Path("ld-linux-link.so.2").absolute(), Path("ld-linux-file.so.2").absolute()
    link.symlink_to(musl)
    shutil.copy(musl, file)
    linked, shimmed = (build("peak.c", f"-Wl,--dynamic-linker={loader}", output=f"peak_{loader.stem}")
                       for loader in (link, file))
    h.record(linked).succeeds()
    h.expect_cost("peak", **PEAK)
    process = h.record(build("starts_others.c"), "execv", linked, shimmed).succeeds()
    assert process.out == "OK\nOK\n" and peaks() == [9000000]


@pytest.mark.parametrize("transport", ["shared", "fifo"])
def test_a_forked_child_that_leaves_unseen_is_no_failure(transport):
    """As those of musl's daemon and wordexp do."""
    flags = ["--transport=fifo"] if transport == "fifo" else []
    process = h.record(build("starts_others.c"), "leave_unseen", "-", flags=flags).succeeds()
    assert "nothing is recorded" not in process.err


def test_heaptrack_within_heaptrack():
    assert h.record(h.HEAPTRACK, "-o", "inner", build("peak.c")).succeeds().out == "OK\n"
    h.expect_cost("peak", files=["inner.zst"], **PEAK)


def test_fifo_and_a_missing_libunwind():
    process = h.record(build("peak.c"), flags=["--transport=fifo", "--unwind=libunwind"]).succeeds()
    assert "stacks come from the default walker, since libunwind cannot be used" in process.err
    h.expect_cost("peak", **PEAK)


@h.needs_root
def test_lost_blocks_are_found_and_snapshots_refused():
    program = build("lost.c")
    assert "lost: 126 kB in 112 blocks" in h.record(program, flags=["--find-leaks"]).succeeds().err
    snapshot = h.Process(h.GRAPH, "snapshot", h.Process(program, "stop").ready().pid)
    assert snapshot.wait() != 0 and "uses musl" in snapshot.err and "--graph" in snapshot.err


@h.needs_root
def test_blocks_that_musl_keeps_for_itself_are_holders():
    plugin = build("musl_holders.c", "-shared", "-fPIC", "-DPLUGIN", output="plugin.so")
    target = h.Process(build("musl_holders.c"), plugin, stdin=subprocess.PIPE, bufsize=0).ready()
    client = h.attach(target.pid, flags=["--find-leaks"])
    target.popen.stdin.write(b"\n")
    h.wait_for(lambda: "LOST" in target.out, "the leak")
    assert "more may be lost" not in h.detach(client).err
    h.expect_cost("lost", lose=1000, hold=0)
    h.expect_cost("leaked", lose=1000, hold=101 * 500)


@h.needs_root
@h.needs("unshare", "pivot_root")
def test_attach_into_a_container_like_alpine():
    """Its root holds only the program, and musl under the two names that Alpine has for it."""
    loader = next(Path("/lib").glob("ld-musl-*.so.1"))
    Path("root/lib").mkdir(parents=True)
    shutil.copy(loader, "root/lib")
    Path("root/lib", loader.name.replace("ld-musl", "libc.musl")).symlink_to(loader.name)
    kernel_headers = ["-idirafter/usr/include", f"-idirafter/usr/include/{h.run('cc', '-dumpmachine').strip()}"]
    build("attach_confined.c", *kernel_headers, output="root/only-inside")
    script = "mount --bind root root && cd root && pivot_root . . && exec /only-inside jail"
    outer = h.Process("unshare", "--mount", "--pid", "--net", "--ipc", "--fork", "sh", "-c", script).ready()
    pid, = a.children(outer.pid)
    h.detach(h.attach(pid))
    client = h.attach(pid)
    Path("root/stop").touch()
    a.finish(outer)
    client.succeeds()
    h.expect(at_stop=(1, 7002))


@h.needs_root
def test_child_forked_during_the_constructor_of_an_attach_can_exit():
    target = h.Process(build("attach_forks.c", "-rdynamic"), "constructor").ready()
    a.wait_until_asleep(target.pid)
    client = h.attach(target.pid, flags=["--find-leaks"])
    Path("stop").touch()
    assert target.wait(30) == 7, target.out
    client.succeeds(30)
    h.expect_cost("lost", lose=1000)


@h.needs_root
@pytest.mark.parametrize("attaches", [False, True])
def test_all_handlers_of_quick_exit_are_left_to_the_program(attaches):
    command = build("attach_endings.c"), "fills_quick_exit"
    target = h.Process(*command).ready() if attaches else h.record(*command, flags=["--find-leaks"]).ready()
    client = h.attach(target.pid, flags=["--find-leaks"]) if attaches else target
    a.finish(target)
    assert "no block is lost" in client.succeeds().err


@h.needs_root
def test_attach_to_a_thread_that_never_leaves_malloc_and_has_the_smallest_stack():
    target = h.Process(build("musl_small_stack.c")).ready()
    client = h.attach(target.pid)
    h.wait_for_recording(lambda: h.report()["totals"]["allocations"], "allocation")
    h.detach(client)
    assert target.popen.poll() is None and h.under("churn", h.stacks("allocations")) > 0
