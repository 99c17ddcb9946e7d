"""Builds objects of many kinds, writes what Python itself says that they refer to, and waits to be looked at."""
import collections
import functools
import gc
import json
import os
import weakref

gc.disable()


class Reply:
    def __init__(self, number):
        self.body = "y" * 2000 + str(number)


class Slotted:
    __slots__ = ("left", "right", "__weakref__")


class Text(str):
    pass


class Row(tuple):
    pass


class Table(dict):
    pass


class Garbage:
    pass


class Server:
    registry = {"größe": [Slotted(), bytes(3_000_000)], -7: bytes(1_500_000)}


def generate(held):
    yield held


def make_zoo():
    slotted, opened, replaced = Slotted(), Reply(0), Reply(1)
    text, row, table = Text("t" * 99), Row([[], {}]), Table(a=[])
    slotted.left, slotted.right = [1.5], {frozenset([2.5]): {3.5, (4.5, [0].append)}}
    vars(opened)["more"] = [slotted]
    replaced.__dict__ = {"other": []}
    text.note, row.note, table.note = [], [], []
    # An array whose second item is a type looks like an object.
    return [slotted, opened, replaced, text, row, table, [None, int], [text, float, row], set(map(float, range(99))),
            collections.OrderedDict(a=[]), collections.defaultdict(list, b=[]), collections.deque([[], []]),
            functools.partial(print, [], end=[]), generate(bytes(900_000)), lambda: slotted, ValueError([]),
            os.stat("."), bytearray(5000), memoryview(bytearray(600)), slice([], [], []), iter([[]]), "é" * 700,
            1 << 9000]


def write_referents():
    """A child does it, so that the parent's heap stays as it is described."""
    objects = gc.get_objects()
    rows = [[id(each), type(each).__name__, [id(target) for target in gc.get_referents(each)]]
            for each in objects + [each for each in ZOO if not gc.is_tracked(each)]]
    with open("referents.json", "w") as file:
        json.dump({"objects": rows, "zoo": [id(each) for each in ZOO]}, file)


def main():
    pending = [bytes(2_000_000)]
    garbage = Garbage()
    garbage.itself, garbage.load = garbage, bytes(1_000_000)
    del garbage
    if not os.fork():
        write_referents()
        os._exit(0)
    os.wait()
    os.write(1, b"READY\n")
    while os.read(0, 1):
        CACHE.update({str(number): Reply(number) for number in range(1000)})
        os.write(1, b"GROWN\n")
    os._exit(len(pending) - 1)


CACHE = {number: Reply(number) for number in range(5000)}
WATCHERS = [weakref.ref(reply) for reply in CACHE.values()]
ZOO = make_zoo()
main()
