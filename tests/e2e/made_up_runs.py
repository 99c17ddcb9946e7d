"""Writes the files of a run by hand: several processes on one clock, whole or in parts."""
import collections
import os
import time
from pathlib import Path

from made_up import Recording

START_MS = 1_799_114_400_000  # 2027-01-05 02:00:00 UTC


class MadeUpProcess:
    """Times are on the run's clock. Each block comes from main and one function."""

    def __init__(self, folder, number=1, start=0, program="server", run=0xabc, run_start=START_MS, rotates=True):
        self.folder, self.number, self.program, self.run, self.run_start = Path(folder), number, program, run, run_start
        self.pid, self.part = 100 + number, int(rotates)
        self.live, self.mapped = collections.Counter(), collections.Counter()
        self.paths = []
        self._begin(start)

    def _begin(self, start, gap=0):
        self.start = start
        head = [f"X /usr/bin/{self.program} -f", f"#process {self.pid:x} 1 {self.run_start + start:x}",
                f"#run {self.run:x} {self.run_start:x} {start:x}", f"#recording {self.number:x} 0"]
        self.file = Recording(*head, *([f"#part {self.part:x}"] if self.part else []), *([f"#gap {gap:x}"] * bool(gap)))
        self.file.lines[1] = f"#format {2 if self.part else 1}"

    @property
    def now(self):
        return self.start + self.file.now

    def allocate(self, function, size, times=1):
        self.file.allocate(self.file.kind(size, "main", function), times)
        self.live[function, size] += times
        return self

    def free(self, function, size, times=1):
        self.file.free(self.file.kind(size, "main", function), times)
        self.live[function, size] -= times
        return self

    def map(self, function, size):
        self.file.record(f"#{'map' if size > 0 else 'unmap'} {abs(size):x} {self.file.trace('main', function):x}")
        self.mapped[function] += size
        return self

    def record(self, *lines):
        for line in lines:
            self.file.record(line)
        return self

    def until(self, *times, chunk=False):
        for ms in times:
            (self.file.end_chunk if chunk else self.file.tick)(ms - self.now)
        return self

    def end(self, how="exit 0"):
        """The file ends at the latest timestamp."""
        if how:
            self.file.record(f"#end {how}")
        self.file.end_chunk(0)
        unix_ms = self.run_start + self.start
        stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime(unix_ms // 1000)) + f".{unix_ms % 1000:03}Z"
        name = f"{stamp}.{self.program}.{self.pid}.{self.run:012x}-{self.number}-{self.part}"
        self.folder.mkdir(exist_ok=True)
        self.paths.append(self.folder / f"{name if self.part else f'{self.program}.{self.pid}.{self.run:x}'}.zst")
        self.paths[-1].write_bytes(b"".join(self.file.chunks))
        os.utime(self.paths[-1], ns=((self.run_start + self.now) * 1_000_000,) * 2)
        return self

    def rotate(self, gap=0):
        self.end(None if gap else "rotate 0")
        self.part += 1
        self._begin(self.now + gap, gap)
        for (function, size), blocks in (+self.live).items():
            self.file.allocate(self.file.kind(size, "main", function), blocks)
        for function, size in (+self.mapped).items():
            self.file.record(f"#map {size:x} {self.file.trace('main', function):x}")
        self.file.end_chunk(0)
        return self.record("#carried")
