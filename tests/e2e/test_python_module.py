"""heaptrack.py, and the pytest plugin that is built on it."""
import json
import re
import sys
from pathlib import Path

import pytest

import harness as h
import interpreters as i

MODULE = {"PYTHONPATH": str(h.BUILD / "share" / "heaptrack-c")}
START = "import heaptrack, json, os, threading\n"


def answer(code, python=h.PYTHON, flags=()):
    """The code starts on line 2."""
    process = h.record(python, "-c", START + code, flags=flags, env=MODULE).succeeds()
    assert "warning" not in process.err
    return json.loads(process.out)


@pytest.mark.parametrize("python", i.PYTHONS)
def test_kept_and_rise_with_their_lines(python):
    empty, outer, inner = answer("""old = bytes(3_000_000)
with heaptrack.measure() as empty: pass
with heaptrack.measure() as outer:
    del old
    first = bytes(1_000_000)
    with heaptrack.measure() as inner:
        cycle = [bytes(7_000_000)]; cycle.append(cycle); del cycle
        second = json.dumps('x' * 200_000)
        del first
def show(w): return [w.kept, w.rise, *([c for c in costs if c.bytes > 9000] for costs in (w.kept_lines, w.peak_lines))]
print(json.dumps([show(w) for w in (empty, outer, inner)]))""", python, ["--python-objects"])
    assert empty[0] < 2000 and empty[1] < 2000
    for window, rise in ((outer, 5_400_000), (inner, 7_400_000)):
        assert window[:2] == [pytest.approx(200_000, abs=5000), pytest.approx(rise, abs=60_000)]
        ((location, own_line, size, _),) = window[2]
        assert "json/encoder.py:" in location and own_line == "<string>:9" and size == pytest.approx(200_000, abs=500)
    assert [cost[0] for cost in outer[3][:2]] == ["<string>:8", "<string>:6"]
    assert "<string>:6" not in [cost[0] for cost in inner[3]]


def test_lines_totals_and_clear():
    before, after, allocated, freed = answer("""old = bytes(3_000_000)
before = heaptrack.lines(1_000_000)
heaptrack.clear()
new = [bytes(500_000) for _ in range(3)]; del old, new[0]
totals = heaptrack.total_bytes_allocated(), heaptrack.total_bytes_freed()
print(json.dumps([before, heaptrack.lines(100_000), *totals]))""")
    assert (before, after) == ([["<string>:2", 3_000_033, 1, 0]], [["<string>:5", 1_000_066, 3, 1]])
    assert (allocated, freed) == (1_500_099, 500_033)


def test_marks_pauses_and_quiet():
    answer("""def hold(size): kept.append(bytes(size))
kept = []
with heaptrack.paused():
    with heaptrack.paused(): hold(700_000)
    hold(700_001)
thread = threading.Thread(target=hold, args=[700_002])
with heaptrack.quiet(): hold(700_003); thread.start(); thread.join()
heaptrack.mark('größe'); hold(700_004); print(0, flush=True); os._exit(0)""")
    assert {size - 33 for size in i.stacks_by_size() if 700_000 <= size < 701_000} == {700_002, 700_004}
    assert "kept" in h.run(h.PRINT, "rec.zst", "--from", "größe", "--fail-if", "kept>800kB").lower()


def test_long_answers_in_many_threads():
    assert answer("""code = compile('\\n'.join(['kept.append(bytes(2000))'] * 600), 'many', 'exec')
kept, counts = [], []
import sys; sys.setswitchinterval(1e-5)
exec(code)
def count(): counts.extend(sum(l.location.startswith('many:') for l in heaptrack.lines()) for _ in range(5))
threads = [threading.Thread(target=count) for _ in range(4)]
[t.start() for t in threads], [t.join() for t in threads]
print(counts)""") == [600] * 20


def test_a_child_has_its_own_windows():
    assert answer("""with heaptrack.measure() as outer:
    if not (child := os.fork()):
        with heaptrack.measure() as inner: kept = bytes(2_000_000)
if not child: os._exit(outer.measured or inner.kept // 100_000 != 20)
print(json.dumps([os.waitpid(child, 0)[1], outer.measured, outer.kept < 100_000]))""") == [0, True, True]


def test_too_many_windows():
    process = h.record(h.PYTHON, "-c", START + "[heaptrack.measure().__enter__() for _ in range(17)]", env=MODULE)
    assert process.wait() == 1 and "more than 16 heaptrack windows are open" in process.err


NOTHING = """heaptrack.mark('x'); heaptrack.clear()
with heaptrack.paused(), heaptrack.quiet(), heaptrack.measure() as window: kept = bytes(100_000)
assert not (heaptrack.recording() or heaptrack.lines() or heaptrack.total_bytes_freed() or window.measured)
"""


def test_does_nothing_without_heaptrack():
    code = START + NOTHING + "import sys; print('ctypes' in sys.modules)"
    assert h.run(h.PYTHON, "-c", code, env=MODULE) == "False\n"


def test_says_that_the_fifo_gives_no_figures():
    process = h.record(h.PYTHON, "-c", START + NOTHING, flags=["--transport=fifo"], env=MODULE).succeeds()
    assert "they need --transport=shared" in process.err


@h.needs_root
def test_answers_after_an_attach():
    code = START + NOTHING + """import time; print('READY', flush=True)
while not heaptrack.recording(): time.sleep(0.01)
with heaptrack.measure() as window: kept = bytes(2_000_000)
print(window.kept_lines[0])"""
    target = h.Process(h.PYTHON, "-c", code, env=MODULE).ready()
    client = h.attach(target.pid)
    assert "location='<string>:7', own_line='<string>:7', bytes=2000033, blocks=1" in target.succeeds().out
    client.succeeds()


SUITE = """import pytest, unittest
CACHE = []
pytestmark = pytest.mark.heaptrack(kept="20kB")
def remember():
    CACHE.extend(str(n) for n in range(10_000))
def test_leaks(): remember()

@pytest.mark.heaptrack(rise="4MiB")
def test_spikes(): assert len(bytes(9_000_000))
@pytest.mark.heaptrack(kept=0)
def test_is_tidy(): assert len([bytes(9_000_000), *map(str, range(1000))])
@pytest.mark.heaptrack(kept=None)
def test_is_excused(): remember()
def test_fails_by_itself(): remember(); assert "own reason" == ""
@pytest.mark.heaptrack(kept="lots")
def test_has_a_bad_size(): pass
@pytest.mark.heaptrack(peak=1)
def test_has_a_bad_figure(): pass
class TestOld(unittest.TestCase):
    def test_leaks_too(self): remember()
"""
PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-rfE", "test_suite.py")
ALWAYS_BAD = {"test_fails_by_itself", "test_has_a_bad_size", "test_has_a_bad_figure"}


def failures(process):
    assert process.wait() == 1, process.out + process.err
    return set(re.findall(r"^(?:FAILED|ERROR) \S+::(\w+)", process.out, re.MULTILINE))


@pytest.fixture
def suite():
    Path("test_suite.py").write_text(SUITE)


def test_plugin_names_the_lines(suite):
    process = h.record(*PYTEST, flags=["--python-objects"], env=MODULE)
    assert failures(process) == ALWAYS_BAD | {"test_leaks", "test_spikes", "test_leaks_too"}
    assert re.search(r"kept 6\d\d kB, .* budget of 20.0 kB\n.*\n +6\d\d kB +10,00\d  test_suite.py:5\n", process.out)
    assert re.search(r"rise 9.00 MB, .* budget of 4.19 MB\n.*\n +9.00 MB +\d  test_suite.py:9\n", process.out)
    for text in ("own reason", "'lots' is not a size", "takes kept=SIZE", "heaptrack: 4 budgets were checked\n"):
        assert text in process.out
    window = ("--from", "test_suite.py::test_spikes", "--to", "test_suite.py::test_is_tidy")
    assert "test_suite.py:9" in h.run(h.PRINT, "rec.zst", *window)


def test_plugin_takes_a_default_and_says_what_it_cannot_see(suite):
    process = h.record(*PYTEST, "-p", "pytest_heaptrack", "--heaptrack-rise=1MB", "-k", "tidy", env=MODULE)
    assert failures(process) == {"test_is_tidy"} and "give heaptrack --python-objects" in process.out


def test_plugin_without_heaptrack(suite):
    process = h.Process(*PYTEST, env=MODULE)
    assert failures(process) == ALWAYS_BAD and "4 budgets were not checked" in process.out
    assert failures(h.Process(*PYTEST, "--heaptrack-require", "-k", "tidy or excused", env=MODULE)) == {"test_is_tidy"}
    process = h.Process(*PYTEST, "--heaptrack-kept=-1", env=MODULE)
    assert process.wait() == pytest.ExitCode.USAGE_ERROR and "'-1' is not a size" in process.err
