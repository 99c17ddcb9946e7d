"""The collector forgets the sizes, thread names, stacks and programs that no longer matter, and no figure changes."""
import re
import resource
import subprocess
from pathlib import Path

import pytest

import harness as h
from rotating import DAY, Service, parts, text

HELD = [round for round in range(0, 5000, 10) if round % 20 or round >= 2500]


def figures(file, *words):
    report = h.report(*words, file=file)
    # Growth is judged at other moments in plain text, which has no chunks.
    rows = [report["totals"], *report["sites"], *sorted(report["threads"], key=lambda thread: thread["name"])]
    return [{name: value for name, value in row.items() if not name.startswith("grow")} for row in rows]


def histogram(file):
    h.run(h.PRINT, file, "--print-histogram", "sizes.txt")
    return Path("sizes.txt").read_text()


def test_figures_stay_exact_when_sizes_and_names_are_forgotten():
    h.record(h.build("endless_sizes.c")).succeeds(120)
    whole = h.text_of()
    assert whole.count("\n#forget\n") >= 2
    answers = {"pass_through": (400000, 0), "hold": (500, sum(1000 + round for round in HELD)), "spike": (1, 0)}
    h.expect(**answers)
    if Path(h.KDE_PRINT).exists():
        h.expect(reader=h.KDE_PRINT, **answers)
    h.expect_cost("peak", spike=50000000, hold=sum(1000 + round for round in range(0, 101, 10)))
    threads = {thread["name"]: thread["allocations"] for thread in h.report()["threads"]}
    assert [threads[f"request-{round}"] for round in (1, 2500, 4999)] == [80, 81, 80]

    Path("remembered.txt").write_text(whole.replace("\n#forget\n", "\n"))
    for words in [], ["--from", "half"], ["--to", "half"], ["--filter-bt-function", "hold"]:
        assert figures("rec.zst", *words) == figures("remembered.txt", *words)
    assert figures("rec.zst", "--no-index") == figures("rec.zst")
    assert histogram("rec.zst") == histogram("remembered.txt")


def turns_match_sizes(file):
    """A block that obedient.c keeps from a wander has its first 12 turns in its size."""
    kept = [(frames, size) for frames, size in h.stacks("leaked", [file]) if "wander" in frames and size]
    for frames, size in kept:
        turns = [frame == "right" for frame in frames if frame in ("left", "right")]
        assert len(turns) == 30 and size - 1 == sum(turn << place for place, turn in enumerate(turns[:12]))
    return len(kept)


def test_stacks_stay_right_when_others_are_forgotten():
    service = Service("--rotate", "1d")
    service.do("hold 3 100", "map 8192", "wander 20000", "hold 1 100")
    service.end()
    [file] = parts()
    assert text(file).count("\n#forget\n") >= 2
    assert turns_match_sizes(file) == 20
    h.expect([file], hold=(4, 400))
    assert h.under("wander", h.stacks("allocations", [file])) == 20020
    assert h.report(file=file)["totals"]["mapped_bytes"] == 8192


@pytest.mark.unsanitized("a sanitizer keeps freed memory")
def test_endless_stacks_do_not_grow_the_collector():
    service = Service("--rotate", "1d")
    sizes = []
    for number in range(2, 6):
        service.do("wander 50000")
        service.skip(DAY)
        service.await_part(number)
        sizes.append(h.resident_kb(service.collector))
    service.end()
    # Each round's stacks would take about 40 MB.
    assert sizes[-1] < sizes[0] + 30000
    assert turns_match_sizes(parts()[-1]) == 200


def test_script_stacks_stay_right_when_others_are_forgotten():
    h.record(h.PYTHON, h.PROGRAMS / "endless_stacks.py", name="app", flags=["--rotate", "1d"]).succeeds()
    [file] = parts()
    assert "\n#forget\n" in text(file)
    kept = [(frames, size) for frames, size in h.stacks("leaked", [file]) if "keep" in frames and size >= 100000]
    assert len(kept) == 30
    for frames, size in kept:
        turns = [frame == "right" for frame in frames if frame in ("left", "right")]
        assert len(turns) == 30 and size - 100000 == sum(turn << place for place, turn in enumerate(turns[:12]))


def test_programs_that_have_ended_are_let_go():
    program = h.build("obedient.c")
    script = f"for i in $(seq 200); do cp {program} copy$i; echo hold 1 9 | ./copy$i; rm copy$i; done; echo END; read a"
    client = h.record("sh", "-c", script, name="app", flags=["--rotate", "1d"], stdin=subprocess.PIPE)
    h.wait_for(lambda: "END" in client.out, "end of the copies", 120)

    def open_copies():
        listing = subprocess.run(["ls", "-l", f"/proc/{h.collector_of(client)}/fd"], capture_output=True, check=False)
        return listing.stdout.count(b"/copy")
    h.wait_for(lambda: open_copies() <= 130, "closing of old programs", 60)
    client.popen.communicate(b"\n")
    h.expect([next(Path("app").glob(f"*.copy{number}.*")) for number in (1, 100, 200)], hold=(3, 27))


@pytest.mark.unsanitized("a sanitizer needs a vast address space")
def test_a_process_too_large_for_the_collector_ends_alone():
    service = Service("--rotate", "1d")
    service.do_and_see("fork")
    h.wait_for(lambda: len(parts()) == 2, "child's file")
    mapped_kb = int(re.search(r"VmSize:\s*(\d+)", Path(f"/proc/{service.collector}/status").read_text())[1])
    resource.prlimit(service.collector, resource.RLIMIT_AS, ((mapped_kb + 100000) * 1024,) * 2)
    service.do("hold 5000000 8")
    h.wait_for(lambda: "the collector would exceed" in service.client.err, "message")
    service.skip(DAY)
    service.await_part(2)
    service.client.popen.stdin.close()
    assert service.client.wait() == 125
    assert "#end failed" in text(parts()[0]) and "#missing the recording ends here" in text(parts()[0])
    h.expect_cost("leaked", parts()[-1:], in_child=777)


WANDERING_RUBY = """require 'heaptrack'; require 'fiddle'
def left(path, steps) = turn(path >> 1, steps - 1)
def right(path, steps) = turn(path >> 1, steps - 1)
def turn(path, steps) = steps.zero? ? work : path.odd? ? right(path, steps) : left(path, steps)
def work = Fiddle.free(Fiddle.malloc(5000))
work; GC.disable; Heaptrack.clear
6000.times { turn(rand(1 << 30), 30) }
Heaptrack.each(-1) { |location, _, allocations, frees| puts "#{location} #{allocations} #{frees}" }
"""


@h.needs("ruby")
def test_rubys_running_totals_outlast_forgetting():
    Path("wander.rb").write_text(WANDERING_RUBY)
    client = h.record("ruby", "-I", h.BUILD / "share" / "heaptrack-c", "wander.rb", name="app", flags=["--rotate=1d"])
    assert "wander.rb:5 6000 6000\n" in client.succeeds().out
    assert "\n#forget\n" in text(parts()[0])
