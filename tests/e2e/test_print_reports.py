"""What heaptrack-print makes of recordings whose every event is known."""
import os
import pty
import random
import re
import select
import subprocess
from pathlib import Path

import pytest

import harness as h
from made_up import Recording, compress, leaking

MB = 1000 * 1000


def by_site(figure, *words):
    return {site["name"]: site[figure] for site in h.report(*words)["sites"] if site.get(figure)}


def text(*words):
    return h.run(h.PRINT, "rec.zst", *words)


def failure(*words):
    process = h.Process(h.PRINT, *words)
    return process.wait(), process.err


def test_the_six_labels_are_in_kde_notation():
    recording = Recording()
    kind = recording.kind(1500000, "main")
    recording.allocate(kind, 3)
    recording.free(kind, temporary=True)
    recording.record("R 1000")
    recording.tick(1990)
    recording.save()
    assert """
total runtime: 2.00s.
calls to allocation functions: 3 (1/s)
temporary memory allocations: 1 (0/s)
peak heap memory consumption: 4.50M
peak RSS (including heaptrack overhead): 16.78M
total memory leaked: 3.00M
""" in text()


@pytest.mark.parametrize("wrappers", [
    ["operator new(unsigned long)"], ["xmalloc.part.0"], ["g_strdup", "g_malloc"], ["__GI___strdup"],
    ["__gmpz_realloc", "__gmp_default_reallocate"], ["__pool_alloc", "pool_alloc_nocache", "pool_get_from_os"],
    ["void std::vector<int, std::allocator<int> >::_M_realloc_insert<int>(int&&)", "operator new[](unsigned long)"],
    ["<alloc::string::String as core::clone::Clone>::clone", "__rust_alloc"], ["_PyMem_RawMalloc"],
    [("allocate", "/usr/include/c++/12/bits/new_allocator.h:137", "")],
    [("sqlite3Malloc", ":0", "/lib/libstripped.so"), 0x1234],
])
def test_wrappers_are_not_sites(wrappers):
    recording = Recording()
    frames = [(frame, "", "") if isinstance(frame, str) else frame for frame in wrappers]
    recording.allocate(recording.kind(8, "main", ("std::string mine<int>(int)", "app.cpp:7", ""), *frames))
    recording.save()
    assert by_site("allocations") == {"std::string mine<int>(int) (app.cpp:7)": 1}
    assert "mine<>() (app.cpp:7)" in text() and "mine<int>(int)" in text("-t", "0")


def test_script_lines_are_sites_with_lifetimes_in_generations():
    recording = Recording()
    stack = ["<main> leak.rb:9 [ruby]", "leak_memory leak.rb:6 [ruby]", ("malloc", ":0", "[ruby]"), "fiddle_malloc"]
    kind = recording.kind(8, *stack)
    recording.allocate(kind, 5)
    recording.free(kind, 4)
    recording.record(f"#ages {recording.trace(*stack):x} {100:x} {70:x} 6 3")
    recording.save()
    site, = h.report()["sites"]
    assert (site["name"], site["mean_lifetime_ms"], site["longest_lifetime_ms"]) == ("leak.rb:6 (leak_memory)", 25, 70)
    assert (site["mean_lifetime_generations"], site["longest_lifetime_generations"]) == (1.5, 3)
    assert "mean 25 ms, longest 70 ms; in GC generations, mean 1.5, longest 3" in text("--details")


def test_the_mean_lifetime_of_a_sample_does_not_depend_on_how_its_calls_are_rounded():
    recording = Recording("#sample 1000")
    kind = recording.kind(6144, "main", sampled=(4096, 1536))
    recording.allocate(kind)
    recording.free(kind)
    recording.record(f"#ages {recording.trace('main'):x} {150:x} {100:x}")
    recording.save()
    site, = h.report()["sites"]
    assert (site["mean_lifetime_ms"], site["longest_lifetime_ms"]) == (100, 100)
    assert "mean 100 ms, longest 100 ms" in text("--details")


def test_folded_stacks_keep_empty_unnamed_and_inlined_frames():
    recording = Recording()
    module = recording.string("/lib/libstripped.so")
    recording.lines.append(f"#module {module:x} 5000 6000 5000 -")
    recording.allocate(recording.kind(1))
    recording.allocate(recording.kind(2, "_start", "main", 0x5123, ("a;b", "", "")))
    inner, outer, file = map(recording.string, ("inner", "outer", "/src/x.c"))
    recording.lines += [f"i 7 0 {inner:x} {file:x} 1 {outer:x} {file:x} 2", "t 5 0", "a 3 5"]
    recording.sizes.append(3)
    recording.allocate(2)
    recording.save()
    assert text("-F", "-", "--flamegraph-cost-type=leaked").splitlines() == [
        "[no stack]; 1", "main (app.c);libstripped.so+0x123;a,b (app.c); 2", "outer (x.c);inner (x.c); 3"]


def test_a_site_without_a_symbol_is_shown_with_its_named_caller():
    recording = Recording()
    recording.allocate(recording.kind(90, "parse :0 /usr/bin/app", 0x20, 0x10))
    recording.allocate(recording.kind(1, "render :0 /usr/bin/app", 0x10), 5)
    recording.save()
    assert re.findall(r"libstripped.so@0x10, mostly under (\w+)", text()) == ["parse", "parse", "render"]


def test_grouping_threads_filter_and_histogram():
    recording = Recording()
    for size, frame, thread in ((1, "f a.c:1", "ui"), (2, "f a.c:2", "io"), (4, "g a.c:3", "io"),
                                (8, "k b.c:1", "ui"), (8, "l c.c:1 /lib/libc.so", "ui")):
        recording.allocate(recording.kind(size, "main", f"on_{thread}", frame, thread=thread))
    recording.save()
    assert by_site("peak_bytes", "--group-by", "function") == {"f (a.c)": 3, "g (a.c)": 4, "k (b.c)": 8, "l (c.c)": 8}
    assert by_site("peak_bytes", "--group-by", "file") == {"a.c": 7, "b.c": 8, "c.c": 8}
    assert by_site("peak_bytes", "--group-by", "module") == {"/bin/app": 15, "/lib/libc.so": 8}
    assert by_site("peak_bytes", "--filter-bt-function", "on_io") == {"f (a.c:2)": 2, "g (a.c:3)": 4}
    assert by_site("own_peak_bytes", "--filter-bt-function", "on_io", "--group-by", "file") == {"a.c": 6}
    assert {thread["name"]: thread["leaked_bytes"] for thread in h.report()["threads"]} == {"ui": 17, "io": 6}
    assert re.search(r"2 +0 +6 B +6 B  io\n", text())
    assert text("-H", "-") == "1\t1\n2\t1\n4\t1\n8\t2\n"


@pytest.mark.parametrize("ticks, tick_ms, ticks_per_chunk", [(100, 10, 50), (300, 10, 50), (3000, 1000, 1)])
@pytest.mark.parametrize("teardown", [False, True])
def test_growth_tells_leaks_from_loads_and_caches(ticks, tick_ms, ticks_per_chunk, teardown):
    rng = random.Random(1)
    shapes = {
        "leak": lambda at: at,
        "leak_under_gc": lambda at: at + at % (ticks // 20) * 3,
        "late_leak": lambda at: max(0, at - ticks // 2),
        "doubling_array": lambda at: 1 << at.bit_length(),
        "start_up": lambda at: min(at * 20, ticks * 2),
        "cache": lambda at: min(at, ticks * 2 // 5),
        "slow_cache": lambda at: min(at, ticks * 4 // 5),
        "fading_cache": lambda at: int(ticks * (1 - 0.001 ** (at / ticks))),
        "late_load": lambda at: ticks * (at > ticks * 0.7),
        "noise": lambda at: rng.randrange(50),
    }
    recording, live = Recording(), dict.fromkeys(shapes, 0)
    kinds = {name: recording.kind(1000, "main", name) for name in shapes}
    for at in range(ticks):
        for name, shape in shapes.items():
            change = shape(at) - live[name]
            (recording.allocate if change > 0 else recording.free)(kinds[name], abs(change))
            live[name] += change
        (recording.tick if (at + 1) % ticks_per_chunk else recording.end_chunk)(tick_ms)
    for name in shapes if teardown else ():
        recording.free(kinds[name], live[name])
        recording.tick(tick_ms)
    recording.save()
    rates = {name.split()[0]: rate for name, rate in by_site("growth_bytes_per_second").items()}
    assert set(rates) == {"leak", "leak_under_gc", "late_leak", "doubling_array"}
    assert rates["leak"] == pytest.approx(MB / tick_ms, rel=0.05)
    assert "Growth" in "".join(text().splitlines()[:12])


def test_marks_past_the_limit_are_still_counted():
    recording = Recording()
    recording.allocate(recording.kind(1, "main"))
    for _ in range(70_000):
        recording.record("#mark again")
    assert " and 69992 more\n" in h.run(h.PRINT, recording.save())


def test_windows_between_marks():
    recording = Recording()
    for mark, size in (("warm", 1), ("5s", 20), ("done", 300), ("never", 4000)):
        recording.allocate(recording.kind(size, "main"))
        recording.record(f"#mark {mark}")
    recording.save()
    assert h.report("--from", "warm", "--to", "done")["totals"]["leaked_bytes"] == 320
    assert h.report("--to", "mark:5s")["totals"]["peak_bytes"] == 21
    status, message = failure("rec.zst", "--from", "cold")
    assert status == 1 and 'no mark "cold"' in message and '"warm"' in message
    assert "after the recording's end at 10 ms" in failure("rec.zst", "--from", "1h")[1]


def test_a_diff_subtracts_the_rates_of_calls():
    for path, calls, ms in (("old.zst", 1000, 1990), ("rec.zst", 1200, 990)):
        recording = Recording()
        recording.allocate(recording.kind(8, "main"), calls)
        recording.tick(ms)
        recording.save(path)
    assert "calls to allocation functions: 200 (700/s)" in text("--diff", "old.zst")


def test_a_diff_survives_a_rebuild():
    for path, folder, shift, leaks in (("old.zst", "/old", 0, (10, 20, 5, 0)), ("rec.zst", "/new", 2, (10, 90, 0, 7))):
        recording = Recording()
        for function, line, size in zip(("f", "f", "fixed", "added"), (3, 5, 20, 30), leaks):
            stack = [f"main {folder}/a.c:{40 + shift} {folder}/app", f"{function} {folder}/a.c:{line + shift}"]
            recording.allocate(recording.kind(size, *stack), times=size > 0)
        recording.allocate(recording.kind(1000, 0x7f0000000123 + (shift << 20)))
        recording.save(path)
    assert by_site("leaked_bytes", "-d", "old.zst") == {"f (a.c:7)": 70, "fixed (a.c:22)": -5, "added (a.c:32)": 7}
    assert re.search(r"\+70 B +0  f \(a.c:7\)", text("--diff", "old.zst"))
    status, message = failure("rec.zst", "--diff", "old.zst", "--fail-if", "leaked>71")
    assert status == 3 and "f (a.c:7)" in message and "fixed" not in message
    assert failure("rec.zst", "--diff", "old.zst", "--fail-if", "leaked>72")[0] == 0


@pytest.mark.parametrize("rule, status", [
    ("peak>2MB", 0), ("peak>=2MB", 3), (" leaked > 1.5 MiB", 3), ("allocations>1", 0), ("allocations>0", 3),
    ("temporary>0", 0), ("mapped>0", 0), ("lost>0", 2), ("peak", 2), ("peak<1", 2), ("rss>1", 2), ("peak>x", 2),
    ("allocations>1MB", 2)])
def test_budgets(rule, status):
    leaking(guilty=2 * MB)
    found, message = failure("--fail-if", "peak>1G", "--fail-if", rule, "rec.zst")
    assert found == status and ("guilty" in message) == (status == 3)


def test_lost_is_told_from_held():
    recording = Recording()
    lost, held = recording.kind(10, "main", "drop"), recording.kind(1000, "main", "keep")
    recording.allocate(lost, 6)
    recording.allocate(held)
    for line in ("#scan", f"#lost {lost:x} 1 4", f"#contents {lost:x} {b'Hi!'.hex()}00"):
        recording.record(line)
    recording.save()
    totals = h.report()["totals"]
    assert [totals[f"{name}_bytes"] for name in ("lost", "lost_indirectly", "held")] == [50, 40, 1010]
    assert "lost: 50 B in 5 blocks (10 B directly, 40 B indirectly)" in text() and "48692100 |Hi!.|" in text()
    h.expect_cost("lost", drop=50, keep=0)
    assert failure("rec.zst", "--fail-if", "lost>0")[0] == 3


def test_sampled_counts_are_weighted_and_called_estimates():
    recording = Recording("#sample 80000", "A")
    for caller in range(100):
        recording.allocate(recording.kind(130, f"caller_{caller}", "site", sampled=(100, 1331)))
    recording.save()
    report = h.report()
    assert report["estimated"] and report["totals"]["leaked_bytes"] == 13000
    assert report["totals"]["allocations"] == pytest.approx(130, abs=1)
    assert "estimates" in text() and "attaching" in text() and text("-H", "-").startswith("100\t")


@pytest.mark.parametrize("piece, suggested", [(1 << 20, True), (1 << 18, True), (3 * MB, False)])
def test_python_objects_are_suggested_for_arenas(piece, suggested):
    recording = Recording()
    trace = recording.trace("<module> app.py:3 [python]", 0x5000)
    for _ in range(100):
        recording.record(f"#map {piece:x} {trace:x}")
    recording.record(f"#unmap {piece * 99:x} {trace:x}")
    recording.save()
    assert ("--python-objects" in text()) == suggested
    site, = h.report()["sites"]
    assert (site["mapped_bytes"], site["mapped_peak_bytes"]) == (piece, 100 * piece)


@pytest.mark.parametrize("setting", ["", "always-malloc"])
def test_glibs_pool_is_named_where_it_looks_like_a_leak(setting):
    program = h.record(h.build("glib_slices.c"), env={"G_SLICE": setting}).succeeds()
    has_pool = int(program.out) < 76 and not setting
    report = h.report()
    assert (report["totals"]["leaked_bytes"] > 4 * MB) == has_pool
    assert ("G_SLICE=always-malloc" in " ".join(report["warnings"])) == has_pool


@pytest.mark.parametrize("samples, is_said", [(0, True), (1, True), (9, True), (10, False)])
def test_a_heap_of_few_samples_is_called_coarse(samples, is_said):
    recording = Recording("#sample 80000")
    recording.allocate(recording.kind(0x80000, "main"), samples)
    recording.save()
    note, = h.report()["notes"]
    assert note.startswith("Figures are estimates") and ("smaller --sample" in note) == is_said


@pytest.mark.parametrize("small_samples, is_said", [(0, False), (1, True), (20, True), (30, False)])
def test_calls_that_rest_on_few_samples_are_called_uncertain(small_samples, is_said):
    recording = Recording("#sample 80000")
    recording.allocate(recording.kind(10 * MB, "main", "large", sampled=(10 * MB, 1024)), 10)
    recording.allocate(recording.kind(0x80000, "main", "small", sampled=(16, 1024 * 0x8000)), small_samples)
    recording.save()
    report = h.report()
    assert report["totals"]["allocations"] == 10 + small_samples * 0x8000
    assert ("may be far off" in " ".join(report["notes"])) == is_said


@pytest.mark.parametrize("freed, hinted", [(90, True), (10, False)])
def test_fragmentation_is_named_when_the_heap_does_not_explain_resident_size(freed, hinted):
    recording = Recording()
    kind = recording.kind(MB, "main")
    recording.allocate(kind, 100)
    recording.free(kind, freed)
    for _ in range(30):
        recording.record(f"R {25600:x}")
        recording.record("#resident 100 10")
        recording.tick()
    recording.save()
    assert ("Fragmentation is the likely story" in text()) == hinted
    assert re.search(rf"{100 - freed}.0 MB +105 MB", text())


@pytest.mark.parametrize("contents", [
    "leak:one\nleak:^tw*o$\n", "\ufeffleak:one\r\nleak:^tw*o$\r\n", "# why\n\n  leak: one  # why\n\tleak:^tw*o$ ",
    "leak:one\rleak:^tw*o$\r"])
def test_suppression_files(contents):
    leaking(someone=1, two=20, twofold=300)
    Path("known.supp").write_bytes(contents.encode())
    totals = h.report("--suppressions", "known.supp")["totals"]
    assert (totals["leaked_bytes"], totals["suppressed_bytes"], totals["peak_bytes"]) == (300, 21, 321)
    assert re.search(r"20 B +1  \^tw\*o\$", text("--suppressions", "known.supp", "--print-suppressions"))


def test_a_stray_line_among_suppressions_is_a_warning():
    Path("bad.supp").write_text("leak:one\nrace:other\nleak:two\nleak:\n")
    report = h.report("--suppressions", "bad.supp", file=leaking(one=1, two=20, other=300))
    warning, = report["warnings"]
    assert report["totals"]["leaked_bytes"] == 300
    assert "bad.supp: line 2" in warning and "race:other" in warning and "1 more" in warning


def test_embedded_and_builtin_suppressions():
    leaking(head=["S 8 leak:own", "S 4 bare"], own=1, bare=2, __gconv_read_conf=40, real=500)
    flags = [[], ["--disable-embedded-suppressions"], ["--disable-builtin-suppressions"]]
    assert [h.report(*each)["totals"]["leaked_bytes"] for each in flags] == [500, 503, 540]


@pytest.mark.parametrize("words, tables", [
    ("", "Peak Leaked Calls"), ("-p 0 -l", "Leaked Calls"), ("--print-peaks=false -l0 -T", "Calls Temporary"),
    ("-a no --print-leaks 1 -T 0", "Peak Leaked"), ("-p0 -a0 -l0", "Temporary"),
    ("--print-alloc=0 -T0 -n", "Peak Leaked")])
def test_kde_spellings_choose_the_tables(words, tables):
    recording = Recording()
    recording.allocate(recording.kind(8, "main"), 2)
    recording.free(0, temporary=True)
    out = h.run(h.PRINT, *words.split(), recording.save())
    assert re.findall(r"^(Peak|Leaked|Calls|Temporary)\b", out, re.M) == tables.split()


def test_limits_and_folded_recursion():
    recording = Recording()
    for caller in range(4):
        recording.allocate(recording.kind(90 + caller, "main", *["walk", "visit"] * 50, f"caller_{caller}", "big"))
    recording.allocate(recording.kind(1, "main", "small"))
    recording.save()
    only_peaks = ["-a0", "-T0", "-l0"]
    out = text(*only_peaks, "-n", "1", "-s", "2")
    assert re.findall(r"caller_\d", out) == ["caller_3", "caller_2"] and "small" not in out and "1 more site" in out
    assert out.count("(recursion: these 2 frames 50 times)") == 2
    assert re.findall(r"caller_\d", text(*only_peaks, "-m", "0", "-n", "3")) == ["caller_3", "caller_2", "caller_1"]


@pytest.mark.parametrize("words, status", [
    ("", 2), ("rec.zst --wrong", 2), ("rec.zst --print", 2), ("rec.zst -p=2", 2), ("rec.zst -F", 2),
    ("rec.zst --from 2s --to 1s", 2), ("rec.zst -F rec.zst", 2), ("rec.zst --json -F -", 2), ("absent.zst", 1),
    ("rec.zst -F /dev/full", 1), ("rec.zst -H no/such/folder", 1)])
def test_mistakes_get_one_line(words, status):
    leaking(site=1)
    found, message = failure(*words.split())
    assert found == status and len(message.splitlines()) == 1


def on_terminal(**env):
    ours, theirs = pty.openpty()
    h.Process(h.PRINT, "rec.zst", stdout=theirs, env={"TERM": "xterm", "NO_COLOR": "", **env}).succeeds()
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    return shown


def test_colour_only_on_a_terminal_and_never_from_the_recording():
    leaking(**{"evil\x1b[2J\udcff": 1})
    assert b"\x1b[1m" in on_terminal() and b"\x1b" not in on_terminal(NO_COLOR="1")
    assert "\x1b" not in text() + text("-F", "-") and "evil\\x1b[2J\\xff" in text()
    assert h.report()["sites"][0]["function"] == "evil\x1b[2J\ufffd"


@h.needs(h.KDE_PRINT)
def test_every_option_of_kde_is_known():
    theirs = set(re.findall(r"^  (?:-\w \[ )?(--[\w-]+)", h.run(h.KDE_PRINT, "--help"), re.M))
    ours = set(re.findall(r"--[\w-]+", h.run(h.BUILD / "bin" / "heaptrack_print", "--help")))
    assert len(theirs) > 20 and theirs <= ours


def test_a_slow_read_shows_progress_on_a_terminal():
    whole = Path(leaking(site=1)).read_bytes()
    ours, theirs = pty.openpty()
    process = h.Process(h.PRINT, "-", stdin=subprocess.PIPE, stderr=theirs)
    process.popen.stdin.write(whole)

    def feed_and_look():
        process.popen.stdin.write(compress(["c 64"]))
        process.popen.stdin.flush()
        return select.select([ours], [], [], 0)[0]
    h.wait_for(feed_and_look, "progress")
    process.popen.stdin.close()
    assert process.wait() == 0 and b"Reading" in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
