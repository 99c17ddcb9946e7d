"""Reports on a whole run: several processes on one clock, rotated folders, and clock times."""
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

import harness as h
from made_up import leaking, server
from made_up_runs import START_MS, MadeUpProcess
from rotating import DAY, HOUR, Service

MB = 1_000_000


def printed(*words, zone="UTC"):
    return h.run(h.PRINT, *words, env={"TZ": zone})


def report(*words, zone="UTC"):
    return json.loads(printed("--json", *words, zone=zone))


def refusal(*words, zone="UTC"):
    printer = h.Process(h.PRINT, *words, env={"TZ": zone})
    assert printer.wait() in (1, 2) and not printer.out
    return printer.err


def by_function(found, cost):
    return {site["function"]: site[cost] for site in found["sites"] if site[cost]}


def test_children_one_after_another_have_the_peak_of_one():
    h.record(h.build("take_turns.c"), 20, 1).succeeds()
    found = report("rec.zst", "--children")
    assert by_function(found, "peak_bytes")["hold"] == 10 * MB
    assert by_function(found, "own_peak_bytes")["hold"] == 10 * MB
    assert by_function(found, "leaked_bytes")["hold"] == 200 * MB
    first_child_ms = min(recording["start_ms"] for recording in found["recordings"][1:])
    assert "hold" not in by_function(report("rec.zst", "--children", "--to", f"{first_child_ms - 1}ms"), "peak_bytes")


def test_children_at_the_same_time_add_up_and_different_runs_are_summed():
    program = h.build("take_turns.c")
    for name in "rec", "other":
        client = h.record(program, 1, 3, name=name, stdin=subprocess.PIPE)
        h.wait_for(lambda: sum(bool(file.stat().st_size) for file in h.recordings(name)[1:]) == 3, "files", 60)
        h.wait_for(lambda: report(f"{name}.children")["totals"]["peak_bytes"] >= 30 * MB, "peak", 60)
        # Only what outlasts a timestamp of each process is known to have been live together.
        seen = report(f"{name}.children")["runs"][0]["to_ms"]
        h.wait_for(lambda: all(item["to_ms"] > seen for item in report(f"{name}.children")["recordings"]), "time", 60)
        client.popen.stdin.close()
        client.succeeds()
    assert by_function(report("rec.zst", "--children"), "peak_bytes")["hold"] == 30 * MB
    both = report("rec.zst", "other.zst", "--children")
    assert by_function(both, "peak_bytes")["hold"] == 60 * MB and len(both["runs"]) == 2 and not both["timeline"]
    assert "8 recordings of 2 runs" in printed("rec.zst", "other.zst", "--children")


@pytest.mark.parametrize("second_start, peak", [(0, 5000), (50, 3000)])
def test_leaked_above_the_peak_is_explained(second_start, peak):
    MadeUpProcess("run", 1).allocate("first", 3000).until(10, 20, 30).end()
    second = MadeUpProcess("run", 2, second_start).allocate("second", 2000)
    second.until(second_start + 10, second_start + 20).end()
    totals = report("run")["totals"]
    assert (totals["peak_bytes"], totals["leaked_bytes"]) == (peak, 5000)
    assert ("Leaked is above the peak" in printed("run")) == (peak < 5000)


def test_memory_that_passes_from_one_process_to_another_counts_once():
    MadeUpProcess("run", 1).allocate("giver", 10 * MB).until(10, 20).free("giver", 10 * MB).until(29, 40).end()
    MadeUpProcess("run", 2).until(13).allocate("taker", 11 * MB).until(23, 33, 43).end()
    found = report("run")
    assert by_function(found, "peak_bytes") == {"taker": 11 * MB}
    assert found["runs"][0]["maybe_peak_bytes"] == 10 * MB and "up to 21.0 MB" in found["notes"][0]


def test_a_spike_between_timestamps_counts_beside_what_the_others_held():
    MadeUpProcess("run", 1).allocate("steady", 5000).map("pages", 4096).until(10, 20, 30, 40).end()
    spiky = MadeUpProcess("run", 2).until(13).allocate("spike", MB).free("spike", MB).until(23)
    spiky.map("pages", 8192).map("pages", -8192).until(28, 50).map("pages", 10000).until(60).end()
    found = report("run")
    assert by_function(found, "peak_bytes") == {"spike": MB, "steady": 5000}
    assert found["totals"]["mapped_peak_bytes"] == 4096 + 8192 and found["runs"][0]["peak_ms"] == 23
    assert max(point["highest_bytes"] for point in found["timeline"]) == MB + 5000
    assert [recording["peak_share_bytes"] for recording in found["recordings"]] == [5000, MB]


def random_run(seed, folder, rotates):
    """Each process does one thing between two timestamps. Returns the true peak."""
    chance = random.Random(seed)
    changes = []
    for number in range(1, chance.randint(1, 5) + 1):
        start = 0 if number == 1 else chance.randrange(1500)
        process = MadeUpProcess(folder, number, start, rotates=rotates)
        end = 2000 if number == 1 else start + chance.randrange(20, 1000)
        while process.now < end:
            rotation = process.now // 300 * 300 + 300
            tick = min(process.now + chance.choice((10, 10, 50)), rotation)
            moment, block = chance.uniform(process.now, tick), (f"f{chance.randrange(3)}", chance.choice((10, 500)))
            action = chance.choice(("allocate", "allocate", "free", "spike", "map", "rest"))
            if action in ("allocate", "spike"):
                process.allocate(*block)
                changes.append((moment, block[1]))
            if action in ("free", "spike") and process.live[block]:
                process.free(*block)
                changes.append((moment + 1e-9, -block[1]))
            if action == "map":
                process.map("pages", -process.mapped["pages"] or 4096 * chance.randint(1, 9))
            process.until(tick, chunk=chance.random() < 0.2)
            if rotates and tick == rotation < end:
                process.rotate()
        changes.append((process.now, -sum(size * blocks for (_, size), blocks in process.live.items())))
        process.end()
    return max(itertools.accumulate(change for _, change in sorted(changes)))


def figures(found):
    costs = [cost for cost in found["totals"] if cost not in ("suppressed_bytes", "peak_resident_bytes", "duration_ms")]
    return ({cost: by_function(found, cost) for cost in costs},
            sum(recording["maybe_kept_bytes"] for recording in found["recordings"]))


@pytest.mark.parametrize("seed", range(12))
def test_a_run_in_parts_has_the_figures_of_the_whole_and_a_peak_that_really_was(seed):
    true_peak = random_run(seed, "whole", rotates=False)
    random_run(seed, "parts", rotates=True)
    run = report("parts")["runs"][0]
    assert run["peak_bytes"] <= true_peak <= run["peak_bytes"] + run["maybe_peak_bytes"]
    for window in [], ["--to", "1234ms"], ["--from", "455ms"], ["--from", "600ms", "--to", "1500ms"]:
        whole = report("whole", *window)
        assert whole["totals"]["peak_bytes"] == whole["runs"][0]["peak_bytes"]
        for way in ["--details=0"], ["--no-index"]:
            assert figures(report("parts", *window, *way)) == figures(whole), (window, way)
    for moment in "300ms", "1111ms":
        assert (by_function(report("parts", "--at", moment), "leaked_bytes") ==
                by_function(report("whole", "--at", moment), "leaked_bytes"))


def leak_hourly(hours, folder="app", **identity):
    """Loads 1 MB, and leaks 1000 bytes in the middle of each hour. A new part begins every hour."""
    process = MadeUpProcess(folder, **identity).allocate("load", MB).until(10)
    for hour in range(hours):
        if hour:
            process.rotate()
        process.until(hour * HOUR + HOUR // 2).allocate("leak", 1000).until(process.now + 10, (hour + 1) * HOUR)
    return process


def test_growth_runs_on_through_parts_and_past_49_days():
    process = MadeUpProcess("app").allocate("load", MB).until(10)
    for day in range(1, 101):
        process.allocate("leak", 86_400_000).until(day * DAY).rotate()
    process.end()
    found = report("app")
    assert by_function(found, "growth_bytes_per_second") == {"leak": pytest.approx(1000, rel=0.02)}
    assert found["totals"]["duration_ms"] == 100 * DAY and by_function(found, "allocations") == {"leak": 100, "load": 1}
    for moment in "75d", "2027-03-21 02:00":
        assert by_function(report("app", "--at", moment), "leaked_blocks") == {"leak": 75, "load": 1}
    assert "from 2027-01-05 02:00:00 UTC to 2027-04-15 02:00:00 UTC" in printed("app")


def test_workers_that_grow_together_add_up_and_those_that_replace_them_do_not():
    for number in range(1, 7):
        worker = MadeUpProcess("app", number, start=(number - 1) // 2 * 20_000)
        for _ in range(200):
            worker.allocate("leak", 100).until(worker.now + 100, chunk=True)
        worker.end()
    found = report("app", "--fail-if", "growth>2500B/s")
    assert by_function(found, "growth_bytes_per_second") == {"leak": pytest.approx(2000, rel=0.05)}


def test_after_old_files_have_gone_their_blocks_are_live_but_not_calls():
    paths = leak_hourly(6).end().paths
    for path in paths[:4]:
        path.unlink()
    for words, calls in (["app"], 2), (paths[4:], 2), (paths[5:], 1), (["app", paths[5]], 2):
        found = report(*words)
        assert by_function(found, "leaked_bytes") == by_function(found, "peak_bytes") == {"load": MB, "leak": 6000}
        assert by_function(found, "allocations") == {"leak": calls} and not found["totals"]["frees"]
        assert found["complete"] and not found["warnings"]


def test_a_copy_of_a_file_is_not_counted_again():
    shutil.copy(leak_hourly(3).end().paths[1], "app/saved.zst")
    found = report("app")
    assert by_function(found, "allocations") == {"leak": 3, "load": 1} and "copy" in found["notes"][0]


def test_a_missing_stretch_is_named_and_what_is_live_stays_exact():
    process = leak_hourly(4)
    process.allocate("unseen", 77)
    process.rotate(gap=HOUR).until(6 * HOUR).end().paths[1].unlink()
    MadeUpProcess("app", 2).allocate("other", 5).until(10, 6 * HOUR).end()
    found = report("app")
    assert by_function(found, "leaked_bytes") == {"load": MB, "leak": 4000, "unseen": 77, "other": 5}
    assert by_function(found, "allocations")["leak"] == 3
    assert "03:00:00 UTC: its files for that time are missing" in found["warnings"][0]
    assert "06:00:00 UTC: it could not be written" in found["warnings"][1]
    within = report("app", "--at", "06:30")
    assert by_function(within, "leaked_bytes") == {"other": 5} and "(pid 101) is left out" in within["warnings"][0]


def test_a_peak_just_after_a_process_could_not_be_written_has_its_last_blocks():
    MadeUpProcess("app").allocate("before", 7).until(10).rotate(gap=HOUR).free("before", 7).until(HOUR + 20).end()
    MadeUpProcess("app", 2).until(1000).allocate("spike", MB).free("spike", MB).until(1010).end()
    assert by_function(report("app"), "peak_bytes") == {"spike": MB, "before": 7}


@pytest.mark.parametrize("kept_chunks", [0, 1])
def test_a_part_that_has_only_just_begun_does_not_hide_what_is_live(kept_chunks):
    process = leak_hourly(2).rotate().end(None)
    process.paths[-1].write_bytes(b"".join(process.file.chunks[:kept_chunks]))
    found = report("app")
    assert by_function(found, "leaked_bytes") == {"load": MB, "leak": 2000} and not found["complete"]


def test_a_restart_in_one_folder_follows_on_the_same_clock():
    leak_hourly(2).end(None)
    leak_hourly(3, run=0x1, run_start=START_MS + 2 * HOUR + 1000).end()
    found = report("app")
    assert by_function(found, "peak_bytes") == {"load": MB, "leak": 3000} and len(found["runs"]) == 1
    after = report("app", "--at", "05:00")
    assert by_function(after, "leaked_bytes") == {"load": MB, "leak": 1000} and not after["warnings"]


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_moment_needs_only_the_files_that_hold_it(is_copy):
    paths = leak_hourly(9).end().paths
    ended = MadeUpProcess("app", 2, start=HOUR).allocate("gone", 9).until(HOUR + 10).end().paths[0]
    for path in ended, *paths:
        modified = (START_MS + DAY) * 1_000_000 if is_copy else path.stat().st_mtime_ns
        if path != paths[5]:
            path.write_bytes(path.read_bytes()[:-12] + bytes(12))
        os.utime(path, ns=(modified, modified))
    assert "damaged" in refusal("app", "--no-index")
    found = report("app", "--no-index", "--at", "2027-01-05 07:45")
    assert by_function(found, "leaked_bytes") == {"load": MB, "leak": 6000} and not found["warnings"]


def test_a_moment_in_a_folder_has_the_calls_and_the_peak_of_the_minute_before():
    for number in 1, 2:
        process = MadeUpProcess("app", number).allocate("early", MB).until(10).free("early", MB)
        for second in range(1, 300):
            process.allocate("leak", 10).until(second * 1000 - 500, second * 1000).until(process.now, chunk=True)
        process.end()
    found = report("app", "--at", "02:04")
    assert by_function(found, "leaked_bytes") == by_function(found, "peak_bytes") == {"leak": 4800}
    assert by_function(found, "allocations") == {"leak": 120}
    assert figures(found) == figures(report("app", "--at", "02:04", "--no-index"))
    assert "live at 2027-01-05 02:04:00 UTC; calls, peak and growth since 02:03:00" in printed("app", "--at", "02:04")


def test_a_mark_bounds_the_processes_that_lack_it_and_kept_is_exact_through_parts():
    parent = MadeUpProcess("app").allocate("cache", 100, 5).until(100).record("#epoch 1", "#mark start")
    parent.allocate("cache", 100, 2).until(200).rotate().free("cache", 100, 3)
    parent.record(f"#outlived {parent.file.kind(100, 'main', 'cache'):x} 3 0").until(300).rotate()
    parent.until(390).record("#epoch 2", "#mark stop").allocate("late", 1).until(400, 600).end()
    for number, start in (2, 20), (3, 220), (4, 500):
        MadeUpProcess("app", number, start).allocate(f"child{number}", 7).until(start + 10).end()
    found = report("app", "--from", "start", "--to", "stop")
    assert by_function(found, "kept_bytes") == {"cache": 200, "child3": 7}
    assert by_function(found, "leaked_bytes") == {"cache": -100, "child3": 7}
    assert found["totals"]["rise_bytes"] == 200 and not any(item["maybe_kept_bytes"] for item in found["recordings"])


@pytest.mark.parametrize("zone, text", [
    ("UTC", "2027-01-05 04:00"), ("UTC", "2027-01-05T04:00:00.250"), ("UTC", "04:00"), ("UTC", "4am"),
    ("UTC", "Jan 5 4:00"), ("UTC", "5th January 2027, 4:00 AM"), ("UTC", "tue 04:00"), ("UTC", "2027/01/05 04:00"),
    ("UTC", "Tue Jan  5 04:00:00 UTC 2027"), ("UTC", "2027-01-04 23:00 -05:00"), ("UTC", "@1799121600"), ("UTC", "2h"),
    ("CET-1", "05:00"), ("CET-1", "04:00Z"), ("CET-1", "Tue 2027-01-05 05:00:00 CET"),
    ("CET-1", "20270105T040000.000Z"), ("HST10", "4 jan 6 pm")])
def test_clock_times_as_people_write_them(zone, text):
    process = MadeUpProcess("app", rotates=False)
    for quarter in range(1, 20):
        process.until(quarter * HOUR // 4 - 1000).allocate("leak", 1).until(process.now + 10, process.now + 2000)
    assert report(process.end().paths[0], "--at", text, zone=zone)["totals"]["leaked_bytes"] == 8


def test_times_that_count_from_now():
    now_ms = int(time.time()) * 1000
    leak_hourly(5, run_start=now_ms - 5 * HOUR).end()
    assert by_function(report("app", "--from", "2h ago"), "leaked_bytes") == {"leak": 2000}
    assert by_function(report("app", "--from", "yesterday 00:00"), "leaked_bytes") == {"leak": 5000, "load": MB}


@pytest.mark.parametrize("words, message", [
    (["--at", "03:00"], '"03:00" is ambiguous.*"2027-01-05 03:00:00 UTC".*"2027-01-06 03:00:00 UTC"'),
    (["--at", "01/05/2027 03:00"], "ambiguous which number is the month"),
    (["--at", "2027-01-05 03:00 IST"], "ambiguous; write an offset"),
    (["--at", "2027-02-30 03:00"], "no such date"),
    (["--at", "25:00"], "no such time of day"),
    (["--at", "2027-01-04 03:00"], "at 2027-01-05 02:00:00.000 UTC, .* at 2027-01-06 08:00:00.000 UTC"),
    (["--at", "2027-01-07"], "none of the recordings holds"),
    (["--at", "Mar 3 03:00"], "outside the recordings"),
    (["--from", "2027-01-06 03:00", "--to", "2027-01-05 03:00"], "--to must be later"),
    (["--at", "1h", "--to", "2h"], "--at is one moment"),
    (["--pid", "7"], "no recording is of that process")])
def test_a_time_that_is_ambiguous_or_wrong_gets_a_message(words, message):
    leak_hourly(30).end()
    assert re.search(message, refusal("app", *words))


def test_a_window_of_clock_times():
    leak_hourly(30).end()
    assert by_function(report("app", "--from", "23:00", "--to", "03:00"), "leaked_bytes") == {"leak": 4000}
    assert "from 2027-01-05 12:00:00 to 14:00:00 UTC" in printed("app", "--from", "12:00", "--to", "2pm")
    assert "does not tell the time of day" in refusal(server().save("kde.txt"), "--at", "03:00")


@pytest.mark.parametrize("name", ["3/4", "12:30"])
def test_a_mark_whose_name_looks_like_a_clock_time_is_still_a_mark(name):
    process = MadeUpProcess("app", rotates=False).allocate("before", 1).until(10).record(f"#mark {name}")
    path, = process.allocate("after", 2).until(20).end().paths
    assert by_function(report(path, "--from", name), "leaked_bytes") == {"after": 2}


def test_the_hour_that_repeats_and_the_one_that_is_skipped():
    zone = "CET-1CEST,M3.5.0,M10.5.0/3"
    leak_hourly(6, run_start=1_824_933_600_000).end()  # 2027-10-31 00:00 CEST
    assert re.search("ambiguous.*02:45:00 CEST.*02:45:00 CET", refusal("app", "--at", "2027-10-31 02:45", zone=zone))
    for text, blocks in ("02:45 CEST", 3), ("2027-10-31 02:45:00 CET", 4):
        assert by_function(report("app", "--at", text, zone=zone), "leaked_blocks")["leak"] == blocks
    assert "put forward" in refusal("app", "--at", "2027-03-28 02:30", zone=zone)


def three_processes():
    for number, program in enumerate(["master", "worker", "worker"], 1):
        process = MadeUpProcess("app", number, program=program).allocate("parse", 1000 * number).until(10, 100)
        process.rotate().until(190, 200).end()


def test_a_run_is_split_by_process_or_by_program():
    three_processes()
    by_process = report("app", "--split-by", "process")
    assert {site["process"]: site["peak_bytes"] for site in by_process["sites"]} == {
        "master[101]": 1000, "worker[102]": 2000, "worker[103]": 3000}
    by_program = report("app", "--split-by", "program")
    assert {site["program"]: site["leaked_bytes"] for site in by_program["sites"]} == {"master": 1000, "worker": 5000}
    assert [(item["name"], item["recordings"], item["peak_bytes"]) for item in by_program["programs"]] == [
        ("master", 1, 1000), ("worker", 2, 5000)]
    assert re.search(r"5.00 kB +83% +2  parse \(app.c:1\) in worker\n", printed("app", "--split-by", "program"))
    assert re.search(r"Processes\n.*\n +3.00 kB +3.00 kB +3.00 kB +1 +103  /usr/bin/worker -f\n", printed("app"))
    folded = printed("app", "--split-by", "program", "-F", "-", "--flamegraph-cost-type", "peak")
    assert "worker;main (app.c);parse (app.c); 5000" in folded.splitlines()
    assert report("app", "--pid", "102")["totals"]["peak_bytes"] == 2000
    assert report("app", "--program", "worker")["totals"]["peak_bytes"] == 5000


def test_a_programs_name_is_not_a_function_and_splits_a_diff():
    three_processes()
    Path("supp").write_text("leak:^worker$\n")
    assert report("app", "--split-by", "program", "--suppressions", "supp")["totals"]["leaked_bytes"] == 6000
    assert not report("app", "--split-by", "program", "--filter-bt-function", "worker")["sites"]
    old = leaking("old.zst", head=["X worker"], parse=500)
    changes = report("app", "--diff", old, "--split-by", "program")["sites"]
    assert {site["program"]: site["leaked_bytes"] for site in changes} == {"master": 1000, "worker": 4500}


def test_massif_draws_the_processes_together():
    MadeUpProcess("app").allocate("stays", 1000).until(*range(10, 501, 10)).rotate().until(*range(510, 901, 10)).end()
    MadeUpProcess("app", 2, start=200).allocate("passes", 5000).until(*range(210, 401, 10)).end()
    snapshots = re.findall(r"time=(\d+)\nmem_heap_B=(\d+)", printed("app", "-M", "-"))
    heap = {int(ms): int(size) for ms, size in snapshots}
    assert [heap[ms] for ms in (100, 300, 500, 510, 900)] == [1000, 6000, 1000, 1000, 1000]


def test_a_real_service_is_asked_about_a_moment_and_watched():
    service = Service("--rotate", "1h")
    service.do_and_see("hold 10 1000", "fork")
    service.skip(HOUR)
    service.await_part(2, processes=2)
    service.do_and_see("hold 5 1000")
    watcher = h.Process(h.PRINT, "--watch", "app", "--split-by", "process")
    view = re.compile(r"recording 2 processes.*15.0 kB.* hold .* in obedient\[", re.S)
    h.wait_for(lambda: view.search(watcher.out), "view", 60)
    service.skip(HOUR)
    service.await_part(3, processes=2)
    service.do("release 15")
    service.end()
    assert "ended" in watcher.succeeds().out
    found = report("app")
    assert by_function(found, "peak_bytes")["hold"] == 15000 and by_function(found, "allocations")["hold"] == 17
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime((found["runs"][0]["unix_ms"] + HOUR * 3 // 2) // 1000))
    live = by_function(report("app", "--at", moment), "leaked_bytes")
    assert (live["hold"], live["in_child"]) == (15000, 777)
