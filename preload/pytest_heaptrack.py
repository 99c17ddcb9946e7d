"""A pytest plugin that fails a test which keeps more memory, or makes the heap rise further, than its budget allows.

    @pytest.mark.heaptrack(kept="100kB", rise="20MB")
    def test_parse(): ...

Run it as `heaptrack --python-objects pytest`. Without heaptrack the tests run as usual, and the summary says how many
budgets were not checked.
"""
from __future__ import annotations

import os
import re
import sys
from typing import Any, Generator

import pytest

import heaptrack

FIGURES = {"kept": "what a test allocates and has not freed when it returns",
           "rise": "how far the heap rises during a test"}
SHOWN_LINES = 10
# What these keep is not the test's doing.
RUNNER_CODE = (__file__, *(os.path.join(sys.modules[name].__path__[0], "") for name in ("_pytest", "pluggy")))
HOW_TO_RECORD = "run `heaptrack --python-objects pytest`"


def parse_size(size: object) -> int:
    """Takes bytes, or sizes as heaptrack-print does: k, M, G and T are powers of 1000; with an i, of 1024."""
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", str(size), re.IGNORECASE | re.ASCII)
    if not found:
        raise ValueError(f"{size!r} is not a size: give bytes, or a size such as 200kB or 1.5MiB")
    power = " kmgt".index((found[2] or " ").lower())
    return round(float(found[1]) * (1 << 10 * power if found[3] else 1000.0 ** power))


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if size < 999.5 or unit == "TB":
            break
        size /= 1000
    return f"{size:.{0 if unit == 'B' or size >= 99.95 else 1 if size >= 9.995 else 2}f} {unit}"


def sees_small_objects() -> bool:
    return os.environ.get("PYTHONMALLOC", "").startswith("malloc")


class Budgets:
    def __init__(self, config: pytest.Config) -> None:
        self.root = os.path.join(config.invocation_params.dir, "")
        self.defaults: dict[str, int] = {}
        for name in FIGURES:
            if size := config.getoption(f"heaptrack_{name}") or config.getini(f"heaptrack_{name}"):
                try:
                    self.defaults[name] = parse_size(size)
                except ValueError as error:
                    raise pytest.UsageError(f"heaptrack's budget for {name}: {error}") from None
        self.required = config.getoption("heaptrack_require")
        self.outcomes: dict[str, tuple[bool, str]] = {}
        self.checked = self.unchecked = 0

    def budget_of(self, item: pytest.Item) -> dict[str, int]:
        """For each figure the nearest marker wins, and None lifts the limit."""
        sizes: dict[str, object] = dict(self.defaults)
        for marker in reversed(list(item.iter_markers("heaptrack"))):
            if marker.args or not marker.kwargs or not marker.kwargs.keys() <= FIGURES.keys():
                raise ValueError("the marker takes kept=SIZE, rise=SIZE or both")
            sizes.update(marker.kwargs)
        return {name: parse_size(size) for name, size in sizes.items() if size is not None}

    def describe(self, cost: heaptrack.Cost) -> str:
        places = [cost.location]
        if cost.own_line and cost.own_line != cost.location and not cost.own_line.startswith(("<", *RUNNER_CODE)):
            places.append(cost.own_line)
        text = ", under ".join(place[len(self.root):] if place.startswith(self.root) else place for place in places)
        printable = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
        return f"{format_size(cost.bytes):>10}  {cost.blocks:>9,}  {printable}"

    def judge(self, budget: dict[str, int], window: heaptrack.Window) -> str:
        """What is wrong, or nothing."""
        if not window.measured:
            return f"heaptrack did not record this test: {HOW_TO_RECORD}" if self.required else ""
        text = []
        kept = [cost for cost in window.kept_lines if not cost.location.startswith(RUNNER_CODE)]
        for name, figure, costs, heading in (("kept", sum(cost.bytes for cost in kept), kept, "still live at the end"),
                                             ("rise", window.rise, window.peak_lines, "live at the peak")):
            if figure > budget.get(name, figure):
                text += [f"heaptrack: {name} {format_size(figure)}, which is {format_size(figure - budget[name])} over "
                         f"the budget of {format_size(budget[name])}",
                         f"{'bytes':>10}  {'blocks':>9}  {heading}, allocated by",
                         *map(self.describe, costs[:SHOWN_LINES])]
                if rest := costs[SHOWN_LINES:]:
                    text.append(self.describe(heaptrack.Cost(f"{len(rest):,} more", None, sum(c.bytes for c in rest),
                                                             sum(c.blocks for c in rest))))
        return "\n".join(text)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        try:
            self.budget_of(item)
        except ValueError as error:
            raise pytest.fail.Exception(f"heaptrack: {error}", pytrace=False) from None

    # The window is around the item's own method, to leave out what pytest's hooks do before and after that.
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        budget, run = self.budget_of(item), item.runtest
        if not budget:
            yield
            return
        window = heaptrack.measure()

        def run_measured() -> None:
            __tracebackhide__ = True
            with window:
                run()

        heaptrack.mark(item.nodeid)
        setattr(item, "runtest", run_measured)
        yield
        setattr(item, "runtest", run)
        self.outcomes[item.nodeid] = (window.measured, self.judge(budget, window))

    # As the outermost wrapper, it sees the report once unittest's failures and expected ones are in it.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.when != "call" or item.nodeid not in self.outcomes:
            return
        measured, problem = self.outcomes.pop(item.nodeid)
        if report.passed:
            report.heaptrack_checked = measured
            if problem:
                report.outcome, report.longrepr = "failed", problem

    # Reports also reach the process that controls pytest-xdist's workers.
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        checked = getattr(report, "heaptrack_checked", None)
        self.checked += checked is True
        self.unchecked += checked is False

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        def budgets(count: int) -> str:
            return f"heaptrack: {count:,} {'budget was' if count == 1 else 'budgets were'}"

        if self.unchecked:
            terminalreporter.write_line(f"{budgets(self.unchecked)} not checked: {HOW_TO_RECORD}", yellow=True)
        if self.checked and sees_small_objects():
            terminalreporter.write_line(f"{budgets(self.checked)} checked")
        elif self.checked:
            terminalreporter.write_line(f"{budgets(self.checked)} checked without Python's objects of up to 512 bytes: "
                                        "give heaptrack --python-objects to count them", yellow=True)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heaptrack", "memory budgets")
    for name, meaning in FIGURES.items():
        text = f"the budget for {meaning}, where no marker gives one"
        group.addoption(f"--heaptrack-{name}", metavar="SIZE", help=text)
        parser.addini(f"heaptrack_{name}", text)
    group.addoption("--heaptrack-require", action="store_true", help="fail a test whose budget cannot be checked")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "heaptrack(kept=SIZE, rise=SIZE): the test's memory budget")
    config.pluginmanager.register(Budgets(config), "heaptrack-budgets")
