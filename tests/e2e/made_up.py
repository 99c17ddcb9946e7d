"""Writes recordings by hand, to docs/file-format.md, so that a test controls every event and its time."""
import collections
import ctypes
import struct
from pathlib import Path

_zstd = ctypes.CDLL("libzstd.so.1")
_zstd.ZSTD_compress.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t, ctypes.c_int]
_zstd.ZSTD_compress.restype = ctypes.c_size_t


def compress(lines):
    text = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    room = ctypes.create_string_buffer(len(text) * 2 + 100)
    length = _zstd.ZSTD_compress(room, len(room), text, len(text), 1)
    return room.raw[:length]


class Definitions:
    """Adds each definition to `lines` when it is first used."""

    def __init__(self, *head):
        self.lines = ["v 10400 3", "#format 1", *head]
        self.ids = collections.defaultdict(dict)

    def define(self, record, fields):
        ids = self.ids[record]
        if fields not in ids:
            ids[fields] = len(ids) + (record != "a")
            self.lines.append(f"{record} {fields}")
        return ids[fields]

    def string(self, text):
        return self.define("s", f"{len(text.encode(errors='surrogateescape')):x} {text}") if text else 0


class Recording(Definitions):
    """Compressed chunks with an index, as the collector writes them. Stacks are outermost first.

    A frame is "function", "function file:line" or "function file:line module".
    """

    def __init__(self, *head):
        super().__init__("X ./made-up", "I 1000 10000", "#process 2a 1 0", *head)
        self.sizes, self.chunks = [], []
        self.events, self.index = [], []
        self.touched = collections.defaultdict(lambda: [0, 0, 0])
        self.live = self.high = self.now = 0

    def _address(self, frame):
        if isinstance(frame, int):
            return self.define("i", f"{frame:x} {self.string('/lib/libstripped.so'):x}")
        function, place, module = frame if isinstance(frame, tuple) else (frame.split() + ["", ""])[:3]
        file, _, line = (place or "app.c:1").partition(":")
        names = f"{self.string(module or '/bin/app'):x} {self.string(function):x} {self.string(file):x}"
        return self.define("i", f"1000 {names} {int(line):x}")

    def trace(self, *stack):
        trace = 0
        for frame in stack:
            trace = self.define("t", f"{self._address(frame):x} {trace:x}")
        return trace

    def kind(self, size, *stack, thread="app", sampled=None):
        estimate = f" {sampled[0]:x} {sampled[1]:x}" if sampled else ""
        kind = self.define("a", f"{size:x} {self.trace(*stack):x} {self.string(thread):x}{estimate}")
        if kind == len(self.sizes):
            self.sizes.append(size)
        return kind

    def allocate(self, kind, times=1):
        self.events += [f"+ {kind:x}"] * times
        self.touched[kind][0] += times
        self.live += self.sizes[kind] * times
        self.high = max(self.high, self.live)

    def free(self, kind, times=1, temporary=False):
        self.events += [f"- {kind:x} 1" if temporary else f"- {kind:x}"] * times
        self.touched[kind][1] += times
        self.touched[kind][2] += temporary * times
        self.live -= self.sizes[kind] * times

    def record(self, line):
        self.events.append(line)
        self.index.append(line)

    def tick(self, ms=10):
        self.now += ms
        self.events.append(f"c {self.now:x}")
        self.index.append(f"c {self.now:x} {self.live:x} {self.high:x}")
        self.high = self.live

    def end_chunk(self, ms=10):
        self.tick(ms)
        previous = 0
        for kind, (allocations, frees, temporary) in sorted(self.touched.items()):
            self.index.append(f"= {kind - previous:x} {allocations:x} {frees:x} {temporary:x}")
            previous = kind
        events, index = compress(self.events), compress(self.index)
        self.chunks.append((compress(self.lines) if self.lines else b"") +
                           struct.pack("<III", 0x184d2a5a, len(index) + 4, len(events)) + index + events)
        self.lines, self.events, self.index = [], [], []
        self.touched.clear()

    def save(self, path="rec.zst", end="exit 0"):
        if end:
            self.record(f"#end {end}")
        self.end_chunk()
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(b"".join(self.chunks))
        return path


def leaking(path="rec.zst", head=(), **bytes_by_function):
    """One block for each function, called from main."""
    recording = Recording(*head)
    for function, size in bytes_by_function.items():
        recording.allocate(recording.kind(size, "main", function))
    return recording.save(path)


class TextRecording(Definitions):
    """Plain text, with no index. A stack is a string of function names, outermost first, with `;` between them."""

    def __init__(self, command="./program", head=()):
        super().__init__(f"X {command}", "I 1000 100000", *head)

    def trace(self, stack):
        trace = 0
        for function in stack.split(";"):
            name = self.string(function)
            module, file = self.string("/bin/program"), self.string("/src/a.c")
            frame = self.define("i", f"{name:x}0 {module:x} {name:x} {file:x} {name:x}")
            trace = self.define("t", f"{frame:x} {trace:x}")
        return trace

    def kind(self, stack, size):
        return self.define("a", f"{size:x} {self.trace(stack):x}")

    def add(self, *lines):
        self.lines.extend(lines)
        return self

    def allocate(self, stack, size, times=1):
        return self.add(*[f"+ {self.kind(stack, size):x}"] * times)

    def churn(self, stack, size, times=1):
        kind = self.kind(stack, size)
        return self.add(*[f"+ {kind:x}", f"- {kind:x} 1"] * times)

    def time(self, ms, resident_pages=0):
        return self.add(*([f"R {resident_pages:x}"] if resident_pages else []), f"c {ms:x}")

    def save(self, path, finished=True):
        last_time = next((line for line in reversed(self.lines) if line.startswith("c ")), "c 1")
        lines = [*self.lines, *(["#end exit 0"] if finished else []), last_time, ""]
        Path(path).write_text("\n".join(lines), errors="surrogateescape")
        return path


def server(leak_bytes=1000, config_bytes=2_000_000):
    """Ten seconds: a start-up load, a steady leak, churn, and one 9 MB block that lives between two clock ticks."""
    recording = TextRecording("./server --port 80")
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
