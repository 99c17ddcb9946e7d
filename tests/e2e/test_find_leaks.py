"""heaptrack --find-leaks and --graph."""
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import attaching as a
import harness as h

pytestmark = h.needs_root

ALLOCATORS = ["jemalloc", "tcmalloc_minimal", "mimalloc"]
LOST = {"last_block": 1000, "dead_frames": 1000, "ended_thread": 1000, "ignored_result": 1000, "reused_memory": 1000,
        "destructor": 1000, "own_mapping": 1000, "large_blocks": 3_001_000, "libraries": 1000, "calls_exit": 1000,
        "calls_underscore_exit": 1000, "calls_quick_exit": 1000, "main_ends_first": 1000, "coroutine": 1000,
        "busy_threads": 1000, "split_stack": 1000, "inner_signal_stack": 1000, "inner_coroutine": 1000,
        "inner_guarded_stack": 1000, **({"tagged_pointer": 1000} if h.IS_AARCH64 else {})}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """leak_cases, linked with an allocator."""
    folder = tmp_path_factory.mktemp("leak_cases")

    def linked_with(allocator="c"):
        path = folder / allocator / "leak_cases"
        if not path.exists():
            h.build("leak_cases.c", "-w", "-Wl,--no-as-needed", f"-l{allocator}", output=path)
        return path

    return linked_with


def search(*command, flags=("--find-leaks",), **options):
    return h.record(*command, flags=flags, **options).succeeds()


def lost(file="rec.zst"):
    return h.report(file=file)["totals"]["lost_bytes"]


def lost_by_valgrind(*command):
    """At valgrind's usual low addresses, a count or a time may look like a pointer into a large block."""
    log = h.Process("valgrind", "--leak-check=full", "--aspace-minaddr=0x200000000", *command).succeeds().err
    return sum(int(count.replace(",", "")) for count in re.findall(r"(?:definitely|indirectly) lost: ([\d,]+)", log))


@pytest.mark.parametrize("case", LOST)
def test_exactly_the_lost_block_is_found(program, case):
    search(program(), case)
    assert lost() == h.under("lose", h.stacks("lost")) == LOST[case]
    assert any("within its own" in text for text in h.report()["warnings"]) == case.startswith("inner_")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_another_allocators_state_is_no_root(program, allocator):
    for case in ("last_block", "ended_thread", "reused_memory", "own_mapping", "large_blocks", "libraries"):
        search(program(allocator), case)
        assert (case, lost()) == (case, LOST[case])
    search(program(allocator), "busy_threads")
    assert lost() == h.under("lose", h.stacks("lost"))


@h.needs("valgrind")
@pytest.mark.parametrize("source, arguments", [("lost.c", []), ("leak_cases.c", ["large_blocks"]),
                                               ("leak_cases.c", ["reused_memory"])])
def test_lost_bytes_agree_with_valgrind(source, arguments):
    command = [h.build(source, "-w"), *arguments]
    search(*command)
    assert lost() == lost_by_valgrind(*command) > 0


@pytest.mark.parametrize("command", [["sqlite3", ":memory:", "create table t(a); insert into t values(1)"],
                                     [h.PYTHON, "-c", "import json, threading"], ["zstd", "-T2", "-c", __file__]])
def test_clean_programs_lose_nothing(command):
    assert "no block is lost" in search(*command).err
    assert lost() == 0


def test_graph_has_sites_and_files_are_private():
    assert "lost: 126 kB in 112 blocks" in search(h.build("lost.c"), flags=["--graph", "out/heap.graph"]).err
    h.expect_cost("lost", lose_plain=100000, lose_list=20000, lose_cycle=6000, main=0, hold_on_stack=0)
    leaks = h.run_json(h.GRAPH, "leaks", "--json", "out/heap.graph")
    assert [(row["name"].split()[0], row["bytes"], row["direct_bytes"]) for row in leaks["types"]] == [
        ("lose_plain", 100000, 100000), ("lose_list", 20000, 2000), ("lose_cycle", 6000, 3000)]
    assert "61" * 32 in h.text_of()
    assert [Path(name).stat().st_mode & 0o777 for name in ("rec.zst", "out/heap.graph")] == [0o600, 0o600]


def test_a_graphs_site_is_the_caller_of_an_allocation_helper():
    search(h.build("allocation_helper.c"), flags=["--graph", "heap.graph"])
    rows = h.run_json(h.GRAPH, "stats", "--json", "--by", "site", "heap.graph")["types"]
    assert [(row["name"].split()[0], row["bytes"]) for row in rows] == [("publish", 1000)]


def test_no_contents_without_the_flag():
    search(h.build("lost.c"), flags=[])
    assert "#scan" not in h.text_of() and "#contents" not in h.text_of()


def test_child_counts_inherited_blocks_as_holders(program):
    search(program(), "forked")
    assert [lost(file) for file in h.recordings()] == [0, 1000]


@pytest.mark.parametrize("ending, expected", [("detach", 1000), ("exit", 2000)])
def test_after_attach_older_blocks_are_holders(program, ending, expected):
    target = h.Process(program(), "attached", stdin=subprocess.PIPE, bufsize=0).ready()
    client = h.attach(target.pid, flags=["--graph", "heap.graph"])
    target.popen.stdin.write(b"\n")
    h.wait_for(lambda: "LOST" in target.out, "the leak")
    if ending == "detach":
        h.detach(client)
    target.popen.stdin.close()
    target.succeeds()
    client.succeeds()
    assert lost() == h.run_json(h.GRAPH, "leaks", "--json", "heap.graph")["lost_bytes"] == expected


@pytest.mark.parametrize("ending", ["exit", "quick_exit"])
def test_search_at_exit_lets_a_child_that_was_forked_during_the_attach_exit(ending):
    target = a.start("forks", ending, flags=["-DWATCHES_CALLOC"])
    a.wait_until_asleep(target.pid)
    client = h.attach(target.pid, flags=["--find-leaks"])
    Path("stop").touch()
    assert target.wait(30) == 7 and target.out.endswith("OK\n")
    client.succeeds(30)
    assert lost() == 1000
    if ending == "exit":
        assert "exited with 7" in h.run(h.PRINT, "rec.zst")


def test_detach_leaves_blocked_calls_blocked():
    target = h.Process(h.build("heap_shapes.c", "-w"), "blocked_calls", stdin=subprocess.PIPE).ready()
    client = h.attach(target.pid, flags=["--graph", "heap.graph"])
    h.detach(client)
    target.popen.stdin.close()
    target.succeeds()
    assert lost() == 0


def test_death_by_signal_is_said_to_leave_no_answer(program):
    client = h.record(program(), "killed", flags=["--find-leaks"])
    assert client.wait() == 137 and "lost blocks are unknown" in client.err
    assert "#scan" not in h.text_of() and "#missing lost blocks are unknown" in h.text_of()


def test_exit_that_was_under_way_at_the_attach_is_not_blamed_on_a_signal():
    target = a.start("endings", "in_destructor")
    client = h.attach(target.pid, flags=["--find-leaks"])
    Path("stop").touch()
    message = client.succeeds().err
    assert "lost blocks are unknown: the process exited" in message and "signal" not in message
    assert target.wait() == 3


def test_unprivileged_user(program):
    folder = Path(h.run("mktemp", "-d").strip())
    try:
        for part in ("bin", "libexec"):
            shutil.copytree(h.BUILD / part, folder / part)
        shutil.copy(program(), folder)
        os.chmod(folder, 0o777)

        def message(case):
            return h.Process(folder / "bin" / "heaptrack", "--find-leaks", "./leak_cases", case, cwd=folder,
                             user=65534, group=65534).succeeds().err

        assert "lost: 1.00 kB" in message("last_block")
        assert "lost blocks are unknown: cannot trace" in message("untraceable")
    finally:
        shutil.rmtree(folder)


def test_the_summary_tells_what_children_lost(program):
    message = h.record("sh", "-c", f"{program()} last_block; {program()} large_blocks; true",
                       flags=["--find-leaks"]).succeeds().err
    assert "no block is lost in this process" in message and "lost in those: 3.00 MB" in message
    suggested = message.split("next: ")[1].strip()
    assert h.run_json("sh", "-c", f"{suggested} --json")["totals"]["lost_bytes"] == 3_002_000


def test_sampling_is_refused():
    client = h.record("true", flags=["--find-leaks", "--sample", "4096"])
    assert client.wait() != 0 and "--find-leaks" in client.err and not Path("rec.zst").exists()


def test_graph_that_cannot_be_created_is_refused_before_the_run():
    client = h.record("touch", "ran", flags=["--graph", "/proc/heap.graph"])
    assert client.wait() != 0 and "cannot create /proc/heap.graph" in client.err and not Path("ran").exists()
