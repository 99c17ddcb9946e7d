"""heaptrack-print on recordings of real programs, ours and KDE's, new and kept."""
import re
import shutil

import pytest

import harness as h

SAMPLES = h.HERE / "samples"
LEAKED = {"load_at_start": 2000000, "fill_cache": 500000, "leak_steadily": 150000}


def by_function(figure, *words, file="rec.zst"):
    return {site["function"]: site[figure] for site in h.report(*words, file=file)["sites"] if site.get(figure)}


def test_a_steady_leak_is_told_from_a_load_and_a_cache():
    h.record(h.build("three_growths.c")).succeeds()
    assert by_function("leaked_bytes") == LEAKED
    assert by_function("leaked_bytes", "--from", "warm", "--to", "done") == {"leak_steadily": 100000}
    assert list(by_function("growth_bytes_per_second")) == ["leak_steadily"]
    lines = h.run(h.PRINT, "rec.zst").splitlines()
    assert len(lines) < 80 and "leak_steadily (three_growths.c:31)" in "".join(lines[:15])

    halves = [h.report(edge, "700ms")["totals"] for edge in ("--to", "--from")]
    assert all(half["leaked_bytes"] > 0 for half in halves)
    assert sum(half["leaked_bytes"] for half in halves) == sum(LEAKED.values())

    over = h.Process(h.PRINT, "rec.zst", "--from", "warm", "--fail-if", "leaked>99kB")
    assert over.wait() == 3 and "leak_steadily" in over.err and "fill_cache" not in over.err


def test_a_diff_matches_two_builds():
    h.record(h.build("three_growths.c", "-DTICK_US=0", output="one/old"), name="old").succeeds()
    h.record(h.build("three_growths.c", "-DTICK_US=0", "-DLEAK_BYTES=1500", "-no-pie", output="two/new")).succeeds()
    assert by_function("leaked_bytes", "--diff", "old.zst") == {"leak_steadily": 75000}
    assert by_function("allocations", "--diff", "old.zst") == {}


def test_the_index_of_a_real_program_agrees_with_its_events():
    script = "import json\nfor size in range(1500): json.loads(json.dumps([str(n) for n in range(size)]))"
    h.record(h.PYTHON, "-c", script, env={"PYTHONMALLOC": "malloc"}).succeeds()
    for window in ([], ["--from", "50ms"]):
        report = h.report("--details=0", *window)
        assert report["totals"]["allocations"] > 100000 and report == h.report("--details=0", "--no-index", *window)


@h.needs(h.KDE_HEAPTRACK, h.KDE_PRINT)
@pytest.mark.parametrize("recorder", [h.HEAPTRACK, h.KDE_HEAPTRACK], ids=["ours", "kde"])
def test_both_readers_print_the_same_totals(recorder):
    h.run(recorder, "-o", "rec", h.build("three_growths.c", "-DTICK_US=0"))
    totals = r"^(?:calls to allocation functions|peak heap memory consumption|total memory leaked): \S+"
    ours, theirs = (re.findall(totals, h.run(reader, "rec.zst"), re.M) for reader in (h.PRINT, h.KDE_PRINT))
    assert len(ours) == 3 and ours == theirs


@pytest.mark.parametrize("sample", ["format-1.zst", "kde-1.4.zst"])
def test_kept_recordings_of_three_growths_still_read_the_same(sample):
    shutil.copy(SAMPLES / sample, "rec.zst")
    assert h.report()["complete"] and by_function("leaked_bytes") == LEAKED
    assert by_function("temporary")["use_scratch"] == 150
    assert by_function("growth_bytes_per_second") == {"leak_steadily": pytest.approx(95000, rel=0.1)}
    h.expect_cost("peak", main=2650064, use_scratch=64)
