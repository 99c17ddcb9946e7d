"""Throws exceptions into generators and coroutines that are waiting for others, whose frames then join the stack."""
import asyncio
import ctypes
import threading


def catch():
    try:
        yield
    except KeyError:
        yield bytes(700_000)


def delegate(generator):
    yield from generator


def throw():
    generator = delegate(delegate(catch()))
    next(generator)
    generator.throw(KeyError())


def call_back():
    ctypes.CFUNCTYPE(None)(throw)()


async def wait(levels):
    if levels:
        return await wait(levels - 1)
    try:
        await asyncio.sleep(10)
    finally:
        bytes(600_000)


async def cancel():
    task = asyncio.create_task(wait(5))
    await asyncio.sleep(0)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


call_back()
# New threads get their states from memory that has been written to.
[b"x" * 600 for _ in range(2000)]
for _ in range(20):
    thread = threading.Thread(target=lambda: asyncio.run(cancel()))
    thread.start()
    thread.join()
print("done")
