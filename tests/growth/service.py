"""Handles requests for a while and then idles. The argument says what it keeps."""
import functools
import json
import sys
import time

kept: list[object] = []


def leak_bodies(number: int) -> None:
    kept.append(bytes(5000 + number % 7))


def leak_small_objects(number: int) -> None:
    kept.append([(number, index + 0.5) for index in range(400)])


@functools.lru_cache(maxsize=60)
def cached(number: int) -> bytes:
    return bytes(5000 + number % 7)


def fill_cache(number: int) -> None:
    cached(number)


def main() -> None:
    keep = {"bodies": leak_bodies, "objects": leak_small_objects}.get(sys.argv[1], fill_cache)
    for number in range(300):
        json.loads(json.dumps({"id": number, "body": "x" * 2000}))
        keep(number)
        time.sleep(0.01)
    time.sleep(2)


main()
