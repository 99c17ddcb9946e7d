"""heaptrack-graph on the glibc heap of running processes and core files."""
import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

import harness as h
from graphs import ask, counts

pytestmark = h.needs_root


def snapshot(target, name="heap.graph"):
    h.run(h.GRAPH, "snapshot", target.pid, "-o", name)
    return name


def gcore(target):
    h.run("gcore", "-o", "core", target.pid)
    return f"core.{target.pid}"


def start_shape(shape, *flags, **options):
    return h.Process(h.build("heap_shapes.c", "-w", *flags), shape, stdin=subprocess.PIPE, **options).ready()


def refusal(*words):
    command = h.Process(h.GRAPH, *words)
    assert command.wait() == 1
    return command.err


def expect_lost_case(file):
    found = ask("leaks", file)
    assert counts(found) == {"block-1000": 100, "block-2008": 10, "block-3000": 2}
    assert (found["direct_blocks"], found["indirect_blocks"], found["warnings"]) == (102, 10, [])


@pytest.mark.parametrize("flags", [(), ("-no-pie",), ("-static",)])
def test_snapshot_finds_the_lost_blocks_and_leaves_the_process_running(flags):
    target = h.Process(h.build("lost.c", *flags), "stop").ready()
    Path("heap.graph").touch(0o644)
    expect_lost_case(snapshot(target))
    assert Path("heap.graph").stat().st_mode & 0o777 == 0o600
    Path("stop").touch()
    assert "OK" in target.succeeds().out


def test_roots_are_named():
    file = snapshot(h.Process(h.build("lost.c"), "stop").ready())

    def path_to(name):
        return [step["name"] for step in ask("why", file, name)["paths"][0]["steps"]]

    assert path_to("block-70008") == ["global chain in lost", "block-72", "block-70008"]
    assert path_to("block-60008") == ["global interior in lost", "block-60008"]
    assert path_to("block-80008")[0].startswith("storage of thread")
    assert path_to("block-90008")[0].startswith("stack of thread")
    assert {"global", "stack", "thread-local"} <= {root["kind"] for root in ask("roots", file)["roots"]}
    assert ask("list", file, "block-1000", "-n", 1)["objects"][0]["contents"] == "a" * 32


@h.needs("gcore")
def test_core_of_gcore():
    core = gcore(h.Process(h.build("lost.c"), "stop").ready())
    expect_lost_case(core)
    os.truncate(core, os.path.getsize(core) // 2)
    assert "cut short" in refusal("stats", core)


@pytest.mark.skipif(Path("/proc/sys/kernel/core_pattern").read_text() != "core\n", reason="cores go elsewhere")
def test_core_of_the_kernel():
    program = h.build("heap_classes.cpp")
    target = h.Process(program, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (-1, -1))).ready()
    os.kill(target.pid, signal.SIGABRT)
    target.wait()
    core, = Path().glob("core*")
    assert counts(ask("stats", core))["zoo::Cat"] == 30
    assert counts(ask("leaks", core)) == {"(anonymous namespace)::Local": 3}

    h.build("lost.c", output=program)
    changed = ask("stats", core)
    # A core has the first page of each file, and a large one reaches to the names of classes.
    assert counts(changed).get("zoo::Cat") == (None if h.PAGE_BYTES == 4096 else 30)
    assert "has changed" in changed["warnings"][0]


def test_all_arenas_mmapped_chunks_and_caches():
    file = snapshot(start_shape("arenas"))
    stats = ask("stats", file)
    assert (counts(stats)["block-56"], counts(stats)["block-100008"]) == (40, 800)
    heap = stats["heap"]
    assert (heap["arenas"], heap["mmapped_blocks"]) == (4, 2) and heap["cached_bytes"] >= 4 * 30 * 64
    assert heap["used_bytes"] == stats["bytes"]
    assert 0 < heap["total_bytes"] - heap["used_bytes"] - heap["free_bytes"] < 100_000
    assert heap["resident_bytes"] < 2000 * h.PAGE_BYTES
    assert int(ask("list", file, "-n", 1)["objects"][0]["address"], 16) % (1 << 16) == 0
    assert ask("leaks", file)["lost_blocks"] == 0 and stats["warnings"] == []


@pytest.mark.parametrize("shape, count", [("own_sbrk", 20), ("blocked_brk", 40)])
def test_main_arena_in_pieces(shape, count):
    file = snapshot(start_shape(shape))
    assert counts(ask("stats", file)) == {"block-100008": count}
    assert ask("leaks", file)["lost_blocks"] == 0


@pytest.mark.parametrize("flags", [("-s",), ("-fno-rtti",)])
def test_classes_come_from_vtables(flags):
    file = snapshot(h.Process(h.build("heap_classes.cpp", *flags)).ready())
    found = counts(ask("stats", file))
    assert (found["zoo::Cat"], found["zoo::Box<int>"], found["(anonymous namespace)::Local"]) == (30, 12, 3)
    assert counts(ask("stats", file, "--by", "type"))["text"] >= 30
    cats, = ask("retained", file, "zoo::Cat")["types"]
    assert cats["retained_bytes"] == 30 * (24 + 200)


@pytest.mark.parametrize("shape, cause", [("overflow", "overflow"), ("write_after_free", "write after free")])
def test_damaged_heap_is_named(shape, cause):
    message = refusal("snapshot", start_shape(shape).pid, "-o", "heap.graph")
    assert "damaged" in message and cause in message and not Path("heap.graph").exists()


def test_another_allocator_is_named():
    target = h.Process(h.build("lost.c", "-Wl,--no-as-needed", "-ljemalloc"), "stop").ready()
    assert "uses jemalloc" in refusal("snapshot", target.pid, "-o", "heap.graph")


def test_busy_allocator_loses_nothing():
    """The rival keeps threads from the processor, so that they are often still inside malloc when they are read."""
    target = start_shape("busy")
    h.Process("./heap_shapes", "busy", stdin=subprocess.PIPE).ready()
    for _ in range(12):
        assert ask("leaks", snapshot(target))["lost_blocks"] == 0


def test_blocked_calls_stay_blocked():
    target = start_shape("blocked_calls")
    found = ask("leaks", snapshot(target))
    assert (found["lost_blocks"], found["warnings"]) == (0, [])
    snapshot(target)
    target.popen.stdin.close()
    target.succeeds()


def test_stopped_process_stays_stopped():
    target = start_shape("own_sbrk")
    os.kill(target.pid, signal.SIGSTOP)

    def is_stopped():
        return "State:\tT" in Path(f"/proc/{target.pid}/status").read_text()

    h.wait_for(is_stopped, "stop")
    snapshot(target)
    h.wait_for(is_stopped, "stop after the snapshot")


def test_diff_of_blocks_warns_of_reused_addresses():
    target = start_shape("own_sbrk")
    found = ask("diff", snapshot(target, "a.graph"), snapshot(target, "b.graph"))
    assert (found["count"], found["gone_count"]) == (0, 0) and "no generations" in found["warnings"][0]


def test_diff_of_a_snapshot_and_a_recordings_graph_says_why_nothing_matches():
    files = snapshot(start_shape("own_sbrk")), h.HERE / "samples" / "format-1.graph"
    for pair in (files, reversed(files)):
        assert "Only one of the graphs is from a recording" in ask("diff", *pair)["warnings"][-1]


def test_process_that_is_not_there():
    assert "there is no process" in refusal("snapshot", 2 ** 31 - 1)
    assert "not a core file" in refusal("stats", h.GRAPH)
