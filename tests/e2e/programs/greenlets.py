"""Greenlets that run on after others have overwritten the frames from which they were started."""
from greenlet import greenlet

kept = []
main = greenlet.getcurrent()


def worker():
    main.switch()
    kept.append(bytes(50_000))
    main.switch()


def deeply(depth, action):
    return action() if depth == 0 else list(map(deeply, [depth - 1], [action]))


workers = [greenlet(worker) for _ in range(20)]
for depth, each in enumerate(workers):
    deeply(depth, each.switch)
for each in workers:
    deeply(30, each.switch)
