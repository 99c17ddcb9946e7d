"""heaptrack --replayable and heaptrack-replay."""
import os
import pty
import random
import shutil
import subprocess
from pathlib import Path

import pytest

import harness as h
import replay_stream as stream

SAMPLE = h.HERE / "samples" / "replayable-1.zst"
ONCE = ("-a", "glibc", "-r", 1)

pytestmark = h.needs("zstd")


def record(*command, **options):
    return h.record(*command, flags=["--replayable"], **options).succeeds()


def replay(*words, file="rec.zst"):
    return h.run_json(h.REPLAY, "--json", file, *words)


def refusal(*words, status=1, **options):
    process = h.Process(h.REPLAY, *words, **options)
    assert process.wait() == status, process.err
    assert process.out == "" and process.err.count("\n") == 1
    return process.err


def own_calls(file):
    """The threads of replay_calls.c, without the small blocks that glibc needs to start a thread."""
    threads = ([call for call in calls if call[1] >= 1000] for calls in stream.threads_of(file))
    return sorted(calls for calls in threads if calls)


def assert_matches_report(found, file="rec.zst"):
    totals = h.report("--disable-builtin-suppressions", file=file)["totals"]
    assert [row["allocations"] for row in found["results"]] == [totals["allocations"]] * len(found["results"])
    assert found["final_live_bytes"] == totals["leaked_bytes"]


EXPECTED_CALLS = sorted([
    [("malloc", 1001, 0), ("calloc", 1002, 0), ("realloc_null", 1003, 0), ("aligned", 1024, 256),
     ("realloc", 300004, 1003), ("free", 1001, 0), ("realloc", 1005, 300004), ("free", 1005, 0)],
    [("malloc", 100000 + i, 0) for i in range(2000)],
    [call for i in range(2000) for call in (("realloc", 2000 + i, 100000 + i), ("free", 2000 + i, 0))]])


def test_recording_the_replay_finds_the_same_calls_on_the_same_threads():
    record(h.build("replay_calls.c"))
    assert own_calls("rec.zst") == EXPECTED_CALLS
    h.record(h.REPLAY, "rec.zst", *ONCE, name="again", flags=["--replayable", "--asan"],
             env={"ASAN_OPTIONS": "detect_leaks=0"}).succeeds()
    players = [file for file in h.recordings("again")[1:] if h.report(file=file)["totals"]["allocations"] > 4000]
    assert len(players) == 2
    for file in players:
        assert own_calls(file) == EXPECTED_CALLS
        # Left to itself, the producer would run 200 MB ahead.
        assert abs(h.report(file=file)["totals"]["peak_bytes"] - h.report()["totals"]["peak_bytes"]) < 250_000


def test_the_committed_sample_still_replays():
    found = replay(*ONCE, file=SAMPLE)
    assert own_calls(SAMPLE) == EXPECTED_CALLS
    assert (found["complete"], found["threads"], found["allocations"], found["notes"]) == (True, 3, 4008, [])
    calls = {name: row["calls"] for name, row in found["results"][0]["functions"].items()}
    assert calls == {"malloc": 2001, "calloc": 3, "realloc": 2003, "aligned": 1, "free": 2002, "pages": 4008}
    assert_matches_report(found, SAMPLE)


def test_every_installed_allocator_is_tried_and_keeps_cxx_alignment():
    record(h.build("entries_cxx.cpp"))
    calls = stream.threads_of("rec.zst")[0]
    assert ("new", 2001, 0) in calls and any(call[:2] == ("new_aligned", 2005) and call[2] > 16 for call in calls)
    found = replay("-r", 1)
    libraries = {row["allocator"]: Path(row["library"]).name for row in found["results"]}
    assert libraries.pop("glibc") == "libc.so.6"
    assert {"jemalloc", "tcmalloc", "mimalloc"} <= set(libraries)
    assert all(name in library for name, library in libraries.items())
    assert_matches_report(found)


@pytest.mark.parametrize("program, threads", [("entries.c", 1), ("cross_thread.c", 9), ("thread_churn.c", 4001)])
def test_totals_are_those_of_the_ordinary_report(program, threads):
    record(h.build(program))
    found = replay(*ONCE)
    assert found["threads"] == threads
    assert_matches_report(found)


@h.needs(h.KDE_PRINT)
def test_kde_reads_a_replayable_recording():
    assert "calls to allocation functions: 4008 " in h.run(h.KDE_PRINT, SAMPLE)


def test_pools_and_pauses_are_left_out_and_named():
    record(h.build("pool.c"))
    assert stream.threads_of("rec.zst") == [
        [("malloc", 4096, 0), ("malloc", 10, 0), ("free", 10, 0), ("malloc", 30, 0)]]
    notes = " ".join(replay(*ONCE)["notes"])
    assert "11 allocations from the program's own pools" in notes and "paused" in notes


@h.needs_root
def test_attached_recording_leaves_out_older_blocks():
    program = h.Process(h.build("leak_on_request.c"), stdin=subprocess.PIPE, bufsize=0)
    program.popen.stdin.write(b"a")
    h.wait_until_reading_input(program.pid)
    client = h.attach(program.pid, flags=["--replayable"])
    program.popen.stdin.write(b"fbf")
    program.popen.stdin.close()
    client.succeeds()
    found = replay(*ONCE)
    assert (found["calls"], found["final_live_bytes"]) == (1001, 99900)
    assert "attaching" in found["notes"][0]


def test_blocks_pass_among_threads_that_come_and_go():
    chance, slots, records, allocations, taken = random.Random(1), stream.Slots(), [], 0, 0
    for _ in range(50_000):
        draw, size = chance.random(), chance.choice([0, 1, 100, 5000, 70000])
        if draw < 0.01:
            records.append(stream.record(stream.LANE, chance.randrange(6)))
        elif draw < 0.012:
            records.append(stream.record(stream.NEW_THREAD))
        elif len(slots) < chance.randrange(1, 100):
            taken = slots.take(size)
            records.append(stream.record(chance.randrange(4), size))
            allocations += 1
        else:
            slot = chance.choice(list(slots))
            distance = 2 * (slot - taken) if slot >= taken else 2 * (taken - slot) - 1
            if draw < 0.3:
                records.append(stream.record(stream.REALLOC, distance) + stream.varint(size))
                slots[slot] = size
                allocations += 1
            else:
                records.append(stream.record(stream.FREE, distance))
                del slots[slot]
    stream.write(b"".join(records))
    found = replay(*ONCE)
    assert (found["results"][0]["allocations"], found["final_live_bytes"]) == (allocations, sum(slots.values()))


def test_a_terminal_shows_progress():
    stream.write((stream.record(stream.MALLOC, 8) + stream.record(stream.FREE)) * 1_000_000)
    near, far = pty.openpty()
    process = h.Process(h.REPLAY, "rec.zst", "-r", 1000, "-a", "glibc", stderr=far)
    os.close(far)
    with open(near, "rb", buffering=0) as terminal:
        shown = b""
        while b"% Round" not in shown:
            shown += terminal.read(100)
    assert shown.startswith(b"\r[") and process.out == ""


def test_resident_size_is_the_allocators_alone():
    stream.write(stream.record(stream.MALLOC, 24) * 2_000_000 + stream.record(stream.MALLOC, 50_000_000) +
                 stream.record(stream.FREE))
    row = replay(*ONCE)["results"][0]
    # glibc takes 32 bytes for each small block. The player's 16 MB of pointers must not show.
    assert row["peak_rss_bytes"] == pytest.approx(114e6, abs=2e6)
    assert row["final_rss_bytes"] == pytest.approx(64e6, abs=2e6)
    assert row["overhead_bytes"] == row["peak_rss_bytes"] - 98_000_000
    assert replay(*ONCE, "--touch", "1MB")["results"][0]["peak_rss_bytes"] == pytest.approx(65e6, abs=2e6)


def test_settings_reach_the_allocator_and_verdicts_follow():
    library = h.build("replay_allocator.c", output="libbump.so")
    stream.write((stream.record(stream.MALLOC, 30000) + stream.record(stream.FREE)) * 500)
    found = replay("-r", 3, "-a", f"{library},SLOW=a:1,b:2 OTHER=1", "-a", "glibc", "MALLOC_ARENA_MAX=2")
    slow, glibc = found["results"]
    assert (slow["settings"], glibc["settings"]) == (["SLOW=a:1,b:2", "OTHER=1"], ["MALLOC_ARENA_MAX=2"])
    assert found["fastest"] == found["smallest"] == "glibc,MALLOC_ARENA_MAX=2"
    assert slow["min_seconds"] <= slow["seconds"] <= slow["max_seconds"]
    assert slow["functions"]["free"]["seconds"] > 5 * slow["functions"]["malloc"]["seconds"]
    assert sum(row["seconds"] for row in slow["functions"].values()) == pytest.approx(slow["seconds"], abs=1e-6)
    table = h.run(h.REPLAY, "rec.zst", "-r", 3, "-a", "libbump.so", "-a", "glibc")
    assert "Smallest: glibc, 1" in table and "less than libbump.so." in table
    assert "Smallest: none; the difference is noise." in h.run(h.REPLAY, "rec.zst", "-a", "glibc", "glibc")


def test_an_allocator_that_would_not_be_measured_is_refused():
    h.build("replay_allocator.c", "-DPASS_ON", output="libwrap.so")
    h.build("replay_allocator.c", output="libbump.so")
    Path("text.so").write_text("text")
    assert "passes its calls on to glibc" in refusal(SAMPLE, "-a", "./libwrap.so")
    assert "libc.so.6 serves malloc" in refusal(SAMPLE, "-a", "libm.so.6")
    assert "cannot load it" in refusal(SAMPLE, "-a", "./text.so")
    assert "No such file" in refusal(SAMPLE, "-a", "./absent.so")
    assert "one of glibc, jemalloc" in refusal(SAMPLE, "-a", "jemaloc")
    assert "in upper case" in refusal(SAMPLE, "-a", "glibc,arena_max=2")
    assert "died (Aborted)" in refusal(SAMPLE, "-a", "./libbump.so,CRASH=1")
    if "hoard" not in h.run("/sbin/ldconfig", "-p"):
        assert "not installed; install it" in refusal(SAMPLE, "-a", "hoard")


def test_a_recording_that_cannot_be_replayed_says_what_to_do():
    program = h.build("entries.c")
    h.record(program, name="plain").succeeds()
    h.record(program, name="sampled", flags=["--sample=1kB"]).succeeds()
    Path("text").write_text(h.text_of(SAMPLE))
    Path("empty").touch()
    os.mkfifo("pipe")
    assert "record it again with heaptrack --replayable" in refusal("plain.zst")
    assert "without --sample" in refusal("sampled.zst")
    assert "KDE heaptrack's" in refusal(h.HERE / "samples" / "kde-1.4.zst")
    assert "use the original" in refusal("text")
    assert "not a recording" in refusal("empty") and "not a recording" in refusal(program)
    assert "not a file" in refusal("pipe")


def test_a_cut_recording_replays_its_whole_chunks():
    program = h.record(h.build("leak_on_request.c"), flags=["--replayable"], stdin=subprocess.PIPE, bufsize=0)
    program.popen.stdin.write(b"b")
    h.wait_for_recording(lambda: h.report()["totals"]["allocations"] == 1000, "first calls in the file")
    size_before_last_calls = os.path.getsize("rec.zst")
    program.popen.stdin.write(b"b")
    program.popen.stdin.close()
    program.succeeds()
    shutil.copy("rec.zst", "cut.zst")
    os.truncate("cut.zst", size_before_last_calls + 3)
    found = replay(*ONCE, file="cut.zst")
    assert not found["complete"] and "only its first" in found["notes"][0]
    assert (found["calls"], replay(*ONCE)["calls"]) == (1000, 2000)
    assert_matches_report(found, "cut.zst")


@pytest.mark.parametrize("records, message", [
    (stream.record(stream.FREE), "not live"),
    (stream.record(stream.MALLOC, 8) + stream.record(stream.FREE) * 2, "not live"),
    (stream.record(stream.MALLOC, 8) + stream.record(stream.FREE, 1), "not live"),
    (stream.record(stream.MALLOC, 8) + stream.record(stream.REALLOC), "malformed"),
    (stream.record(stream.LANE, 1 << 16), "malformed"),
    (stream.record(stream.MALLOC, 1 << 47), "malformed"),
    (stream.record(15), "malformed"),
    (stream.record(stream.MALLOC, 1 << 46) * 3, "more bytes are live"),
    (stream.record(stream.MALLOC, 1 << 46), "use --touch"),
    (stream.record(4, 8) + bytes([62]), "refused a request"),
    (stream.record(stream.NEW_THREAD), "holds no calls")], ids=lambda value: value if isinstance(value, str) else "")
def test_damaged_calls_are_refused(records, message):
    stream.write(records)
    assert message in refusal("rec.zst", *ONCE)


def test_a_later_format_is_refused():
    stream.write(stream.record(stream.MALLOC, 8), version=2)
    assert "newer heaptrack-replay" in refusal("rec.zst", *ONCE)


@pytest.mark.parametrize("words, message", [
    ([], "name a recording"), (["--nope"], "unknown option --nope"), (["a", "b"], "one recording"),
    (["a", "-r", "0"], "--runs needs"), (["a", "-a"], "needs a value"), (["a", "-a", "X=1"], "a name or a path first")])
def test_wrong_usage(words, message):
    assert message in refusal(*words, status=2)
