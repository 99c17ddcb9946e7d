"""Reads a pprof profile, and holds it to what Parca and Alloy need of one."""
import collections
import gzip
from typing import Iterator, NamedTuple


class Sample(NamedTuple):
    stack: tuple[str, ...]  # Function names, outermost first.
    addresses: tuple[int, ...]
    labels: dict[str, str]
    values: dict[str, int]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value, shift, at = value | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return value - (value >> 63 << 64), at


def _packed(data: bytes) -> Iterator[int]:
    at = 0
    while at < len(data):
        value, at = _varint(data, at)
        yield value


def _message(data: bytes) -> dict[int, list]:
    fields, at = collections.defaultdict(list), 0
    while at < len(data):
        key, at = _varint(data, at)
        value, at = _varint(data, at)
        assert key & 7 in (0, 2)
        fields[key >> 3].append(data[at:at + value] if key & 7 else value)
        at += value if key & 7 else 0
    return fields


def _number(message: dict[int, list], field: int) -> int:
    return (message[field] or [0])[0]


class Profile:
    def __init__(self, compressed: bytes) -> None:
        data = gzip.decompress(compressed)
        top = _message(data)
        strings = [text.decode() for text in top[6]]

        def text(message: dict[int, list], field: int) -> str:
            return strings[_number(message, field)]

        mappings, locations, functions = ([_message(item) for item in top[field]] for field in (3, 4, 5))
        for table in mappings, locations, functions:
            assert [_number(item, 1) for item in table] == list(range(1, len(table) + 1))
        addresses = [_number(location, 3) for location in locations]
        assert strings[0] == "" and len(set(addresses)) == len(addresses)
        for address, location in zip(addresses, locations):
            mapping = mappings[_number(location, 2) - 1]
            assert 0 < _number(mapping, 2) <= address < _number(mapping, 3)
        assert [text(_message(top[11][0]), field) for field in (1, 2)] == ["space", "bytes"]
        names = [text(functions[_number(_message(location[4][0]), 1) - 1], 2) for location in locations]

        self.size = len(data)
        self.types = [text(_message(item), 1) for item in top[1]]
        self.time_ms, self.duration_ms = _number(top, 9) // 10**6, _number(top, 10) // 10**6
        self.build_ids = {text(mapping, 5): text(mapping, 6) for mapping in mappings}
        self.comments = [strings[index] for index in top[13]]
        self.samples = []
        for sample in map(_message, top[2]):
            path = [id - 1 for id in _packed(sample[1][0])][::-1]
            self.samples.append(Sample(tuple(names[at] for at in path), tuple(addresses[at] for at in path),
                                       {text(label, 1): text(label, 2) for label in map(_message, sample[3])},
                                       dict(zip(self.types, _packed(sample[2][0]), strict=True))))
        assert len(self.by_identity()) == len(self.samples)

    def by_identity(self) -> dict[tuple, dict[str, int]]:
        """Alloy knows a sample by its addresses and labels alone."""
        return {(sample.addresses, *sorted(sample.labels.items())): sample.values for sample in self.samples}

    def total(self, value: str, function: str | None = None, **labels: str) -> int:
        return sum(sample.values[value] for sample in self.samples
                   if (not function or function in sample.stack) and labels.items() <= sample.labels.items())

    def totals(self) -> list[int]:
        return [self.total(value) for value in self.types]
