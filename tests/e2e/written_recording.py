"""Writes the text of a recording, for tests that need exact times or names that no compiler would take."""
from pathlib import Path


class WrittenRecording:
    """A stack is a string of function names, outermost first, with `;` between them."""

    def __init__(self, command="./program", head=()):
        self.lines = ["v 10400 3", "#format 1", f"X {command}", "I 1000 100000", *head]
        self.ids = {kind: {} for kind in "sita"}

    def define(self, kind, text):
        ids = self.ids[kind]
        if text not in ids:
            ids[text] = len(ids) + (kind != "a")
            self.lines.append(f"{kind} {text}")
        return f"{ids[text]:x}"

    def string(self, text):
        return self.define("s", f"{len(text.encode(errors='surrogateescape')):x} {text}")

    def trace(self, stack):
        trace = "0"
        for function in stack.split(";"):
            name = self.string(function)
            frame = self.define("i", f"{name}0 {self.string('/bin/program')} {name} {self.string('/src/a.c')} {name}")
            trace = self.define("t", f"{frame} {trace}")
        return trace

    def kind(self, stack, size):
        return self.define("a", f"{size:x} {self.trace(stack)}")

    def add(self, *lines):
        self.lines.extend(lines)
        return self

    def allocate(self, stack, size, times=1):
        return self.add(*[f"+ {self.kind(stack, size)}"] * times)

    def churn(self, stack, size, times=1):
        kind = self.kind(stack, size)
        return self.add(*[f"+ {kind}", f"- {kind} 1"] * times)

    def time(self, ms, resident_pages=0):
        return self.add(*([f"R {resident_pages:x}"] if resident_pages else []), f"c {ms:x}")

    def save(self, path, finished=True):
        last_time = next((line for line in reversed(self.lines) if line.startswith("c ")), "c 1")
        lines = [*self.lines, *(["#end exit 0"] if finished else []), last_time, ""]
        Path(path).write_text("\n".join(lines), errors="surrogateescape")
        return path


def server(leak_bytes=1000, config_bytes=2_000_000):
    """Ten seconds: a start-up load, a steady leak, churn, and one 9 MB block that lives between two clock ticks."""
    recording = WrittenRecording("./server --port 80")
    recording.time(0, 1000).allocate("main;load_config", config_bytes)
    for tick in range(1, 1001):
        if tick == 200:
            recording.add("#mark warmed up")
        if tick == 500:
            recording.churn("main;serve;resize_image", 9_000_000)
        recording.allocate("main;serve;handle;copy_text", leak_bytes)
        recording.churn("main;serve;log_line;copy_text", 50, times=3)
        recording.time(10 * tick, 1000 + tick)
    return recording
