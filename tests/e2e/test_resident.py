"""What resident memory is said to be for, and when fragmentation is named."""
import re
import subprocess
from pathlib import Path

import pytest

import harness as h
from allocators import JEMALLOC, TCMALLOC, jemalloc_under_a_prefix
from made_up import Recording, TextRecording

MB = 1_000_000
BYTES = 96 << 20
PARTS = "heap mapped static stacks inherited files profiler other".split()


def is_named(report):
    return any("Fragmentation" in note for note in report["notes"])


def settled(way, flags=(), libraries=(), **options):
    """The report on the process that holds the memory, once that has been split and has stayed so for a while."""
    program = h.record(h.build("resident.c", *libraries), way, flags=flags, stdin=subprocess.PIPE, **options)
    h.wait_for(lambda: "ready" in program.out, "set-up")

    def has_lasted():
        file = h.recordings()[-1]
        if not file.stat().st_size:
            return False
        report = h.report(file=file)
        now, splits, marks = report["timeline"][-1], report["resident"], report["marks"]
        return (splits and marks and now["ms"] > marks[0]["ms"] * 1.3 + 200 and
                abs(splits[-1]["resident_bytes"] - now["resident_bytes"]) < 4 * MB and
                abs(splits[-1]["live_bytes"] - now["live_bytes"]) < 4 * MB)

    h.wait_for(has_lasted, "split")
    program.popen.stdin.close()
    program.succeeds()
    return h.report(file=h.recordings()[-1])


@pytest.mark.parametrize("way, part", [
    ("static", "static"), ("mapped", "mapped"), ("reserved", "mapped"), ("unseen", "other"), ("stacks", "stacks"),
    ("large", "heap"), ("tiny", "heap"), ("inherited", "inherited"), ("rewritten", "heap"),
    ("unseen-beside-tiny", "other"), ("unseen-beside-large-in-arena", "other"), ("small-and-mapped", "heap")])
def test_memory_in_use_is_put_in_its_part_and_is_not_fragmentation(way, part):
    report = settled(way)
    last = report["resident"][-1]
    assert last[f"{part}_bytes"] == pytest.approx(BYTES, rel=0.05)
    assert sum(last[f"{name}_bytes"] for name in PARTS) == last["resident_bytes"]
    assert not is_named(report)
    table = h.run(h.PRINT, h.recordings()[-1]).split("Resident size\n")[1].split("\n\n")[0]
    assert f" {part}" in table and "-" not in table


@pytest.mark.parametrize("way, is_said", [("mapped", False), ("reserved", True)])
def test_mappings_that_are_mostly_address_space_are_called_so(way, is_said):
    settled(way)
    assert ("most was not resident" in h.run(h.PRINT, h.recordings()[-1])) == is_said


def test_the_pages_of_a_built_in_allocator_are_heap():
    assert settled("holes", libraries=JEMALLOC)["resident"][-1]["heap_bytes"] > BYTES * 0.9


def test_a_built_in_allocator_that_takes_the_break_heap_is_not_taken_for_glibc():
    assert "its settings" in str(settled("holes", libraries=TCMALLOC)["notes"])


@pytest.mark.parametrize("way, advice", [("holes", "malloc_trim"), ("holes-beside-large", "malloc_trim"),
                                         ("holes-beside-other", "malloc_trim"), ("holes-in-other", "its settings"),
                                         ("large-holes-in-other", "its settings")])
def test_of_two_allocators_the_one_with_the_holes_gets_the_advice(way, advice):
    report = settled(way, libraries=["-Wl,-u,odd_malloc", *jemalloc_under_a_prefix()])
    assert advice in str(report["notes"]) and report["resident"][-1]["other_bytes"] < 8 * MB


def test_an_allocator_that_is_linked_but_unused_gets_no_blame_for_unseen_mappings():
    report = settled("unseen-after-spike", libraries=["-Wl,-u,odd_malloc", *jemalloc_under_a_prefix()])
    assert report["resident"][-1]["other_bytes"] == pytest.approx(BYTES, rel=0.05) and not is_named(report)


@pytest.mark.parametrize("way, flags, named", [
    ("holes", (), True), ("holes-in-thread", (), True), ("holes", ("--sample=64k",), True),
    ("tiny", ("--sample=64k",), False)])
def test_freed_memory_that_stays_resident_is_fragmentation(way, flags, named):
    assert is_named(settled(way, flags)) == named


@pytest.mark.parametrize("way, libraries, offered", [
    ("holes", (), False), ("holes", ("-s", "-Wl,--no-as-needed", "-lstdc++"), False), ("holes-in-thread", (), True)],
    ids=["one thread", "stripped, with a constructor", "two threads"])
def test_fewer_arenas_are_offered_only_if_another_thread_may_have_allocated(way, libraries, offered):
    notes = str(settled(way, libraries=libraries)["notes"])
    assert "malloc_trim()" in notes and ("MALLOC_ARENA_MAX" in notes) == offered


def test_fewer_arenas_are_offered_if_a_threads_blocks_were_forgotten_before_the_window():
    recording = Recording()
    for size in range(1, 100):
        recording.allocate(kind := recording.kind(size, "clone", "worker"))
        recording.free(kind)
    recording.allocate(large := recording.kind(100 * MB, "main"))
    recording.end_chunk()
    recording.lines.append("#forget")
    for tick in range(100):
        recording.free(large, tick == 20)
        for line in "R 6400", "#split 6200 0 0 0 0", "#heap 6200 100 0":
            recording.record(line)
        recording.end_chunk()
    assert "MALLOC_ARENA_MAX" in str(h.report("--from", "100ms", file=recording.save(end="detach 0"))["notes"])


def test_a_large_block_in_a_crowd_of_processes_is_seen_at_once():
    h.record(h.build("spike_in_crowd.c")).succeeds()
    peaks = [h.report(file=file)["totals"]["peak_resident_bytes"] for file in h.recordings()[1:]]
    assert len(peaks) == 4 and sum(peak > 60 * MB for peak in peaks) >= 3


def test_the_peak_is_the_kernels_high_water_mark():
    program = h.record(h.build("resident.c"), "spike", stdin=subprocess.PIPE)
    h.wait_for(lambda: "ready" in program.out, "set-up")
    h.wait_for_recording(lambda: True, "file")
    status = Path(f"/proc/{h.report()['recordings'][0]['pid']}/status").read_text()
    program.popen.stdin.close()
    program.succeeds()
    mark = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024
    assert h.report()["totals"]["peak_resident_bytes"] == pytest.approx(mark, rel=0.02)


def test_a_high_water_mark_counts_only_in_a_window_that_holds_it():
    recording = Recording()
    recording.allocate(recording.kind(8, "main"))
    for line in ["R 100", "#mark later", "R 900 5", "R 200", "R 300"]:
        recording.record(line)
        recording.tick()
    recording.save()
    assert h.report()["totals"]["peak_resident_bytes"] == 0x900 * 4096
    assert max(point["resident_bytes"] for point in h.report()["timeline"]) == 0x300 * 4096
    assert h.report("--from", "later")["totals"]["peak_resident_bytes"] == 0x300 * 4096


@pytest.mark.parametrize("before, full, after, named", [
    (1, 101, 101, True), (1, 101, 11, False), (100, 100, 100, False)], ids=["kept", "returned", "untouched"])
def test_without_a_split_the_resident_size_must_rise_with_the_heap_and_stay(before, full, after, named):
    recording = TextRecording().time(10, before * 256).allocate("main", MB, 100).time(20, full * 256)
    recording.add(*["- 0"] * 90)
    for ms in range(30, 500, 10):
        recording.time(ms, after * 256)
    assert is_named(h.report(file=recording.save("rec.txt"))) == named


@h.needs_root
def test_a_search_gives_the_resident_bytes_of_each_site():
    Path("touch.c").write_text("""
        #include <stdlib.h>
        #include <string.h>
        void *volatile block;
        void untouched(void) { block = malloc(1 << 30); }
        void half(void) { block = memset(malloc(16 << 20), 1, 8 << 20); }
        void small(void) { for (int i = 0; i < 1000; i++) block = memset(malloc(100), 1, 100); }
        int main(void) { untouched(); half(); small(); }""")
    program = h.build("touch.c", "-O0", folder=Path())
    h.record(program, flags=["--find-leaks"]).succeeds()
    resident = {site["function"]: site["resident_bytes"] for site in h.report()["sites"]}
    # With transparent huge pages, a touch can make 2 MiB resident.
    page = 2 << 20 if "[always]" in Path("/sys/kernel/mm/transparent_hugepage/enabled").read_text() else 4096
    assert resident["untouched"] <= page and 0 <= resident["half"] - (8 << 20) <= page and resident["small"] == 100_000
    assert re.search(r"Only .* of 1.07 GB is resident for untouched", h.run(h.PRINT, "rec.zst"))
    h.record(program).succeeds()
    assert "resident_bytes" not in h.report()["sites"][0]


def test_a_late_split_speaks_for_the_time_that_the_sizes_were_at_rest():
    recording = TextRecording().time(10, 600).add("R 258", "#split 200 0 0 0 0", "#heap 200 0 0").time(20)
    recording.allocate("main", MB, 100).time(30, 25600).add(*["- 0"] * 90)
    for ms in range(40, 500, 10):
        recording.time(ms, 25600)
    assert not is_named(h.report(file=recording.save("rec.txt")))
    recording.add("#split 6000 0 0 0 0", "#heap 6000 a00 0").time(500)
    assert is_named(h.report(file=recording.save("rec.txt")))


def course(*phases, end="exit 0", splits=True):
    """Each phase is (its milliseconds, the live MB at its end, the resident MB at its end). Returns the verdict."""
    recording = Recording()
    kind = recording.kind(MB // 10, "main")
    live = resident = 0
    for ms, next_live, next_resident in phases:
        for tick in range(1, ms // 10 + 1):
            change = round(10 * (live + (next_live - live) * tick * 10 / ms)) - recording.live * 10 // MB
            recording.allocate(kind, change) if change > 0 else recording.free(kind, -change)
            pages = int((resident + (next_resident - resident) * tick * 10 / ms) * MB) // 4096
            recording.record(f"R {pages:x}")
            if splits:
                recording.record(f"#split {pages:x} 0 0 0 0")
                recording.record(f"#heap {pages:x} {recording.live // 4096:x} 0")
            recording.tick()
        live, resident = next_live, next_resident
    recording.save(end=end)
    return next((note for note in h.report()["notes"] if "Fragmentation" in note), "")


FULL = (200, 100, 100), (500, 100, 100)


@pytest.mark.parametrize("splits", [True, False])
@pytest.mark.parametrize("end", ["exit 0", "signal f", "exec 0"])
@pytest.mark.parametrize("teardown", [
    [(300, 0, 100)], [(2000, 0, 100)], [(400, 40, 100)], [(20, 5, 100), (300, 0, 100)], [(20, 0, 100), (300, 0, 100)],
    [(100, 50, 100), (60, 50, 100), (100, 0, 100)]], ids=["slow", "long", "partial", "tail", "wait", "pause"])
def test_a_teardown_is_not_fragmentation(teardown, end, splits):
    assert not course(*FULL, *teardown, end=end, splits=splits)


def test_fragmentation_before_a_teardown_has_the_figures_of_its_own_time():
    assert "live heap of 20.0 MB" in course(*FULL, (50, 20, 100), (500, 20, 100), (100, 0, 100))


@pytest.mark.parametrize("phases, end", [
    ([(500, 10, 100)], "detach 0"), ([(500, 10, 100)], ""), ([(20, 0, 100), (500, 0, 100)], "exit 0"),
    ([(20, 10, 100), (5000, 0, 100)], "exit 0"), ([(20, 30, 100), (500, 10, 160)], "exit 0"),
    ([(500, 10, 100)], "signal 9")],
    ids=["detached", "running", "emptied", "dwindling", "swelling", "killed"])
def test_a_fall_that_is_no_teardown_can_be_fragmentation(phases, end):
    assert course(*FULL, *phases, end=end)


def test_the_table_shows_the_full_heap_though_the_highest_reading_comes_after_a_teardown():
    course((900, 20, 25), (50, 0, 26))
    assert re.search(r"900 ms +20.0 MB +25.0 MB .*\n +950 ms +0 B +26.0 MB .* highest", h.run(h.PRINT, "rec.zst"))


@pytest.mark.parametrize("start", ["100ms", "freed"])
@pytest.mark.parametrize("is_split_again", [True, False])
def test_the_table_of_a_window_has_no_larger_heap_from_before_it(is_split_again, start):
    recording = TextRecording().allocate("main", MB, 100)
    recording.add("R 6400", "#split 6200 0 0 0 0", "#heap 6200 6000 0").time(10).add(*["- 0"] * 90)
    recording.time(10).add("#mark freed")
    for ms in range(20, 1000, 10):
        if ms == 900 and is_split_again:
            recording.add("R 6400", "#split 6200 0 0 0 0", "#heap 6200 a00 0")
        recording.time(ms, 0x6400)
    table = h.run(h.PRINT, recording.save("rec.txt"), "--from", start).split("Resident size\n")[1].split("\n\n")[0]
    assert set(re.findall(r"^ +\d+ ms +(\S+ MB)", table, re.M)) == {"10.0 MB"}


def test_a_program_that_is_slow_to_free_at_its_exit_has_no_fragmentation():
    h.record(h.build("resident.c"), "teardown").succeeds()
    report = h.report()
    assert report["totals"]["peak_bytes"] >= BYTES and not is_named(report)
