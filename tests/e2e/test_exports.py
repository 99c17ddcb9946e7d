"""--pprof and -M, read back by the tools that they are for."""
import re
from pathlib import Path

import pytest

from harness import PRINT, Process, build, needs, record, run
from made_up import TextRecording, server


def pprof(*words):
    offline = {"GOPROXY": "off", "GOTOOLCHAIN": "local"}
    tool = Process("go", "tool", "pprof", *words, "heap.pb.gz", env=offline).succeeds()
    assert tool.err == ""
    return tool.out


def pprof_top(sample_type):
    """Each function's (flat, cumulative) figures."""
    unit = ["-unit=B"] if sample_type.endswith("space") else []
    table = pprof("-top", "-nodefraction=0", f"-sample_index={sample_type}", *unit)
    rows = re.findall(r"^ *(-?\d+)B? +\S+% +\S+% +(-?\d+)B? +\S+% +(.*)$", table, re.MULTILINE)
    return {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


@needs("go")
def test_pprof_has_the_four_heap_sample_types():
    run(PRINT, server().save("rec.txt"), "--pprof", "heap.pb.gz")
    assert "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]" in pprof("-raw")
    figures = {kind: pprof_top(kind) for kind in ("alloc_objects", "alloc_space", "inuse_objects", "inuse_space")}
    assert [top["copy_text"][0] for top in figures.values()] == [4000, 1_150_000, 1000, 1_000_000]
    assert [top["main"] for top in figures.values()] == [(0, 4002), (0, 12_150_000), (0, 1001), (0, 3_000_000)]


@needs("go")
def test_pprof_of_a_real_recording_has_lines():
    Path("requests").write_text("aab")
    with open("requests") as requests:
        record(build("leak_on_request.c"), stdin=requests).succeeds()
    run(PRINT, "rec.zst", "--pprof", "heap.pb.gz")
    table = pprof("-top", "-lines", "-unit=B")
    assert "File: leak_on_request" in table
    assert re.search(r"2000000B .* leak_large \S*leak_on_request\.c:9\n", table)


@needs("go")
def test_pprof_keeps_odd_names_and_negative_changes_and_drops_wrappers():
    def written(size, path):
        stack = "<main>;bad\udcff;std::vector<int>::grow(int);operator new(unsigned long)"
        return TextRecording().allocate(stack.replace("std::", "my::"), size).time(10).save(path)

    run(PRINT, written(100, "new.txt"), "--diff", written(300, "old.txt"), "--pprof", "heap.pb.gz")
    assert pprof_top("inuse_space") == {"my::vector<int>::grow(int)": (-200, -200), "<main>": (0, -200),
                                        "bad\\xff": (0, -200)}


def massif(*words, recording=None):
    """Each snapshot as (ms, bytes, kind, lines of its tree), once ms_print has accepted the file."""
    run(PRINT, (recording or server()).save("rec.txt"), "-M", "massif.out", *words)
    reader = Process("ms_print", "massif.out").succeeds()
    assert all(line.startswith("Deep recursion") for line in reader.err.splitlines())
    found = re.findall(r"time=(\d+)\nmem_heap_B=(\d+)\n.*\n.*\nheap_tree=(\w+)\n((?: *n.*\n)*)",
                       Path("massif.out").read_text())
    return [(int(ms), int(size), kind, tree.splitlines()) for ms, size, kind, tree in found]


def peak_tree(snapshots):
    (tree,) = [tree for _, _, kind, tree in snapshots if kind == "peak"]
    return [re.sub(r" 0x0:| \(/src.*", "", line) for line in tree[1:]]


@needs("ms_print")
def test_massif_has_the_exact_peak_and_end():
    snapshots = massif()
    assert [ms for ms, *_ in snapshots] == sorted(ms for ms, *_ in snapshots)
    assert max(size for _, size, *_ in snapshots) == 11_499_000 and snapshots[-1][:2] == (10_000, 3_000_000)
    assert peak_tree(snapshots) == [
        " n1: 9000000 resize_image", "  n1: 9000000 serve", "   n0: 9000000 main",
        " n1: 2000000 load_config", "  n0: 2000000 main",
        " n1: 499000 copy_text", "  n1: 499000 handle", "   n1: 499000 serve", "    n0: 499000 main"]
    assert all(tree[0].split()[1] == str(size) for _, size, _, tree in snapshots if tree)


@needs("ms_print")
def test_massif_threshold():
    assert peak_tree(massif("--massif-threshold", "20"))[3:] == [
        " n0: 2499000 in 2 places, all below massif's threshold (20.00%)"]


@needs("ms_print")
def test_massif_detailed_frequency():
    def detailed(frequency):
        snapshots = massif("--massif-detailed-freq", frequency)
        return sum(bool(tree) for *_, tree in snapshots) / len(snapshots)

    assert detailed(0) == 0 and detailed(1) == 1
    assert detailed(2) == pytest.approx(0.5, abs=0.05) and detailed(10) == pytest.approx(0.1, abs=0.05)


@needs("ms_print")
def test_massif_keeps_lesser_spikes_and_follows_the_filter():
    recording = server().churn("main;second_spike", 5_000_000).time(10_010).time(12_000)
    assert 8_000_000 in [size for _, size, *_ in massif(recording=recording)]
    assert max(size for _, size, *_ in massif("--filter-bt-function", "handle", recording=recording)) == 1_000_000


@needs("ms_print")
def test_massif_of_deep_stacks_and_of_nothing():
    deep = TextRecording().allocate(";".join(f"f{depth}" for depth in range(300)), 10).time(10)
    assert len(peak_tree(massif(recording=deep))) == 200
    assert {size for _, size, *_ in massif(recording=TextRecording())} == {0}


@pytest.mark.parametrize("words, complaint", [(["--massif-threshold", "101"], "--massif-threshold"),
                                              (["--massif-threshold", "nan"], "--massif-threshold"),
                                              (["--massif-detailed-freq", "-1"], "--massif-detailed-freq"),
                                              (["--diff", "rec.txt"], "one recording"),
                                              (["rec.txt"], "one recording")])
def test_massif_refuses_what_it_cannot_show(words, complaint):
    printer = Process(PRINT, server().save("rec.txt"), "-M", "massif.out", *words)
    assert printer.wait() == 2 and complaint in printer.err and not Path("massif.out").exists()
