"""Allocates in every state that the interpreter can be in, and shuts down under threads that still do."""
import atexit
import os
import sys
import threading
import time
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
    # Python 3.10 itself can crash if it frees the interpreter while a daemon thread still waits for the GIL.
    seconds_for_daemons = 0.2 if sys.version_info < (3, 11) else 0

    def __del__(self, size=len, sleep=time.sleep):
        size(b"x" * 1000)
        if self.seconds_for_daemons:
            sleep(self.seconds_for_daemons)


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
# The daemon threads keep this module's variables alive to the end.
sys.late = Late()
atexit.register(lambda: work(10) and print("OK"))
