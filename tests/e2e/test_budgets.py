"""Budgets on windows, growth, diffs and child processes."""
import pytest

import harness as h
from made_up import Recording, leaking, server


def judge(rule, *words, file="rec.zst"):
    process = h.Process(h.PRINT, file, "--fail-if", rule, *words)
    return process.wait(), process.err


def searched(path, lost_bytes, end="exit 0"):
    recording = Recording()
    kind = recording.kind(lost_bytes, "main", "lose")
    recording.allocate(kind)
    if end != "exec 0":
        recording.record("#scan")
        recording.record(f"#lost {kind:x} 1 0")
    return recording.save(path, end)


def test_kept_counts_what_replaced_older_blocks_of_the_same_stack():
    h.record(h.build("older_blocks.c")).succeeds()
    for start, end, kept, rise in ("first", "second", 100000, 100000), ("second", "third", 30000, 1000), \
            ("third", "fourth", 20000, 1000), ("second", "fourth", 30000, 1000), ("fourth", "many", 0, 0):
        for way in "--details=0", "--no-index":
            totals = h.report("--from", start, "--to", end, way)["totals"]
            assert (totals["kept_bytes"], totals["rise_bytes"]) == (kept, rise)
    window = "--from", "second", "--to", "third"
    assert "kept by the window: 30.0 kB; rise above its start: 1.00 kB" in h.run(h.PRINT, "rec.zst", *window)
    assert [judge(rule, *window)[0] for rule in ("leaked>0", "kept>30kB", "rise>1000", "rise>=1000")] == [0, 0, 0, 3]
    status, message = judge("kept>0", *window)
    assert status == 3 and "kept is 30.0 kB" in message and "replace (older_blocks.c" in message


def test_marks_do_not_age_blocks():
    h.record(h.build("older_blocks.c")).succeeds()
    report = h.report()
    assert max(site.get("longest_lifetime_ms", 0) for site in report["sites"]) <= report["totals"]["duration_ms"]


def test_kept_is_a_range_when_the_window_starts_at_a_time():
    recording = Recording()
    cached = recording.kind(1000, "main", "cache")
    recording.allocate(cached, 10)
    recording.tick(1000)
    recording.free(cached, 4)
    recording.allocate(cached, 4)
    recording.allocate(recording.kind(500, "main", "leak"))
    recording.save()
    assert "kept by the window: 500 B to 4.50 kB" in h.run(h.PRINT, "rec.zst", "--from", "1s")
    assert [judge(rule, "--from", "1s")[0] for rule in ("kept>499", "kept>4500")] == [3, 0]
    status, message = judge("kept>1kB", "--from", "1s")
    assert status == 2 and "between 500 B and 4.50 kB" in message and "mark" in message


def test_a_budget_on_growth():
    server().save("rec.txt")
    rules = "growth>99kB/s", "growth>101kB/s", "growth>5MB/min", "growth>1GB/h", "growth>0"
    assert [judge(rule, file="rec.txt")[0] for rule in rules] == [3, 0, 3, 0, 3]
    assert "100 kB/s  copy_text" in judge("growth>10kB/s", file="rec.txt")[1]
    server(leak_bytes=1500).save("new.txt")
    assert [judge(rule, "--diff", "rec.txt", file="new.txt")[0] for rule in ("growth>60kB/s", "growth>40%")] == [0, 3]
    status, message = judge("growth>0", "--from", "1s", "--to", "1.1s", file="rec.txt")
    assert status == 2 and "growth is not known" in message


@pytest.mark.parametrize("rule, words", [("growth>10kB", "not a rate"), ("growth>1kB/x", "not a rate"),
                                         ("peak>x%", "not a percentage"), ("peak>nan%", "not a percentage"),
                                         ("peak>5%", "needs --diff"), ("keep>1", "kept, rise and growth")])
def test_wrong_rules(rule, words):
    status, message = judge(rule, file=leaking(site=1))
    assert status == 2 and words in message


def test_percentages_are_of_the_baseline():
    leaking("old.zst", site=1000)
    leaking(site=1100)
    rules = "peak>10%", "peak>=10%", "leaked>9.9%", "allocations>0%", "mapped>=5%"
    assert [judge(rule, "--diff", "old.zst")[0] for rule in rules] == [0, 3, 3, 0, 0]
    assert "rose by 100 B (10.0% of 1.00 kB), which is 50 B over" in judge("peak>5%", "--diff", "old.zst")[1]
    assert h.report("--diff", "old.zst", "--fail-if", "peak>20%")["budgets"] == \
        [{"rule": "peak>20%", "value": 100, "limit": 200, "exceeded": False}]


@pytest.mark.parametrize("new, old", [("searched.zst", "plain.zst"), ("plain.zst", "searched.zst")])
def test_a_diff_with_one_searched_side_has_no_lost_figures(new, old):
    searched("searched.zst", 5000)
    leaking("plain.zst", lose=5000)
    text = h.run(h.PRINT, new, "--diff", old)
    assert "Lost:" not in text and "lost:" not in text and "plain.zst was not searched" in " ".join(text.split())
    report = h.report("--diff", old, file=new)
    assert "lost_bytes" not in report["totals"] and not report["sites"]
    assert judge("lost>0", "--diff", old, file=new)[0] == 2


def test_children_are_counted_or_said_to_be_left_out():
    searched("rec.zst", 10)
    searched("rec.children/test.1.zst", 500000)
    searched("rec.children/sh.2.zst", 70, end="exec 0")
    assert "2 recordings of child processes in rec.children are left out" in h.report()["notes"][0]
    status, message = judge("lost>1kB")
    assert status == 0 and "rec.children" in message and "--children" in message
    status, message = judge("lost>1kB", "--children")
    assert status == 3 and "lost is 500 kB" in message
    assert "1 recording of" in h.report("rec.children/test.1.zst")["notes"][0]
    for words in ["--children"], ["rec.children/"], ["--children", "rec.children"], \
            ["--children", "./rec.children/test.1.zst"]:
        report = h.report(*words)
        assert (report["totals"]["leaked_bytes"], report["notes"]) == (500080, [])


def test_children_of_both_sides_of_a_diff_and_of_a_file_without_any():
    for name, size in ("rec", 300), ("old", 100):
        leaking(f"{name}.zst", site=1)
        leaking(f"{name}.children/child.1.zst", site=size)
    assert h.report("--children", "--diff", "old.zst")["totals"]["leaked_bytes"] == 200
    assert h.report("--children", file=leaking("alone.zst", site=7))["totals"]["leaked_bytes"] == 7
