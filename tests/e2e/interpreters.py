"""What the tests of Ruby and Python frames share. scripts/install-interpreters adds versions to the system's."""
import collections
import json
import os
import shutil
from pathlib import Path

import pytest

import harness as h

FOLDER = Path(os.environ.get("HEAPTRACK_INTERPRETERS", h.BUILD / "interpreters"))
Frame = collections.namedtuple("Frame", "module function file line")


def _parameter(name, path):
    return pytest.param(path, id=name, marks=pytest.mark.skipif(not shutil.which(path), reason=f"needs {name}"))


def version(language, number):
    return _parameter(f"{language}-{number}", str(FOLDER / f"{language}-{number}" / "bin" / language))


RUBIES = [_parameter("ruby", "ruby"), *(version("ruby", number) for number in ("3.2", "3.3", "3.4", "4.0"))]
PYTHONS = [_parameter("python", h.PYTHON), *(version("python", f"3.{minor}") for minor in (10, 12, 13, 14, 15))]
NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
with_and_without_tables = pytest.mark.parametrize("flags", [[], NO_TABLES], ids=["tables", "no_tables"])


def stacks_by_size(file="rec.zst"):
    """The stacks, outermost frame first, that allocated each size."""
    strings, frames, traces, found = [""], [None], [()], collections.defaultdict(set)
    for line in h.text_of(file).split("\n"):
        kind, _, rest = line.partition(" ")
        fields = [int(word, 16) for word in rest.split()] + [0] * 4 if kind in ("i", "t", "a") else []
        if kind == "s":
            strings.append(rest.partition(" ")[2])
        elif kind == "i":
            frames.append(Frame(strings[fields[1]], strings[fields[2]], strings[fields[3]], fields[4]))
        elif kind == "t":
            traces.append((*traces[fields[1]], frames[fields[0]]))
        elif kind == "a":
            found[fields[3] or fields[0]].add(traces[fields[1]])
    return found


def script_lines(stack):
    return [[frame.function, frame.file, frame.line] for frame in stack
            if frame.module in ("[ruby]", "[python]") and frame.line]


def expect_own_backtraces(process, at_least):
    """The program prints, for each of its blocks, the size and the backtrace that the interpreter itself gives."""
    expected = [json.loads(line) for line in process.succeeds().out.splitlines()]
    assert len(expected) >= at_least and "not recorded" not in process.err
    stacks = stacks_by_size()
    for size, backtrace in expected:
        assert [script_lines(stack) for stack in stacks[size]] == [backtrace]


def expect_same_as_full_reading(*command):
    """The program allocates each size from 10,100 to 12,100 bytes, in the same way on every run."""
    def stacks(*flags):
        h.record(*command, flags=flags).succeeds()
        return {size: found for size, found in stacks_by_size().items() if 10_100 <= size < 12_100}

    # Sampling reads all of a script's frames each time, and with libunwind no native stack is remembered.
    ours, reference = stacks(), stacks("--sample=1", "--unwind=libunwind")
    # The interpreter may take one of those sizes for itself too, and not in the same way each time.
    assert len(ours) == 2000 and [size for size in ours if not ours[size] & reference[size]] == []


def top_site(heading):
    """The first row of a table of the default report."""
    return h.run(h.PRINT, "rec.zst").split(f"\n{heading}")[1].splitlines()[2]
