"""Compares a recording with the program's own count. The names are those of program/work.c."""
import collections
import json
import math
import re
import subprocess
from pathlib import Path
from typing import Any

from programs import PATIENCE_SECONDS, Fault, SiteCount

SITES = ["site_temporary", "site_kept", "site_lost", "site_mapped"]
ROUTES = ["route_plain", "route_plugin_a", "route_plugin_b"]
COUNTED = "is_counted"
SHAPE_BITS = 2
LARGEST_BLOCK_BYTES = 200_000
MISSED_CALLS = re.compile(r"up to ([\d,]+) calls? (?:is|are) not recorded")


def locate(frames: list[str]) -> tuple[str, int, int]:
    """The site, route and path of a stack, whose outermost frame comes first."""
    start = len(frames) - frames[::-1].index(COUNTED)
    routes = [frame for frame in frames[:start] if frame in ROUTES]
    *shapes, site = frames[start:] or [""]
    if not routes or site not in SITES or not all(re.fullmatch(r"shape_\d", shape) for shape in shapes):
        raise Fault(f"a stack that the program never had: {';'.join(frames)}")
    path = 1
    for shape in reversed(shapes):
        path = path << SHAPE_BITS | int(shape[-1])
    return site, ROUTES.index(routes[-1]), path


class Figures:
    """What heaptrack-print says of the counted calls, in a recording and those of its children together."""

    def __init__(self, printer: Path, name: Path) -> None:
        files = [*name.parent.glob(f"{name.name}.zst"), *name.parent.glob(f"{name.name}.children/*.zst")]
        folded = name.with_suffix(".folded")
        result = subprocess.run([printer, *files, "--json", "--details=0", "--group-by", "function", "-F", folded,
                                 "--filter-bt-function", COUNTED], capture_output=True, timeout=PATIENCE_SECONDS)
        if result.returncode:
            raise Fault(f"the recording cannot be read: {result.stderr.decode(errors='replace')}")
        self.report: dict[str, Any] = json.loads(result.stdout)
        self.warnings: list[str] = self.report["warnings"]
        self.missed_calls = sum(int(found.replace(",", "")) for found in MISSED_CALLS.findall(" ".join(self.warnings)))
        self.folded = folded.read_text(errors="replace")

    def calls(self) -> dict[str, collections.Counter[tuple[int, int]]]:
        calls: dict[str, collections.Counter[tuple[int, int]]] = {site: collections.Counter() for site in SITES}
        for line in self.folded.splitlines():
            stack, _, value = line.rpartition(" ")
            site, route, path = locate([frame.partition(" (")[0] for frame in stack.split(";") if frame])
            calls[site][route, path] += int(value)
        return calls

    def cost(self, site: str, name: str) -> int:
        return sum(row.get(name, 0) for row in self.report["sites"] if row["function"] == site)

    def expect(self, site: str, name: str, counted: int, tolerance: float) -> None:
        if abs(self.cost(site, name) - counted) > tolerance:
            raise Fault(f"wrong figure: {name} of {site} is {self.cost(site, name)}, and the program counted {counted}")

    def check_nothing_is_invented(self, counts: dict[int, SiteCount]) -> None:
        """This much holds whatever the recording says that it lacks."""
        for number, (site, calls) in enumerate(self.calls().items()):
            for place, recorded in calls.items():
                counted = counts[number].calls[place]
                if recorded > counted and not (counted and self.report["estimated"]):
                    raise Fault(f"wrong stack: {site} has {recorded} calls by route and path {place}, not {counted}")

    def check_totals(self, counts: dict[int, SiteCount]) -> None:
        """Exact, but for the calls that the recording says it missed, and for the error of sampling."""
        slack_bytes = self.missed_calls * LARGEST_BLOCK_BYTES
        interval = max(recording["sample_bytes"] for recording in self.report["recordings"])
        for number, site in enumerate(SITES[:-1]):
            count = counts[number]
            for name, counted in ("allocated_bytes", count.allocated_bytes), ("leaked_bytes", count.live_bytes):
                sampling_error = 7 * math.sqrt(counted * interval) + 10 * interval if counted else 0
                self.expect(site, name, counted, slack_bytes + sampling_error)
            if not interval:
                self.expect(site, "allocations", sum(count.calls.values()), self.missed_calls)
        self.expect(SITES[-1], "mapped_bytes", counts[len(SITES) - 1].live_bytes, self.missed_calls * 8192)

    def check_lost_blocks(self, counts: dict[int, SiteCount]) -> None:
        """A stale pointer may hide some lost blocks, but nothing makes a held block lost."""
        if "lost_bytes" in self.report["totals"] and not self.warnings:
            self.expect("site_kept", "lost_bytes", 0, 0)
            lost_bytes = counts[SITES.index("site_lost")].live_bytes
            self.expect("site_lost", "lost_bytes", lost_bytes, lost_bytes / 2 + 1000)
