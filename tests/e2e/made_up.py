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


class Recording:
    """A frame is "function", "function file:line" or "function file:line module". Stacks are outermost first."""

    def __init__(self, *head):
        self.definitions = ["v 10400 3", "#format 1", "X ./made-up", "I 1000 10000", "#process 2a 1 0", *head]
        self.ids = collections.defaultdict(dict)
        self.sizes, self.chunks = [], []
        self.events, self.index = [], []
        self.touched = collections.defaultdict(lambda: [0, 0, 0])
        self.live = self.high = self.now = 0

    def _define(self, record, fields, first=1):
        ids = self.ids[record]
        if fields not in ids:
            ids[fields] = len(ids) + first
            self.definitions.append(f"{record} {fields}")
        return ids[fields]

    def string(self, text):
        return self._define("s", f"{len(text.encode(errors='surrogateescape')):x} {text}") if text else 0

    def _address(self, frame):
        if isinstance(frame, int):
            return self._define("i", f"{frame:x} {self.string('/lib/libstripped.so'):x}")
        function, place, module = frame if isinstance(frame, tuple) else (frame.split() + ["", ""])[:3]
        file, _, line = (place or "app.c:1").partition(":")
        names = f"{self.string(module or '/bin/app'):x} {self.string(function):x} {self.string(file):x}"
        return self._define("i", f"1000 {names} {int(line):x}")

    def trace(self, *stack):
        trace = 0
        for frame in stack:
            trace = self._define("t", f"{self._address(frame):x} {trace:x}")
        return trace

    def kind(self, size, *stack, thread="app", sampled=None):
        estimate = f" {sampled[0]:x} {sampled[1]:x}" if sampled else ""
        kind = self._define("a", f"{size:x} {self.trace(*stack):x} {self.string(thread):x}{estimate}", first=0)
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
        self.chunks.append((compress(self.definitions) if self.definitions else b"") +
                           struct.pack("<III", 0x184d2a5a, len(index) + 4, len(events)) + index + events)
        self.definitions, self.events, self.index = [], [], []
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
