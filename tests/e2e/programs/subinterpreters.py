"""Threads make subinterpreters, allocate in them and destroy them. Prints Python's minor version."""
import importlib
import sys
import threading

interpreters = importlib.import_module("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters")
# Before 3.12 the module cannot make or destroy one while another thread does.
turn = threading.Lock() if sys.version_info < (3, 12) else threading.Semaphore(3)


def run(size):
    with turn:
        interpreter = interpreters.create()
        interpreters.run_string(interpreter, f"def inner(): return bytes({size})\ninner()")
        interpreters.destroy(interpreter)
    return bytes(800_000)


threads = [threading.Thread(target=run, args=(700_000 + number,)) for number in range(3)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
print(sys.version_info.minor)
