"""Runs programs/obedient.c under heaptrack, with a clock that the test drives, and reads the parts in a folder."""
import mmap
import re
import subprocess
from pathlib import Path

import harness as h

SECOND, HOUR, DAY = 1000, 3600 * 1000, 24 * 3600 * 1000


class Service:
    """Time passes as usual too, so a test that wants to choose the moments rotates by the hour or slower."""

    def __init__(self, *flags, name="app", before=()):
        self.folder = Path(name)
        Path("clock").write_bytes(bytes(8))
        with open("clock", "r+b") as file:
            self.clock = memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
        program = Path("obedient").resolve() if Path("obedient").exists() else h.build("obedient.c")
        self.client = h.Process(*before, h.HEAPTRACK, *h.MECHANISMS, *flags, "-o", name, program, stdin=subprocess.PIPE,
                                env={"HEAPTRACK_CLOCK_FILE": str(Path("clock").resolve())}).ready()
        self.answers = self.marks = 0

    @property
    def collector(self):
        return h.collector_of(self.client)

    def do(self, *lines):
        self.client.popen.stdin.write("".join(f"{line}\n" for line in lines).encode())
        self.client.popen.stdin.flush()
        self.answers += len(lines)
        h.wait_for(lambda: self.client.out.count("done") == self.answers, "answer", 120)

    def do_and_see(self, *lines):
        """Also waits until the events are in the newest file."""
        self.do(*lines, "hold 1 0")
        self.do("mark")
        self.marks += 1
        epoch = f"#epoch {self.marks:x}\n"
        h.wait_for(lambda: any(epoch in text(file) for file in parts(self.folder)[-4:]), "mark", 120)

    def await_part(self, number, processes=1):
        def has_begun():
            return sum("#carried" in text(file) for file in self.folder.glob(f"*-{number}.zst")) >= processes
        h.wait_for(has_begun, f"part {number}", 60)

    def skip(self, ms):
        self.clock[0] += ms

    def end(self):
        self.client.popen.stdin.close()
        return self.client.succeeds()


def parts(folder="app"):
    return sorted(Path(folder).glob("*-*-*.zst"))


def text(file):
    """As much as there is of a file that may be growing, or gone."""
    return subprocess.run(["zstd", "-dcq", file], capture_output=True, text=True, check=False).stdout


def field(file_text, tag, position=0):
    found = re.search(f"^{tag} (.*)", file_text, re.M)
    return int(found[1].split()[position], 16) if found else None


def own_allocations(file_text):
    """Those that were not carried."""
    return file_text.split("\n#carried")[-1].count("\n+ ")


def duration(file_text):
    return int(file_text.rsplit("\nc ", 1)[1].split()[0], 16)
