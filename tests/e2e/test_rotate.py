"""--rotate and --keep: a recording as a series of files that each stand alone."""
import os
import re
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import harness as h
from rotating import DAY, HOUR, Service, duration, field, own_allocations, parts, text


def site(name, file, *words):
    return next(row for row in h.report(*words, file=file)["sites"] if row["function"] == name)


@h.needs(h.KDE_PRINT)
def test_each_part_begins_with_what_was_live():
    service = Service("--rotate", "1h")
    for number, lines in enumerate([("hold 300 100", "map 40960", "pass 50"), ("release 100", "hold 7 9"), ()], 2):
        service.do_and_see(*lines)
        service.skip(HOUR)
        service.await_part(number)
    service.do("release 201", "pass 5")
    assert "heaptrack-print app\n" in service.end().err

    files = parts()
    texts = [text(file) for file in files]
    for reader in h.PRINT, h.KDE_PRINT:
        assert [h.under("hold", h.stacks("leaked", [file], reader)) for file in files] == [30000, 20063, 20063, 63]
    assert [field(part, "#part") for part in texts] == [1, 2, 3, 4]
    assert [re.search("#end (.*)", part)[1] for part in texts] == ["rotate 0"] * 3 + ["exit 0"]
    assert [own_allocations(part) for part in texts[1:]] == [8, 1, 5]
    assert all(field(part, "#map") == 40960 for part in texts)
    starts = [field(part, "#run", 2) for part in texts]
    assert starts[1:] == [start + duration(part) for start, part in zip(starts, texts[:-1])]
    for file in files:
        assert h.report(file=file)["totals"] == h.report("--no-index", file=file)["totals"]
    # A stack that a whole part has not used is not defined in the next.
    assert "pass_through" in texts[1] and "pass_through" not in texts[2]


def test_sigusr1_rotates_all_processes_and_does_not_reach_the_program():
    service = Service("--rotate", "1d")
    service.do("hold 5 10", "fork")
    h.wait_for(lambda: len(parts()) == 2, "child's file")
    os.kill(service.client.pid, signal.SIGUSR1)
    service.await_part(2, processes=2)
    os.kill(service.collector, signal.SIGUSR1)
    service.await_part(3, processes=2)
    service.end()
    h.wait_for(lambda: sum("#end exit" in text(file) or "#end gone" in text(file) for file in parts()) == 2, "ends")
    last = [file for file in parts() if file.name.endswith("-3.zst")]
    h.expect_cost("leaked", last, hold=50, in_child=777)
    assert sorted(re.search("#recording (.*)", text(file))[1] for file in last) == ["1 0", "2 1"]
    assert len({field(text(file), "#run") for file in parts()}) == 1


@h.needs_root
def test_an_attached_process_rotates_on_sigusr1():
    program = h.Process(h.build("obedient.c"), stdin=subprocess.PIPE).ready()
    client = h.attach(program.pid, "app", ["--rotate", "1d", "--sample=1"])
    program.popen.stdin.write(b"hold 10 1000\n")
    program.popen.stdin.flush()
    h.wait_for(lambda: any(text(file).count("\n+ ") >= 10 for file in parts()), "blocks")
    os.kill(client.pid, signal.SIGUSR1)
    h.wait_for(lambda: "#carried" in text(parts()[-1]), "second part")
    h.detach(client)
    assert "\nA\n" in text(parts()[1]) and "#end detach" in text(parts()[1])
    h.expect_cost("leaked", parts()[1:], hold=10000)


def test_nothing_is_lost_or_doubled_while_the_program_runs_flat_out():
    service = Service("--rotate", "50ms")
    service.do(*["hold 20000 16", "wander 2000", "pass 200000", "release 15000"] * 10)
    service.await_part(3)
    service.end()
    texts = [text(file) for file in parts()]
    # The two more are the buffers of its input and output.
    assert sum(map(own_allocations, texts)) == 10 * (20000 + 2002 + 200000) + 2
    for part, following in zip(texts, texts[1:]):
        assert part.count("\n+ ") - part.count("\n- ") == following.split("#carried")[0].count("\n+ ")
    h.expect_cost("leaked", parts()[-1:], hold=50000 * 16)


def test_keep_removes_our_old_files_only_and_a_restart_adds_to_the_rest():
    Service("--rotate", "1h").end()
    [earlier] = parts()
    others = [Path("app/notes.zst"), Path("app/20200101T000000.000Z.app.1.000000000001-1-1.zst"),
              Path(f"{earlier}.saved")]
    shutil.copy(earlier, others[0])
    others[1].write_text("not a recording")
    shutil.copy(earlier, others[2])
    for file in others:
        os.utime(file, (0, 0))
    service = Service("--rotate", "1h", "--keep", "150m")
    service.do_and_see("hold 3 100")
    assert earlier.exists()
    for number in range(2, 8):
        service.skip(HOUR)
        service.await_part(number)
    service.end()
    assert all(file.exists() for file in others)
    assert [field(text(file), "#part") for file in parts() if file not in others] == [4, 5, 6, 7]
    h.expect_cost("leaked", parts()[-1:], hold=300)


def test_keep_bounds_the_size_also_between_rotations():
    service = Service("--rotate", "1d", "--keep", "3MB")
    for _ in range(5):
        service.do_and_see("wander 25000")
    service.end()
    assert sum(file.stat().st_size for file in parts()) <= 3_000_000
    assert field(text(parts()[0]), "#part") > 1


def test_a_year_passes():
    service = Service("--rotate", "7d", "--keep", "30d")
    service.do_and_see("hold 1 500")
    for week in range(1, 53):
        service.skip(7 * DAY)
        service.await_part(week + 1)
    service.do_and_see("pass 10")
    service.do("release 1")
    service.end()
    last = parts()[-1]
    assert len(parts()) == 6 and field(text(last), "#run", 2) // DAY == 364
    assert site("hold", last)["longest_lifetime_ms"] // HOUR in (364 * 24 - 1, 364 * 24)
    assert site("pass_through", last).get("longest_lifetime_ms", 0) < HOUR
    assert field(text(last), "#outlived", 2) == 0


def test_times_pass_49_days_in_a_single_file():
    service = Service(name="rec")
    service.do("hold 1 500", "mark")
    h.wait_for_recording(lambda: "#mark" in text("rec.zst"), "mark")
    service.skip(60 * DAY)
    h.wait_for_recording(lambda: duration(text("rec.zst")) > DAY, "later time")
    service.do("release 1")
    service.end()
    assert h.report()["totals"]["duration_ms"] // DAY == 60
    assert (site("hold", "rec.zst")["longest_lifetime_ms"] + HOUR) // DAY == 60


def test_a_stretch_that_cannot_be_written_is_a_gap():
    service = Service("--rotate", "1d")
    service.do_and_see("hold 10 100")
    limits = resource.prlimit(service.collector, resource.RLIMIT_FSIZE)
    resource.prlimit(service.collector, resource.RLIMIT_FSIZE, (1, limits[1]))
    service.do("hold 5 100", "release 2")
    h.wait_for(lambda: "has a gap until" in service.client.err, "warning")
    resource.prlimit(service.collector, resource.RLIMIT_FSIZE, limits)
    service.await_part(2)
    service.end()
    before, after = map(text, parts())
    assert "#end" not in before and "#end exit" in after
    assert field(after, "#gap") == field(after, "#run", 2) - field(before, "#run", 2) - duration(before) > 0
    h.expect_cost("leaked", parts()[1:], hold=1300)


def test_a_folder_that_is_removed_comes_back():
    service = Service("--rotate", "1h")
    service.do_and_see("hold 1 100")
    shutil.rmtree("app")
    service.skip(HOUR)
    service.await_part(2)
    service.end()
    h.expect_cost("leaked", parts(), hold=100)


@pytest.mark.parametrize("flags, message", [
    (["--keep", "1GB"], "add --rotate"),
    (["--rotate", "0"], "a time such as"),
    (["--rotate", "1h", "--keep", "100"], "a size such as 2GB, or an age"),
    (["--rotate", "1h", "--replayable"], "one file"),
    (["--rotate", "1h", "-o", "/dev/null"], "is not a folder"),
])
def test_bad_options_are_refused(flags, message):
    client = h.Process(h.HEAPTRACK, *flags, "true")
    assert client.wait() != 0 and message in client.err


def test_kept_parts_still_read_the_same():
    folder = h.HERE / "samples" / "format-2"
    first, second = parts(folder)
    h.expect([folder], hold=(307, 20063), pass_through=(50, 0))
    h.expect([first], hold=(300, 30000), pass_through=(50, 0))
    h.expect_cost("leaked", [second], hold=20063)
    h.expect_cost("peak", [second], hold=30000)
    assert h.report(file=second)["totals"]["mapped_bytes"] == 40960
