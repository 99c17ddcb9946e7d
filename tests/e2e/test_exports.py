"""--pprof and -M, read back by the tools that they are for."""
import re
from pathlib import Path

import pytest

from harness import PRINT, Process, build, needs, record, run
from made_up import Recording, TextRecording, server
from pprof_file import Profile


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


def exported(*words):
    run(PRINT, *words, "--pprof", "heap.pb.gz")
    return Profile(Path("heap.pb.gz").read_bytes())


def test_pprof_has_build_ids_and_the_same_addresses_in_every_run():
    program = build("steady.c", "-Wl,--build-id=0x0123456789abcdef")
    profiles = []
    for rounds in 1, 3:
        record(program, rounds).succeeds()
        profiles.append(exported("rec.zst"))
    assert list(profiles[0].build_ids.items())[0] == (str(program), "0123456789abcdef")
    first, second = ({sample.stack: sample.addresses for sample in profile.samples} for profile in profiles)
    assert first == second and ("main", "steady_leak") in first


def test_pprof_is_a_snapshot_of_the_end_unless_its_window_has_a_start():
    start = 1_800_000_000_000
    recording = TextRecording(head=[f"#process 2a 1 {start:x}"])
    for second in range(1, 6):
        recording.allocate("main;grow", 10).time(second * 1000)
    recording.save("rec.txt")
    windows = [], ["--to", "3s"], ["--from", "1s", "--to", "3s"]
    profiles = [exported("rec.txt", *window) for window in windows]
    assert [(profile.time_ms - start, profile.duration_ms, profile.total("inuse_space")) for profile in profiles] == [
        (5000, 0, 50), (3000, 0, 30), (1000, 2000, 20)]


@needs("go")
def test_pprof_labels_processes_and_threads_also_for_forgotten_blocks():
    recording = Recording("X /bin/app")
    for thread, size in ("reader", 10), ("writer", 200):
        kind = recording.kind(size, "main", "work", thread=thread)
        recording.allocate(kind, 3)
        recording.free(kind, 3)
    recording.end_chunk()
    recording.lines.append("#forget")
    recording.allocate(recording.kind(3000, "main", "work", thread="writer"))
    other = TextRecording("/bin/other", head=["#process 7 1 0"]).allocate("main;work", 5).time(10)
    profile = exported(recording.save(), other.save("other.txt"))
    assert [(sample.labels, sample.values["alloc_space"]) for sample in profile.samples
            if sample.labels["pid"] == "7"] == [({"process": "other", "pid": "7"}, 5)]
    assert [profile.total("alloc_space", process="app", pid="42", thread=name) for name in ("reader", "writer")] == [
        30, 3600]
    assert "for 30B" in pprof("-top", "-unit=B", "-sample_index=alloc_space", "-tagfocus=thread=reader")


@pytest.mark.parametrize("samples, size", [(10, 10**6), (500, 10**6), (10**6, 4000), (10**6, 60_000)])
def test_pprof_fits_a_limit_and_keeps_its_totals_and_largest_stacks(samples, size):
    recording = TextRecording().allocate("main;load;largest", 10**9).churn("main;serve;busiest", 1, times=2000)
    for number in range(3000):
        recording.allocate(f"main;caller_{number};site_{number % 20}", 100 + number)
    whole = exported(recording.time(10).save("rec.txt"))
    fitted = exported("rec.txt", "--max-samples", samples, "--max-size", size)
    assert len(whole.samples) == 3002 and not whole.total("alloc_objects", "[small stacks]")
    assert len(fitted.samples) <= samples and fitted.size <= size and fitted.totals() == whole.totals()
    assert len(fitted.samples) > samples / 2 or fitted.size > size / 3
    assert fitted.total("inuse_space", "load") == 10**9 and fitted.total("alloc_objects", "serve") == 2000
    assert any("[small stacks]" in comment for comment in fitted.comments)
    if len(fitted.samples) > 100:
        assert fitted.total("inuse_space", "site_7") == whole.total("inuse_space", "site_7")


def test_pprof_with_a_limit_keeps_the_inner_end_of_a_deep_stack():
    TextRecording().allocate(";".join(f"f{depth}" for depth in range(1500)), 10).time(10).save("rec.txt")
    assert len(exported("rec.txt").samples[0].stack) == 1500
    (sample,) = exported("rec.txt", "--max-samples", 100).samples
    assert (len(sample.stack), sample.stack[0], sample.stack[-1]) == (1000, "[stack cut]", "f1499")


@pytest.mark.parametrize("words", [["--max-samples", "100"], ["--pprof", "out", "--max-samples", "0"],
                                   ["--pprof", "out", "--max-size", "1kB"]])
def test_pprof_refuses_a_limit_that_it_cannot_keep(words):
    printer = Process(PRINT, server().save("rec.txt"), *words)
    assert printer.wait() == 2 and words[-2] in printer.err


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
