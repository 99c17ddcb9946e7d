"""The collector and the reader forget sizes and thread names that have no live block, and no figure changes."""
from pathlib import Path

import harness as h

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
    text = h.text_of()
    assert text.count("\n#forget\n") >= 2
    answers = {"pass_through": (400000, 0), "hold": (500, sum(1000 + round for round in HELD)), "spike": (1, 0)}
    h.expect(**answers)
    if Path(h.KDE_PRINT).exists():
        h.expect(reader=h.KDE_PRINT, **answers)
    h.expect_cost("peak", spike=50000000, hold=sum(1000 + round for round in range(0, 101, 10)))
    threads = {thread["name"]: thread["allocations"] for thread in h.report()["threads"]}
    assert [threads[f"request-{round}"] for round in (1, 2500, 4999)] == [80, 81, 80]

    Path("remembered.txt").write_text(text.replace("\n#forget\n", "\n"))
    for words in [], ["--from", "half"], ["--to", "half"], ["--filter-bt-function", "hold"]:
        assert figures("rec.zst", *words) == figures("remembered.txt", *words)
    assert figures("rec.zst", "--no-index") == figures("rec.zst")
    assert histogram("rec.zst") == histogram("remembered.txt")
