"""heaptrack-print reads every container, gives the same answers with and without the index, and refuses the rest."""
import collections
import gzip
import json
import random
import subprocess
from pathlib import Path

import pytest

import harness as h
from made_up import Recording, leaking

FIGURES = ("allocations", "frees", "temporary", "leaked_bytes", "peak_bytes")
HEAD = "v 10400 3\n#format 1\nX ./app\nI 1000 100\ns 4 main\ni 10 0 1\nt 1 0\na 8 1\n"


def random_run(seed):
    """A recording, and its events as (the time by which it happened, site, change in bytes, temporary)."""
    rng, recording = random.Random(seed), Recording()
    live, log, pending = [], [], []
    step_ms = rng.choice([1, 10, 3000])
    for _ in range(rng.randrange(20, 200)):
        tide = rng.random()
        for _ in range(rng.randrange(30)):
            if live and rng.random() < tide:
                kind, site, size = live.pop(rng.randrange(len(live)))
                temporary = rng.random() < 0.3
                recording.free(kind, temporary=temporary)
                pending.append((site, -size, temporary))
            else:
                site, size = f"site_{rng.randrange(12)}", rng.choice([1, 2, 3, 1000])
                kind = recording.kind(size, "main", f"caller_{rng.randrange(3)}", site)
                recording.allocate(kind)
                live.append((kind, site, size))
                pending.append((site, size, False))
        (recording.end_chunk if rng.random() < 0.15 else recording.tick)(step_ms)
        log += [(recording.now, *event) for event in pending]
        pending.clear()
    recording.save()
    return log, step_ms, recording.now - 10


def right_answers(log, start_ms, end_ms):
    live, sites = collections.Counter(), collections.defaultdict(collections.Counter)
    for ms, site, change, _ in log:
        live[site] += change * (ms <= start_ms)
    at_peak, own_peaks = live.copy(), live.copy()
    for ms, site, change, temporary in log:
        if start_ms < ms <= end_ms:
            live[site] += change
            sites[site].update(allocations=change > 0, frees=change < 0, temporary=temporary, leaked_bytes=change)
            own_peaks[site] = max(own_peaks[site], live[site])
            if sum(live.values()) > sum(at_peak.values()):
                at_peak = live.copy()
    for site in +at_peak:
        sites[site]["peak_bytes"] = at_peak[site]
    return {site: [figures[name] for name in FIGURES] for site, figures in sites.items()}, +own_peaks


@pytest.mark.parametrize("seed", range(25))
def test_answers_are_right_with_and_without_the_index(seed):
    log, step_ms, last_ms = random_run(seed)
    edges = sorted(random.Random(seed).sample(range(step_ms, last_ms, step_ms), 2))
    for start_ms, end_ms in ((0, last_ms + 10), edges):
        window = ["--from", f"{start_ms}ms", "--to", f"{end_ms}ms"]
        report = h.report(*window, "--details=0")
        assert report == h.report(*window, "--details=0", "--no-index")
        sites, own_peaks = right_answers(log, start_ms, end_ms)
        assert {site["function"]: [site[name] for name in FIGURES] for site in report["sites"]} == sites
        assert max(point["highest_bytes"] for point in report["timeline"]) == report["totals"]["peak_bytes"]
    assert {site["function"]: site["own_peak_bytes"] for site in h.report(*window)["sites"]
            if site["own_peak_bytes"]} == own_peaks


def test_only_the_chunk_with_the_peak_is_replayed():
    recording = Recording()
    kind = recording.kind(100, "main")
    for _ in range(3):
        recording.allocate(kind)
        recording.end_chunk()
    recording.chunks[0] = recording.chunks[0][:-6] + b"\xff" * 6
    recording.save()
    assert h.report("--details=0")["totals"]["peak_bytes"] == 300
    assert h.Process(h.PRINT, "rec.zst", "--no-index").wait() == 1


def test_every_container_and_standard_input():
    random_run(1)
    expected = h.report()["totals"]
    text = h.text_of().encode()
    Path("plain").write_bytes(text)
    Path("two.gz").write_bytes(gzip.compress(text[:999]) + gzip.compress(text[999:]))
    h.run("zstd", "-q", "plain", "-o", "whole.zst")
    for name in ("plain", "two.gz", "whole.zst", "rec.zst"):
        assert h.report(file=name)["totals"] == expected
        with open(name) as file:
            assert json.loads(h.run(h.PRINT, "--json", "-", stdin=file))["totals"] == expected
        piped = subprocess.run([h.PRINT, "--json"], input=Path(name).read_bytes(), capture_output=True, check=True)
        assert json.loads(piped.stdout)["totals"] == expected


def test_a_file_cut_anywhere_gives_its_whole_chunks():
    recording = Recording()
    for chunk in range(3):
        recording.allocate(recording.kind(100, f"site_{chunk}"))
        recording.end_chunk(1000)
    whole = Path(recording.save()).read_bytes()
    ends = [sum(map(len, recording.chunks[:count])) for count in (1, 2, 3)]
    for length in [*range(ends[0], len(whole), 7), *ends]:
        Path("cut.zst").write_bytes(whole[:length])
        process = h.Process(h.PRINT, "--json", "--details=0", "cut.zst").succeeds()
        report, chunks = json.loads(process.out), sum(end <= length for end in ends)
        assert (report["complete"], report["totals"]["allocations"]) == (False, chunks)
        assert "cut.zst is incomplete" in process.err and f"up to {chunks}.00 s" in process.err


def test_a_failed_recording_says_what_is_missing():
    Recording("#missing The disk was full.", "#note Names come from a cache.").save(end="failed 0")
    report = h.report()
    assert not report["complete"] and "The disk was full." in report["warnings"]
    first_screen = h.run(h.PRINT, "rec.zst").splitlines()[:5]
    assert "Warning: The disk was full." in first_screen and "Note: Names come from a cache." in first_screen


@pytest.mark.parametrize("contents, cause", [
    ("", "empty"),
    ("hello\n" * 9, "not a heaptrack recording"),
    ("very well\n", "not a heaptrack recording"),
    ("v 10400 4\n", "version 4"),
    ("v 10400 3\n#format 3\n", "newer heaptrack"),
    ("v 10400 3\nx 4 /app\n", "raw file"),
    (HEAD + "+ 1\n", "id out of range"),
    (HEAD + "a 8 2\n", "id out of range"),
    (HEAD + "t 1 2\n", "id out of range"),
    (HEAD + "t 2 0\n", "id out of range"),
    (HEAD + "i 10 0 2\n", "id out of range"),
    (HEAD + "#map 1000 2\n", "id out of range"),
    (HEAD + "#lost 1 1 0\n", "id out of range"),
    (HEAD + "+ 10000000000000000\n", "malformed"),
    (HEAD + "+\n", "malformed"),
    (HEAD + "s 9 short\n", "malformed"),
    (HEAD + "- 0\n", "not live"),
    (HEAD + "a ffffffffffffffff 1\n", "impossible size"),
    (HEAD + HEAD, "second recording"),
    (HEAD + "? \x1b[2J\n", "\\x1b[2J"),
    pytest.param(HEAD + "s" * (17 << 20), "16 MiB", id="long line"),
])
def test_other_input_is_refused_by_name(contents, cause):
    Path("bad.zst").write_text(contents)
    process = h.Process(h.PRINT, "bad.zst")
    assert process.wait() == 1 and "bad.zst: " in process.err and cause in process.err and not process.out


def test_damage_anywhere_is_survived():
    random_run(2)
    rng = random.Random(2)
    for whole in (Path("rec.zst").read_bytes(), h.text_of().encode()):
        for _ in range(40):
            damaged = bytearray(whole)
            damaged[rng.randrange(len(whole))] = rng.choice(b"0f \n+-c\x00\xff")
            Path("bad.zst").write_bytes(damaged)
            process = h.Process(h.PRINT, "bad.zst")
            assert process.wait() == 0 or (process.wait() == 1 and "bad.zst: " in process.err)


def test_kde_meaning_of_temporary_and_its_command_lines():
    Path("kde").write_text(HEAD.replace("#format 1\n", "").replace("./app", "python3 -c \nimport os\n-1") +
                           "a 9 1\n+ 0\nc 5\n- 0\n+ 0\n+ 1\n- 0\n- 1\n# strings: 1\n# ips: 1\n")
    report = h.report(file="kde")
    assert (report["complete"], report["totals"]["temporary"]) == (True, 1)
    assert report["recordings"][0]["command"] == "python3 -c  import os -1"


def test_records_and_fields_of_later_versions_are_skipped():
    Path("later").write_text(HEAD.replace("X", "#format 1\nX") + "#mapping x\n#modules y\n+ 0 7\n- 0 1 7\nc 5 6\n")
    assert h.report(file="later")["totals"]["temporary"] == 1


def test_a_folder_and_several_files_make_one_report():
    leaking(shared=100, parent=1)
    leaking("rec.children/a.1.zst", shared=20)
    leaking("rec.children/b.2.zst", shared=3)
    Path("rec.children/just-started.3.zst").touch()
    report = h.report("rec.children")
    assert {site["function"]: site["leaked_bytes"] for site in report["sites"]} == {"shared": 123, "parent": 1}
    assert [each["peak_bytes"] for each in report["recordings"]] == [101, 20, 3]
    assert report["warnings"] == ["rec.children/just-started.3.zst is empty, and was left out."]
    assert "rec.children/b.2.zst" in h.run(h.PRINT, "rec.children/")


def test_a_window_passes_over_recordings_that_end_before_it():
    recording = Recording()
    recording.tick(1000)
    recording.allocate(recording.kind(7, "late"))
    recording.save()
    leaking("short.zst", early=100)
    assert h.report("short.zst", "--from", "1s")["totals"]["leaked_bytes"] == 7
    assert h.Process(h.PRINT, "rec.zst", "short.zst", "--from", "absent").wait() == 1
