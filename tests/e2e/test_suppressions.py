"""Suppressions act as LeakSanitizer's do."""
import re
from pathlib import Path

import pytest

import harness as h

pytestmark = h.needs_root

CHILD = 1 << 14
ALL = 8 + 16 + 32 + 64 + 128 + 256 + 512 + 1024 + 2048 + 4096 + 2 * CHILD
FLAGS = ["-O0", "-fno-builtin"]
# The bytes that each pattern takes away.
PATTERNS = {"make_owner": 16 + CHILD, "make_child": 256 + 2 * CHILD, "make_ring_start": 64 + 128 + 256,
            "make_ring_end": 64 + 128 + 256, "^malloc$": 8 + 512, "calloc": 16 + 32 + 64 + 128 + 256 + 2 * CHILD,
            "^realloc": 2048, "operator new": 1024, "aligned_alloc": 4096, "real_name": 4096, "other_name": 4096,
            "^__strdup$": 8, "__GI___strdup": 8, "__interceptor_malloc": 8 + 512, "nothing": 0}
# LeakSanitizer knows one name of each function, and which one depends on its version and on debug data.
BY_ONE_NAME = {"^malloc$", "^realloc", "real_name", "other_name", "^__strdup$", "__GI___strdup", "__interceptor_malloc"}


def rules(pattern):
    Path("rules").write_text(f"leak:{pattern}\n")
    return "rules"


def test_each_pattern_takes_away_its_blocks_and_all_that_they_point_to():
    h.record(h.build("suppressed.cpp", *FLAGS), flags=["--find-leaks"]).succeeds()
    before = h.report()["totals"]
    live = before["leaked_bytes"] + before["suppressed_bytes"]
    assert before["lost_bytes"] == ALL
    for pattern, excused in PATTERNS.items():
        totals = h.report("--suppressions", rules(pattern))["totals"]
        assert totals["lost_bytes"] == ALL - excused, pattern
        assert totals["leaked_bytes"] + totals["suppressed_bytes"] == live
        assert 0 <= totals["held_bytes"] and 0 <= totals["resident_bytes"] <= totals["leaked_bytes"]


def test_leak_sanitizer_agrees():
    program = h.build("suppressed.cpp", *FLAGS, "-fsanitize=leak")
    for pattern in PATTERNS.keys() - BY_ONE_NAME:
        sanitized = h.Process(program, env={"LSAN_OPTIONS": f"suppressions={rules(pattern)}"})
        sanitized.wait()
        assert int(re.search(r"(\d+) byte\(s\) leaked", sanitized.err)[1]) == ALL - PATTERNS[pattern], pattern


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fcf-protection", "-O0 -fno-pie -no-pie", "-O2 -rdynamic",
                                   "-O2 -DTHROUGH_POINTER", "-O0 -DTHROUGH_POINTER -fno-pie -no-pie"])
def test_the_programs_own_suppressions_need_not_be_exported(flags):
    h.record(h.build("suppressed.cpp", "-fno-builtin", *flags.split(), r'-DRULES="# why\nleak:by_new\n"')).succeeds()
    assert {"pattern": "by_new", "bytes": 1024, "blocks": 1} in h.report()["suppressions"]
    assert h.text_of().count("leak:by_new") == 1


def test_the_closing_line_says_that_it_comes_before_the_programs_own_suppressions():
    for flags, remark in ([], ""), (['-DRULES="leak:by_new"'], ", before the program's own suppressions"):
        client = h.record(h.build("suppressed.cpp", *FLAGS, *flags), flags=["--find-leaks"]).succeeds()
        assert re.search(r"lost: \S+ kB in \d+ blocks(.*)", client.err)[1] == remark


def test_suppressions_that_cannot_be_read_are_said_to_be_missing():
    h.record(h.build("suppressed.cpp", '-DRULES="leak:by_new"', "-DCOMPUTED")).succeeds()
    warning, = h.report()["warnings"]
    assert "__lsan_default_suppressions" in warning and "-rdynamic" in warning


def test_aliases_survive_naming_a_raw_recording():
    h.record(h.build("suppressed.cpp", *FLAGS), flags=["--raw"]).succeeds()
    h.run(h.HEAPTRACK, "--interpret", "rec.zst")
    for name in ("real_name", "other_name"):
        assert {"pattern": name, "bytes": 4096, "blocks": 1} in h.report("--suppressions", rules(name))["suppressions"]


def test_why_shows_a_lost_cycle():
    h.record(h.build("suppressed.cpp", *FLAGS), flags=["--graph", "heap.graph"]).succeeds()
    cycle, = h.run_json(h.GRAPH, "why", "heap.graph", "--lost", "--json")["cycles"]
    assert (cycle["cycles"], cycle["count"], cycle["bytes"]) == (1, 2, 64 + 128)
    assert sorted(step["name"].split()[0] for step in cycle["steps"]) == ["block-128", "block-64"]
    assert re.search(r"lost in 1 cycle like this:\n +-> block.*(0x\w+)\n +-> block.*\n +-> back to \1\n",
                     h.run(h.GRAPH, "why", "heap.graph", "block-256"))
    assert h.run_json(h.GRAPH, "why", "heap.graph", "block-512", "--json")["cycles"] == []
