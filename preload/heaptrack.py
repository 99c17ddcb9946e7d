"""Lets a Python program mark moments, pause the recording and read its own figures while heaptrack records it.

When nothing records it, every figure is 0, there are no lines, and no other library is loaded. So it can stay in
production code, where it starts to answer after an attach.
"""
from __future__ import annotations

import contextlib
import gc
import os
import threading
from typing import Any, Iterator, NamedTuple

__all__ = ["Cost", "Line", "Window", "clear", "lines", "mark", "measure", "pause", "paused", "quiet", "recording",
           "resume", "total_bytes_allocated", "total_bytes_freed"]

# As in common/protocol/wire.h.
_MORE, _TOTALS, _LOCATIONS, _CLEAR, _START, _OPEN_WINDOW, _CLOSE_WINDOW = range(7)
_ANSWER_BYTES = 4096
_WINDOW_SLOTS = 16


class Line(NamedTuple):
    """The blocks that one line has allocated. Its location is "file:line", or "[native]" where no line was running."""

    location: str
    live_bytes: int
    allocations: int
    frees: int


class Cost(NamedTuple):
    """The part of a window's figure that one line allocated. If that is a library's, `own_line` is the innermost line
    of the program's own that led there; otherwise it is the same line. It is None where there is no such line."""

    location: str
    own_line: str | None
    bytes: int
    blocks: int


_library: Any = None
_answer_room: Any = None
_asking = threading.RLock()
_pauses = 0


def _after_fork() -> None:
    global _asking
    _asking = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _is_mapped() -> bool:
    try:
        with open("/proc/self/maps", "rb") as maps:
            return any(b"memfd:heaptrack" in line or b"libheaptrack_preload" in line for line in maps)
    except OSError:
        return False


def _bind() -> bool:
    """Looks for heaptrack's library, which may arrive at any time by an attach."""
    global _library, _answer_room
    if _library is None and _is_mapped():
        import ctypes
        try:
            library = ctypes.PyDLL("libheaptrack_preload.so", os.RTLD_LAZY | os.RTLD_NOLOAD)
        except OSError:
            return False  # It is only mapped as a file, or the loader is still at work on it.
        for name, result in (("ask", ctypes.c_size_t), ("set_quiet", ctypes.c_int), ("mark", None), ("pause", None),
                             ("resume", None)):
            getattr(library, f"heaptrack_{name}").restype = result
        # Another thread may have got here first, and be reading an answer.
        with _asking:
            _answer_room = ctypes.create_string_buffer(_ANSWER_BYTES)
            _library = library
    return _library is not None


def _ask(question: int) -> bytes:
    """The collector's answer, which is empty when nothing is being recorded."""
    if not _bind():
        return b""
    # The collector keeps the rest of a long answer only until the next question.
    with _asking:
        parts = []
        while length := _library.heaptrack_ask(question, _answer_room):
            parts.append(_answer_room[:length])
            if length < _ANSWER_BYTES:
                break
            question = _MORE
        return b"".join(parts)


def _ask_figures(question: int) -> list[str]:
    return os.fsdecode(_ask(question)).split("\n")[:-1] if recording() else []


def _is_ours(location: str) -> bool:
    return location.rpartition(":")[0] == _is_ours.__code__.co_filename


def recording() -> bool:
    """Whether heaptrack is recording this process, and can give it figures."""
    return bool(_ask(_START))


def mark(name: object) -> None:
    """Names this moment, for the timeline and for heaptrack-print's --from and --to."""
    if _bind():
        _library.heaptrack_mark(str(name).encode(errors="backslashreplace").replace(b"\0", b"?"))


def pause() -> None:
    """Leaves out the allocations of all threads until resume(). Frees of recorded blocks still count."""
    if _bind():
        _library.heaptrack_pause()


def resume() -> None:
    """Ends a pause."""
    if _bind():
        _library.heaptrack_resume()


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Pauses for the length of a `with` block. Of blocks that overlap, the last to end resumes."""
    global _pauses
    with _asking:
        _pauses += 1
        pause()
    try:
        yield
    finally:
        with _asking:
            _pauses -= 1
            if not _pauses:
                resume()


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Leaves out this thread's allocations for the length of a `with` block."""
    was_quiet = _library.heaptrack_set_quiet(1) if _bind() else None
    try:
        yield
    finally:
        if was_quiet is not None:
            _library.heaptrack_set_quiet(was_quiet)


def lines(min_bytes: int = 0) -> list[Line]:
    """Each line that has allocated and has at least that many live bytes, the one with most first."""
    rows = (row.split(" ", 5) for row in _ask_figures(_LOCATIONS))
    found = (Line(row[5], int(row[0]), int(row[1]), int(row[2])) for row in rows if not _is_ours(row[5]))
    return sorted((line for line in found if line.live_bytes >= min_bytes), key=lambda line: -line.live_bytes)


def _total(index: int) -> int:
    return sum(int(row.split()[index]) for row in _ask_figures(_TOTALS))


def total_bytes_allocated() -> int:
    """The sum over all lines. Counting starts, with the blocks that are live, when a figure is first asked for."""
    return _total(0)


def total_bytes_freed() -> int:
    """The part of total_bytes_allocated() that has been freed."""
    return _total(1)


def clear() -> None:
    """Starts lines() and the totals afresh: they no longer count older blocks. The recording keeps everything."""
    _ask_figures(_CLEAR)


class Window:
    """What all threads did to the heap during a `with` block. The figures are there once it has ended.

    measured    Whether heaptrack recorded all of it. If not, the figures are 0.
    kept        The bytes that were allocated within it, and still live at its end.
    rise        Its peak, less what was live at its start.
    kept_lines  Which lines allocated what was kept, largest first.
    peak_lines  Which lines allocated, within it, what was live at its peak.
    """

    def __init__(self, collect: bool) -> None:
        self.measured = False
        self.kept = self.rise = 0
        self.kept_lines: list[Cost] = []
        self.peak_lines: list[Cost] = []
        self._collect = collect
        self._slot = b""
        self._pid = 0

    def __enter__(self) -> Window:
        if self._pid:
            raise RuntimeError("a heaptrack window is for one use: call measure() again")
        self._pid = os.getpid()
        if recording():
            if self._collect:
                gc.collect()
            self._slot = _ask(_OPEN_WINDOW)
            if not self._slot and recording():
                raise RuntimeError(f"more than {_WINDOW_SLOTS} heaptrack windows are open: end some first")
        return self

    def __exit__(self, *_: object) -> None:
        # A forked child has a recording of its own, in which the window was never opened.
        if not self._slot or self._pid != os.getpid():
            return
        try:
            if self._collect:
                gc.collect()
        finally:
            answer = _ask(_CLOSE_WINDOW + self._slot[0])
        if answer:
            self._take(os.fsdecode(answer).split("\n")[:-1])

    def _take(self, answer: list[str]) -> None:
        for row, own_line in zip(answer[1::2], answer[2::2]):
            *figures, location = row.split(" ", 4)
            kept_bytes, kept_blocks, peak_bytes, peak_blocks = map(int, figures)
            if _is_ours(location):
                continue
            if kept_bytes:
                self.kept_lines.append(Cost(location or "[native]", own_line or None, kept_bytes, kept_blocks))
            if peak_bytes:
                self.peak_lines.append(Cost(location or "[native]", own_line or None, peak_bytes, peak_blocks))
        for costs in (self.kept_lines, self.peak_lines):
            costs.sort(key=lambda cost: -cost.bytes)
        self.kept = sum(cost.bytes for cost in self.kept_lines)
        self.rise = int(answer[0])
        self.measured = True


def measure(*, collect: bool = True) -> Window:
    """A window for a `with` block. Unless `collect` is false, garbage is collected at both of its ends, so that cycles
    that merely await the collector do not count as kept."""
    return Window(collect)
