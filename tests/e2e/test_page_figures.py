"""The figures that the page works out in a browser, against those of --json for the same question."""
import collections
import random
import re
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import urlencode

import pytest

from browsers import Firefox, Keys, Page, chromium
from harness import WORKLOADS, needs, record, report
from made_up import Recording, TextRecording
from rotating import Service, parts

pytestmark = needs("chromium", "chromedriver", "firefox-esr")

COSTS = {"peak": "peak_bytes", "leaked": "leaked_bytes", "allocations": "allocations", "temporary": "temporary",
         "mapped": "mapped_bytes"}
FUNCTIONS = [f"{verb}_{noun}" for verb in ("read", "parse", "send", "cache") for noun in ("row", "key", "page", "log")]
THREADS = ["main", "io", "worker"]


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def page(driver):
    yield Page(driver)
    assert driver.get_log("browser") == []


def write_process(path, dice, number, start_ms=0, ticks=900):
    """Random calls, mappings and pauses, with uneven timestamps and chunks."""
    recording = Recording(f"#run 77 1000000 {start_ms:x}", f"#recording {number:x} 0")
    recording.lines[recording.lines.index("#process 2a 1 0")] = f"#process {100 + number:x} 1 {1000000 + start_ms:x}"
    stacks = [("main", *dice.choices(FUNCTIONS, k=dice.randint(1, 7))) for _ in range(300)]
    kinds = [recording.kind(dice.randint(1, 5000), *dice.choice(stacks), thread=dice.choice(THREADS))
             for _ in range(600)]
    live = []
    for tick in range(ticks):
        for _ in range(dice.choice([0, 0, 3, 30])):
            if live and dice.random() < (0.6 if tick % 300 > 200 else 0.3):
                recording.free(live.pop(dice.randrange(len(live))), temporary=dice.random() < 0.2)
            else:
                live.append(dice.choice(kinds))
                recording.allocate(live[-1])
        if dice.random() < 0.02:
            recording.record(f"#map {4096 * dice.randint(1, 9):x} {recording.trace(*dice.choice(stacks)):x}")
        (recording.end_chunk if dice.random() < 0.4 else recording.tick)(dice.choice([1, 3, 10, 12, 50]))
    return recording.save(path)


def write_run(dice):
    return [write_process(f"run/{number}.zst", dice, number, start_ms, ticks)
            for number, start_ms, ticks in ((1, 0, 900), (2, 1234, 500), (3, 3001, 800))]


def choose(page, dice, end_ms, **address):
    """Goes to a random window. Returns the options that the page gives for it."""
    start, end = sorted(dice.sample(range(end_ms), 2))
    window = dice.choice([{}, {"to": end}, {"from": start}] + [{"from": start, "to": end}] * 4)
    page.go("#" + urlencode({**{edge: f"{ms}ms" for edge, ms in window.items()}, "nonce": dice.random(), **address}))
    options = page.text("#timeline-range")
    return options.split() if options.startswith("--") else []


def page_totals(page):
    return {name: page.figure(f"#cost-{name} strong") for name in COSTS}


def json_totals(costs):
    return {name: costs[member] for name, member in COSTS.items()}


def matched(page):
    return page.figure("#matches b") if page.texts("#matches b") else 0


def expect_same_search(page, words, cost, query):
    """The total, and the matching share of each row."""
    filtered = report(*words[1:], "--details=0", "--filter-bt-function", query, file=words[0])
    assert matched(page) == filtered["totals"][COSTS[cost]], (words, cost, query)
    by_function = collections.Counter()
    for site in filtered["sites"]:
        by_function[site["function"]] += site[COSTS[cost]]
    rows = {name.split()[0]: figures[cost.title()] for name, figures in page.table("sites").items()}
    assert +collections.Counter(rows) == +by_function


def test_random_windows_threads_and_searches_of_one_process(page):
    dice = random.Random(1)
    file = write_process("rec.zst", dice, 1)
    Path("quiet.txt").write_text("leak:send_log\n")
    page.open(file, "--suppressions", "quiet.txt")
    for _ in range(15):
        cost, query = dice.choice(list(COSTS)), dice.choice(FUNCTIONS + ["_row", "send"])
        window = choose(page, dice, 13000, cost=cost, search=query, direction=dice.choice(["up", "down"]))
        words = [file, "--suppressions", "quiet.txt", *window]
        whole = report(*words[1:])
        assert page_totals(page) == json_totals(whole["totals"]), words
        assert page.table("thread") == {
            thread["name"]: {name.title(): thread[member] for name, member in COSTS.items() if name != "mapped"}
            for thread in whole["threads"] if any(json_totals(thread).values())}
        expect_same_search(page, words, cost, query)


def test_random_windows_and_processes_of_a_run(page):
    dice = random.Random(2)
    write_run(dice)
    page.open("run")
    assert page_totals(page) == json_totals(report(file="run")["totals"])
    estimates = 0
    for _ in range(20):
        process, query = dice.choice([None, None, 0, 1, 2]), dice.choice(FUNCTIONS)
        cost = dice.choice(list(COSTS)[process is None:])
        window = choose(page, dice, 8000, cost=cost, search=query, process=process)
        words = ["run", *window, *([] if process is None else ["--pid", 101 + process])]
        shown = page_totals(page)
        if not any(shown.values()) and "--to" in window and int(window[-1][:-2]) <= [0, 1234, 3001][process]:
            continue
        expected = json_totals(report(*words[1:], file="run")["totals"])
        if "estimate" in page.text("#cost-peak small"):
            estimates += 1
            assert shown.pop("peak") == pytest.approx(expected.pop("peak"), rel=0.05)
        assert shown == expected, words
        expect_same_search(page, words, cost, query)
    assert estimates > 0


def test_random_windows_of_a_diff_and_of_a_page_that_is_a_window(page):
    dice = random.Random(3)
    write_process("rec.zst", dice, 1)
    write_process("old.zst", dice, 1, ticks=1000)
    for fixed in ["--diff", "old.zst"], []:
        page.open("rec.zst", *(fixed or ["--from", "2345ms", "--to", "9876ms"]))
        for _ in range(5):
            window = choose(page, dice, 12000) or ([] if fixed else ["--from", "2345ms", "--to", "9876ms"])
            assert page_totals(page) == json_totals(report(*fixed, *window)["totals"]), window


def test_random_windows_of_a_rotated_folder_whose_oldest_part_has_gone(page):
    service = Service("--rotate", "1h")
    for part in range(2, 5):
        service.do_and_see(f"hold {100 * part} {1000 * part}")
        service.skip(3_600_000)
        service.await_part(part)
    service.end()
    parts()[0].unlink()
    page.open("app")
    dice = random.Random(6)
    for attempt in range(5):
        window = choose(page, dice, 7_200_000) if attempt else []
        totals = report(*window, file="app")["totals"]
        for name in "peak", "leaked", "allocations":
            assert page.figure(f"#cost-{name} strong") == totals[COSTS[name]], window
    started = datetime.strptime(parts()[0].name[:15], "%Y%m%dT%H%M%S").replace(tzinfo=timezone.utc)
    page.go("#from=1ms&to=1800000ms")
    shown = datetime.fromisoformat(re.search(r"\((.*) to ", page.text("#choices button"))[1])
    assert abs(shown.timestamp() - started.timestamp()) <= 2


def test_the_worker_that_leaks_is_named(page):
    for number, leaked in enumerate([1000, 9_000_000, 2000], 1):
        recording = Recording("#run 77 1000000 0", f"#recording {number:x} 0")
        recording.lines[recording.lines.index("#process 2a 1 0")] = f"#process {100 + number:x} 1 f4240"
        recording.allocate(recording.kind(leaked, "main", "serve"))
        recording.tick(500)
        recording.save(f"run/{number}.zst")
    page.open("run", address="#cost=leaked")
    assert page.text("#process-body button").startswith("made-up[102]")
    page.find("#by-process").click()
    assert page.texts("#legend li")[1] == "made-up[102]9.00 MB"
    page.find("#process-body tr").click()
    assert page.figure("#cost-leaked strong") == 9_000_000 and "process=1" in page.evaluate("location.hash")


def test_a_compiler_with_its_children(page):
    record("g++", "-O1", "-c", WORKLOADS / "templates.cpp").succeeds(600)
    page.open("rec.zst", "--children")
    assert Path("page.html").stat().st_size < 10_000_000 and page.texts("#merged li") == []
    assert page_totals(page) == json_totals(report("--children", "--details=0")["totals"])
    for query, direction in ("make_node", "down"), ("xmalloc", "up"):
        page.go(f"#search={query}&direction={direction}")
        expected = report("--children", "--details=0", "-n", "1", "--filter-bt-function", query)["totals"]
        assert matched(page) == expected["peak_bytes"] > 0


def write_too_many_frames(dice):
    """1,600 stacks of a thousand frames each, which share only the first."""
    recording = TextRecording().time(0)
    for function in FUNCTIONS:
        recording.trace(function)
    next_trace = len(FUNCTIONS) + 1
    for stack in range(1600):
        caller, site = dice.sample(range(1, len(FUNCTIONS) + 1), 2)
        recording.trace(f"entry{stack}")
        recording.ids["t"].clear()
        recording.lines[-1] = f"t {len(recording.ids['i']):x} 0"
        recording.add(*(f"t {caller:x} {parent:x}" for parent in range(next_trace, next_trace + 998)))
        recording.add(f"t {site:x} {next_trace + 998:x}", f"a {dice.randint(1, 9999):x} {next_trace + 999:x}",
                      f"+ {stack:x}").time(5 * stack)
        next_trace += 1000
    return recording.save("rec.txt")


def test_past_the_limit_totals_stay_exact_and_a_search_says_what_it_lacks(page):
    dice = random.Random(4)
    page.open(write_too_many_frames(dice))
    assert re.search(r"smallest \d+ of 1,600 stacks keep only their sites", page.text("#merged li"))
    for query in dice.sample(FUNCTIONS, 2):
        window = choose(page, dice, 8000, cost="allocations", search=query)
        filtered = report(*window, "--details=0", "--filter-bt-function", query, file="rec.txt")
        unsearched = sum(map(int, re.findall(r"callers of another (\d+) are merged", page.text("#matches"))))
        assert 0 < matched(page) <= filtered["totals"]["allocations"] <= matched(page) + unsearched
    page.go("#cost=allocations&search=entry")
    assert f"callers of another {1600 - matched(page)} are merged" in page.text("#matches")
    page.go("#cost=leaked")
    sites = {site["function"]: site["leaked_bytes"] for site in report("--details=0", file="rec.txt")["sites"]}
    assert {name.split()[0]: figures["Leaked"] for name, figures in page.table("sites").items()} == sites


def test_firefox():
    dice = random.Random(5)
    write_process("rec.zst", dice, 1, ticks=9000)
    firefox = Firefox()
    page = Page(firefox)
    page.open("rec.zst")
    assert '"data" type="application/json">{' not in Path("page.html").read_text(), "the data is to be deflated"
    assert page_totals(page) == json_totals(report()["totals"])
    firefox.drag(page.evaluate("document.getElementById('timeline')"), -100, 200)
    window = page.text("#timeline-range").split()
    firefox.type(f"2b/parse_key{Keys.ENTER}")
    for _ in "typed", "reloaded":
        assert window[::2] == ["--from", "--to"] and page_totals(page) == json_totals(report(*window)["totals"])
        expect_same_search(page, ["rec.zst", *window], "leaked", "parse_key")
        assert page.flame()[0] == ["all sites"] and page.texts(".box.current.match") == ["parse_key"]
        page.load(page.evaluate("location.hash"))
