"""Reads and writes the stream of calls as docs/replay.md describes it, with none of the product's code."""
import struct
import subprocess
from pathlib import Path

REPLAY_MAGIC, INDEX_MAGIC, PACKED_MAGIC = 0x184d2a5b, 0x184d2a5a, 0x184d2a5c
ALLOCATIONS = ["malloc", "calloc", "realloc_null", "new", "aligned", "new_aligned"]
MALLOC, FREE, REALLOC, LANE, NEW_THREAD = 0, 6, 8, 10, 11


def zstd(data, *flags):
    return subprocess.run(["zstd", "-qc", *flags], input=data, stdout=subprocess.PIPE, check=True).stdout


def frame_end(data, at):
    magic, length = struct.unpack_from("<II", data, at)
    if magic in (REPLAY_MAGIC, INDEX_MAGIC, PACKED_MAGIC):
        return at + 8 + length
    flags = data[at + 4]
    single_segment = flags >> 5 & 1
    at += 5 + (not single_segment) + (single_segment, 2, 4, 8)[flags >> 6]
    while True:
        block = int.from_bytes(data[at:at + 3], "little")
        at += 3 + (1 if block >> 1 & 3 == 1 else block >> 3)
        if block & 1:
            return at + (flags & 4)


def numbers_of(file):
    data, at, frames = Path(file).read_bytes(), 0, b""
    while at < len(data):
        end = frame_end(data, at)
        if struct.unpack_from("<I", data, at)[0] == REPLAY_MAGIC:
            frames += data[at + 9:end]
        at = end
    value = shift = 0
    for byte in zstd(frames, "-d"):
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield value
            value = shift = 0


class Slots(dict):
    size, next = 1 << 14, 0

    def take(self, value):
        while self.next in self or self.next == self.size:
            if self.next < self.size:
                self.next += 1
            elif len(self) <= self.size // 2:
                self.next = 0
            else:
                self.size += self.size // 4 // 64 * 64
        self[self.next] = value
        self.next += 1
        return self.next - 1


def threads_of(file):
    """Each thread's calls: (function, size, alignment), ("realloc", size, old size) or ("free", old size, 0)."""
    threads, lanes, slots, lane, taken, named = [], {}, Slots(), 0, 0, 0
    numbers = numbers_of(file)
    for head in numbers:
        op, value = head & 15, head >> 4
        if op < FREE:
            taken = slots.take(value)
            lanes[lane].append((ALLOCATIONS[op], value, 1 << next(numbers) if op >= 4 else 0))
        elif op < LANE:
            slot = (named if op & 1 else taken) + (value >> 1 ^ -(value & 1))
            named = named if slot == taken else slot
            old_size = slots.pop(slot)
            if op >= REALLOC:
                slots[slot] = next(numbers)
            lanes[lane].append(("realloc", slots[slot], old_size) if op >= REALLOC else ("free", old_size, 0))
        elif op == LANE:
            lane = value
        elif op == NEW_THREAD:
            lanes[lane] = []
            threads.append(lanes[lane])
    return threads


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def record(op, value=0):
    return varint(value << 4 | op)


def write(records, file="rec.zst", version=1):
    def skippable(magic, payload):
        return struct.pack("<II", magic, len(payload)) + payload

    events = zstd(b"#end exit 0\nc 1\n")
    Path(file).write_bytes(zstd(b"v 10400 3\n#format 1\n") + skippable(REPLAY_MAGIC, bytes([version]) + zstd(records)) +
                           skippable(INDEX_MAGIC, struct.pack("<I", len(events)) + zstd(b"#end exit 0\nc 1 0 0\n")) +
                           events)
