"""Allocates in every state that the interpreter can be in, and shuts down under threads that still do."""
import atexit
import os
import sys
import threading
import tracemalloc
import zlib


def work(rounds):
    return sum(len(eval(f"lambda: 'x' * {700 + i}")()) for i in range(rounds))


def compress_for_ever():
    while True:
        zlib.decompress(zlib.compress(b"abc" * 1000))


def overflow(text):
    overflow(text + "x")


def trace(*_):
    return trace


class Late:
    def __del__(self, size=len):
        size(b"x" * 1000)


child = os.fork()
if not child:
    sys.exit(not work(100))
assert os.waitpid(child, 0)[1] == 0
sys.setrecursionlimit(3000)
try:
    overflow("x" * 700)
except RecursionError:
    work(1)
sys.settrace(trace)
tracemalloc.start()
work(100)
tracemalloc.stop()
sys.settrace(None)
for _ in range(3):
    threading.Thread(target=compress_for_ever, daemon=True).start()
threads = [threading.Thread(target=work, args=(300,)) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
late = Late()
atexit.register(lambda: work(10) and print("OK"))
