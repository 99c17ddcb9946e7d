"""A thread calls back into Python from a signal's stack, which lies above its own."""
import ctypes as c
import mmap
import signal
import threading

SA_ONSTACK = 0x08000000
libc = c.CDLL(None)
# Mappings grow downwards, so this one is above the stack of a later thread.
room = mmap.mmap(-1, 1 << 20)


@c.CFUNCTYPE(None, c.c_int)
def handle(_number):
    bytes(700_000)


def interrupted():
    libc.sigaltstack((c.c_size_t * 3)(c.addressof(c.c_char.from_buffer(room)), 0, len(room)), None)
    action = (c.c_size_t * 19)(c.cast(handle, c.c_void_p).value)
    action[17] = SA_ONSTACK
    libc.sigaction(signal.SIGUSR1, action, None)
    libc.gsignal(signal.SIGUSR1)


threading.Thread(target=interrupted).start()
