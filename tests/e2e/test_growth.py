"""Growth: when it ran, what only replaces older blocks, and mappings. tests/growth has the whole labelled set."""
import collections
import random
import re
import subprocess
from pathlib import Path

import pytest

import harness as h
from made_up import Recording


def growing(*words):
    return {site["function"]: site for site in h.report(*words)["sites"] if "grown_bytes" in site}


def play(recording, ticks, **steps):
    """Each step is function=(size, blocks allocated in each tick, blocks freed in each tick)."""
    for _ in range(ticks):
        for function, (size, allocations, frees) in steps.items():
            kind = recording.kind(size, "main", function)
            recording.allocate(kind, allocations)
            recording.free(kind, frees)
        (recording.end_chunk if recording.now % 500 == 490 else recording.tick)()


def idle(recording, seconds):
    for _ in range(seconds):
        recording.end_chunk(1000)


REQUESTS, LEAK = (50, 3, 3), (1000, 1, 0)


@pytest.mark.parametrize("before, after", [(0, 3), (2, 3600), (600, 600)])
def test_growth_between_idle_times(before, after):
    recording = Recording()
    recording.allocate(recording.kind(30000000, "main", "load"))
    idle(recording, before)
    play(recording, 100, request=REQUESTS, leak=LEAK, cache=LEAK)
    play(recording, 200, request=REQUESTS, leak=LEAK, cache=(1000, 1, 1))
    idle(recording, after)
    recording.save()
    found = growing()
    assert list(found) == ["leak"]
    assert found["leak"]["growth_bytes_per_second"] == pytest.approx(100000, rel=0.02)
    assert found["leak"]["grown_bytes"] == pytest.approx(300000, rel=0.02)
    assert [found["leak"][f"growth_{end}_ms"] - 1000 * before for end in ("from", "to")] == \
        pytest.approx([0, 3000], abs=50)


@pytest.mark.parametrize("drained, collected, listed", [(0.9, False, []), (0, False, ["job", "table"]),
                                                        (0.9, True, ["table"])], ids=["drained", "kept", "garbage"])
def test_the_table_of_a_backlog_that_has_drained_is_not_growth(drained, collected, listed):
    recording, size, jobs = Recording(), 0, 0
    job = recording.kind(100, "main", "job")
    idle(recording, 1)
    for tick in range(1, 151):
        if tick * 1000 > size:
            recording.free(recording.kind(size, "main", "table"), bool(size))
            size = 2 * size or 1000
            recording.allocate(recording.kind(size, "main", "table"))
        if collected and tick % 45 == 5:
            recording.free(job, jobs)
            jobs = 0
        jobs += 50
        play(recording, 1, job=(100, 50, 0), request=REQUESTS)
    play(recording, 50 if drained else 0, job=(100, 0, int(jobs * drained / 50)))
    idle(recording, 5)
    recording.save()
    assert sorted(growing()) == listed


@pytest.mark.parametrize("copy_ticks", [1, 3])
@pytest.mark.parametrize("idle_seconds", [0, 5])
def test_an_array_that_is_seen_while_it_moves_to_a_larger_block_is_growth(copy_ticks, idle_seconds):
    recording, size = Recording(), 0
    for tick in range(1, 301):
        if tick * 1000 > size:
            old, size = size, 2 * size or 1000
            recording.allocate(recording.kind(size, "main", "array"))
            play(recording, copy_ticks * (tick > 50))
            recording.free(recording.kind(old, "main", "array"), bool(old))
        play(recording, 1)
    idle(recording, idle_seconds)
    recording.save()
    assert growing()["array"]["grown_bytes"] == pytest.approx(512_000, abs=2000)


@pytest.mark.parametrize("arrays, other_bytes", [(1, 64), (2, 0), (3, 0)])
def test_an_array_that_is_seen_while_it_moves_may_share_its_site(arrays, other_bytes):
    recording, size = Recording(), 0
    recording.allocate(recording.kind(other_bytes, "main", "array"))
    for tick in range(1, 301):
        if tick * 1000 > size:
            old, size = size, 2 * size or 1000
            for array in range(1, arrays + 1):
                recording.allocate(recording.kind(size, "main", "array"))
                play(recording, 2 * (tick > 50 and array == arrays))
                recording.free(recording.kind(old, "main", "array"), bool(old))
        play(recording, 1)
    recording.save()
    assert growing()["array"]["grown_bytes"] == arrays * 512_000 + other_bytes


def grown_in_table_and_top_stack():
    text = h.run(h.PRINT, "rec.zst")
    return (re.search(r"site\n +\S+ \w+ +(\S+ \w+)", text.split("Growth:")[1])[1],
            re.search(r"Top stack for growth \((.*?)\)", text)[1])


def test_the_top_stack_of_growth_is_not_charged_with_what_a_load_gave_back():
    recording = Recording()
    play(recording, 1, leak=(1000, 1000, 0))
    play(recording, 2, request=REQUESTS)
    play(recording, 1, leak=(1000, 0, 800))
    play(recording, 300, leak=LEAK, request=REQUESTS)
    recording.save(end="detach 0")
    table, top = grown_in_table_and_top_stack()
    assert table == top == "300 kB"


def test_the_top_stack_of_growth_is_not_charged_with_replaced_blocks():
    recording = Recording("A")
    recording.record("#older 0 0 0")
    for _ in range(300):
        recording.record("#older 400 3 0")
        play(recording, 1, leak=(1000, 4, 0))
    recording.save(end="detach 0")
    table, top = grown_in_table_and_top_stack()
    assert table == top and float(table.removesuffix(" kB")) == pytest.approx(300, abs=5)


def test_the_top_stack_of_growth_is_not_the_caller_that_only_replaces():
    recording = Recording("A")
    recording.record("#older 0 0 0")
    for _ in range(300):
        recording.record("#older 400 1e 0")
        recording.allocate(recording.kind(1000, "main", "cache", "entry"), 30)
        recording.allocate(recording.kind(3000, "main", "leak", "entry"))
        play(recording, 1)
    recording.save(end="detach 0")
    assert re.search(r"Top stack for growth \(900 kB\).*\n +entry .*\n +leak ", h.run(h.PRINT, "rec.zst"))


def test_the_top_stack_of_growth_is_not_charged_with_what_another_caller_gave_back():
    recording = Recording()
    loaded = recording.kind(1000, "main", "load", "entry")
    recording.allocate(loaded, 1000)
    for _ in range(300):
        recording.free(loaded, 3)
        recording.allocate(recording.kind(1000, "main", "serve", "entry"), 4)
        play(recording, 1)
    recording.save(end="detach 0")
    table, top = grown_in_table_and_top_stack()
    assert table == top == "299 kB"


def test_the_top_stack_of_growth_is_not_relieved_of_what_was_replaced_before_it_grew():
    recording = Recording("A")
    recording.record("#older 0 0 0")
    for _ in range(200):
        recording.record("#older 400 64 0")
        recording.allocate(recording.kind(1000, "main", "cache", "entry"), 100)
        play(recording, 1)
    idle(recording, 1)
    for _ in range(400):
        recording.allocate(recording.kind(1000, "main", "leak", "entry"))
        recording.allocate(recording.kind(100, "main", "small", "entry"))
        play(recording, 1)
    recording.save(end="detach 0")
    assert re.search(r"Top stack for growth \(400 kB\).*\n +entry .*\n +leak ", h.run(h.PRINT, "rec.zst"))


def test_the_top_stack_of_growth_loses_nothing_to_callers_that_take_turns():
    recording = Recording()
    callers = [recording.kind(1000, "main", f"caller_{i}", "entry") for i in range(300)]
    for caller in callers[:150]:
        recording.allocate(caller, 2)
    idle(recording, 1)
    for tick in range(300):
        recording.free(callers[tick // 2])
        recording.allocate(callers[150 + tick // 2])
        recording.allocate(recording.kind(1000, "main", "leak", "entry"))
        play(recording, 1)
    recording.save(end="detach 0")
    table, top = grown_in_table_and_top_stack()
    assert table == top == "300 kB"


def test_the_top_stack_of_growth_gained_most_where_several_gained_more_than_their_site():
    recording = Recording()
    small, large, loaded = (recording.kind(1000, "main", name, "entry") for name in ("small", "large", "load"))
    recording.allocate(loaded, 3000)
    idle(recording, 1)
    for _ in range(300):
        recording.free(loaded, 9)
        recording.allocate(small, 2)
        recording.allocate(large, 8)
        play(recording, 1)
    recording.save(end="detach 0")
    assert re.search(r"Top stack for growth \(300 kB\).*\n +entry .*\n +large ", h.run(h.PRINT, "rec.zst"))


def test_the_table_says_when():
    recording = Recording()
    idle(recording, 2)
    play(recording, 300, request=REQUESTS, leak=LEAK)
    idle(recording, 4)
    recording.save()
    assert re.search(r"per second +grown +from +to +site\n +100 kB +300 kB +2.00 s +5.00 s +leak",
                     h.run(h.PRINT, "rec.zst"))


@pytest.mark.parametrize("sampled", [False, True])
def test_growth_does_not_depend_on_the_output(sampled):
    chance, recording = random.Random(1), Recording(*["#sample 400"] * sampled)
    for _ in range(60):
        play(recording, 35, **{f"site_{i}": (1000, chance.randrange(1, 4), chance.randrange(2)) for i in range(8)})
    recording.save()
    plain = growing()
    assert len(plain) == 8
    for words in ["--html", "page.html"], ["-M", "massif.out"], ["--no-index"], ["--pprof", "heap.pb.gz"]:
        assert growing(*words) == plain
    rates = {name: site["growth_bytes_per_second"] for name, site in plain.items()}
    assert {name: site["growth_bytes_per_second"] for name, site in growing("--details=0").items()} == rates


def attached(older_size, *head, is_child=False, **steps):
    recording = Recording(*head) if is_child else Recording("A", *head)
    if older_size:
        recording.record("#older 0 0 0")
    for _ in range(300):
        if older_size:
            recording.record(f"#older {older_size:x} 1e 0")
        play(recording, 1, **steps)
    recording.save(end="detach 0")
    report = h.report()
    return {name: site["growth_bytes_per_second"] for name, site in growing().items()}, \
        " ".join(report["warnings"] + report["notes"])


@pytest.mark.parametrize("leak_size", [16, 1000, 3000])
def test_replacing_older_blocks_is_not_growth(leak_size):
    rates, notes = attached(1024, cache=(1000, 30, 0), leak=(leak_size, 1, 0))
    assert rates == {"leak": pytest.approx(100 * leak_size, rel=0.02)}
    assert "only replaced older ones" in notes and "wrong one" not in notes


def test_a_child_of_an_attached_process_also_knows_what_it_replaces():
    rates, _ = attached(1024, is_child=True, cache=(1000, 30, 0), leak=(3000, 1, 0))
    assert rates == {"leak": pytest.approx(300000, rel=0.02)}


def test_only_the_excess_of_a_site_that_also_replaces_is_growth():
    assert attached(1024, cache=(1000, 40, 0))[0] == {"cache": pytest.approx(1000000, rel=0.02)}


def test_the_doubt_about_a_parents_blocks_says_that_a_child_freed_them():
    _, notes = attached(0, "#older 0 0 0", "#older 0 2710 0", is_child=True, cache=(1000, 30, 0))
    assert "A child process freed blocks of its parent's" in notes


@pytest.mark.parametrize("frees_at, is_doubted", [(0, True), (150, True), (300, False)])
def test_a_workers_leak_is_not_doubted_for_what_it_frees_as_it_exits(frees_at, is_doubted):
    recording = Recording("#older 0 0 0")
    own = recording.kind(16, "main", "load")
    recording.allocate(own, 5000)
    play(recording, frees_at, leak=LEAK)
    recording.record("#older 0 12c 0")
    play(recording, 300 - frees_at, leak=LEAK)
    recording.free(own, 5000)
    recording.tick()
    recording.save()
    assert list(growing()) == ["leak"]
    assert ("cannot tell a leak" in " ".join(h.report()["warnings"])) == is_doubted


def test_doubts_about_older_blocks_are_stated():
    assert "wrong one of them" in attached(1024, cache=(1000, 30, 0), leak=(1000, 30, 0))[1]
    assert "of other sizes was freed" in attached(128, cache=(3000, 1, 0))[1]
    assert "without --sample" in attached(0, "#sample 400", cache=(1000, 30, 0))[1]
    assert "lacks the frees of older blocks" in attached(0, cache=(1000, 30, 0))[1]


@h.needs_root
@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2"])
def test_an_attach_records_the_frees_of_older_blocks(allocator):
    target = h.Process(h.build("older_blocks.c"), "attach", stdin=subprocess.PIPE,
                       env={"LD_PRELOAD": allocator}).ready()
    client = h.attach(target.pid)
    target.popen.stdin.close()
    client.succeeds()
    older = collections.Counter()
    for size, blocks, mapped in re.findall(r"^#older (\w+) (\w+) (\w+)$", h.text_of(), re.MULTILINE):
        older[int(size, 16), mapped == "1"] += int(blocks, 16)
    assert (older[1024, False], older[8192, True]) == (61, 1)


def test_shared_memfd_mappings_are_recorded():
    h.record(h.build("older_blocks.c"), "memfd").succeeds()
    h.expect_cost("mapped", map_memfd=1 << 20)


def leak_mappings(*stack, size):
    recording = Recording()
    recording.record(f"#map {4 << 30:x} {recording.trace('main', 'reserve'):x}")
    for tick in range(300):
        if tick % 50 == 25:
            recording.record(f"#map {size:x} {recording.trace(*stack):x}")
        play(recording, 1, request=REQUESTS)
    recording.save()


def test_leaked_mappings_are_growth():
    leak_mappings("main", "leak", size=409600)
    found = growing()
    assert list(found) == ["leak"]
    assert found["leak"]["growth_mapped_bytes_per_second"] == pytest.approx(819200, rel=0.02)
    assert found["leak"]["growth_bytes_per_second"] == 0
    assert "leak (app.c:1), mapped" in h.run(h.PRINT, "rec.zst")
    assert not h.report()["notes"]


@h.needs("go")
def test_leaked_mappings_are_in_pprof():
    leak_mappings("main", "leak", size=4096)
    h.run(h.PRINT, "rec.zst", "--pprof", "heap.pb.gz")
    table = h.run("go", "tool", "pprof", "-top", "-nodefraction=0", "-unit=B", "-sample_index=mapped_space",
                  "heap.pb.gz", env={"GOPROXY": "off", "GOTOOLCHAIN": "local"})
    assert re.search(r"^ *24576B .* leak$", table, re.MULTILINE)


def test_growing_arenas_suggest_python_objects():
    leak_mappings("main", "_PyEval_EvalFrameDefault", "_PyObject_Malloc", size=1 << 20)
    assert re.search("arenas grow by 2.[01]. MB a second.*--python-objects", h.report()["notes"][0])


def test_the_plainest_of_the_labelled_programs():
    """These keep their shape however a loaded machine stretches them."""
    pattern = "^(steady_leak|leak_then_idle|leaked_memfd_mappings|warm_up|load_then_serve|pool_of_mappings)$"
    assert "6 runs; precision 3 of 3 listed sites; recall 3 of 3 leaks" in \
        h.run(h.PYTHON, Path(h.ROOT, "tests/growth/run.py"), pattern)
