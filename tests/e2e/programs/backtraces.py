"""Allocates blocks of distinct sizes from many kinds of frames, and prints each size with Python's own backtrace."""
import asyncio
import ctypes
import itertools
import json
import sys
import threading

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
SIZES = itertools.count(700_001, 2)
NAME = "co_qualname" if sys.version_info >= (3, 11) else "co_name"


def backtrace():
    frame, found = sys._getframe(1), []
    while frame:
        found.insert(0, [getattr(frame.f_code, NAME), frame.f_code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return found


def probe(*_):
    """ctypes releases the GIL for the call."""
    size = next(SIZES)
    print(json.dumps([size, (LIBC.free(ctypes.c_void_p(LIBC.malloc(size))), backtrace())[1]]))
    return 0


class Größe:
    def __init__(self):
        self.日本語()

    def 日本語(self):
        self.𠮷()

    def 𠮷(self):
        probe()


def recurse(depth):
    return sorted([1], key=lambda _: recurse(depth - 1)) if depth else probe()


def generate():
    for _ in range(3):
        yield probe()


def delegate():
    yield from generate()


async def task():
    await asyncio.sleep(0)
    probe()


async def tasks():
    await asyncio.gather(task(), task())


probe()
for _ in range(20):
    Größe()
recurse(30)
list(delegate())
asyncio.run(tasks())
thread = threading.Thread(target=probe)
thread.start()
thread.join()

# Lines that lie far apart, go backwards, and are traced.
sys.settrace(lambda *_: None)
exec(compile("for _ in range(2):" + "\n" * 5000 + " probe(" + "1 + len(''),\n" * 300 + "probe())", "far", "exec"))
sys.settrace(None)

# New code takes the address of old code, and is too small to come from malloc.
template = compile("probe()", "template", "exec")
for i in range(200):
    exec(template.replace(co_filename=f"généré{i}.py", co_firstlineno=i + 1, **{NAME: f"name{i}"}))
