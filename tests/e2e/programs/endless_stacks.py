"""Allocates from ever new stacks. A block that it keeps has 100000 bytes, plus the first 12 turns of its stack."""
import ctypes
import random
from typing import Callable

STEPS = 30
libc = ctypes.CDLL(None)
Action = Callable[[int], object]


def left(path: int, step: int, action: Action) -> object:
    return turn(path, step, action)


def right(path: int, step: int, action: Action) -> object:
    return turn(path, step, action)


def turn(path: int, step: int, action: Action) -> object:
    return action(path) if step == STEPS else (right if path >> step & 1 else left)(path, step + 1, action)


def keep(path: int) -> object:
    return libc.malloc(100000 + path % 4096)


random.seed(1)
for count in range(9000):
    turn(random.getrandbits(STEPS), 0, lambda path: bytes(1000))
    if count % 300 == 0:
        turn(random.getrandbits(STEPS), 0, keep)
