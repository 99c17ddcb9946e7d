"""Allocates blocks of distinct sizes, each by a path that differs a little from the previous one. The same Python
frames come back at the same addresses under other callers, other native frames and other code."""
import ctypes
import functools
import random
import sys

sys.setrecursionlimit(5000)
CALLBACK = ctypes.CFUNCTYPE(None, ctypes.c_int)
# Enough to pass the limit for Python frames, but not that for native ones, which 3.10 needs for each call.
LEVELS = 400 if sys.version_info >= (3, 11) else 40
size = 10_000


def step(depth):
    global size
    if depth == len(path):
        size += 1
        bytes(size)
    else:
        path[depth](depth + 1)


def call(depth):
    step(depth)


def call_elsewhere(depth):
    step(depth)


class Constructor:
    def __init__(self, depth):
        step(depth)


def generate(depth):
    try:
        yield step(depth)
    except KeyError:
        yield step(depth)


def delegate(depth):
    yield from generate(depth)


def throw(depth):
    generator = delegate(depth)
    next(generator)
    generator.throw(KeyError())


def recurse(depth, levels=LEVELS):
    recurse(depth, levels - 1) if levels else step(depth)


def rename(depth):
    type(call)(call.__code__.replace(co_filename=FILES[size % 3]), globals())(depth)


FILES = ["first.py", "second.py", "third.py"]
WAYS = [step, call, call_elsewhere, Constructor, functools.partial(step), functools.partial(call), CALLBACK(step),
        CALLBACK(call), functools.lru_cache(0)(step), lambda depth: next(generate(depth))]
RARE_WAYS = [throw, recurse, rename]
path = [rename]
for _ in range(100):
    step(0)
random.seed(1)
path = [step] * 6
for _ in range(2000):
    one, other = random.randrange(len(path)), random.randrange(len(path))
    if random.random() < 0.5:
        path[one], path[other] = path[other], path[one]
    else:
        path[one] = random.choice(WAYS if random.random() < 0.9 else RARE_WAYS)
    step(0)
