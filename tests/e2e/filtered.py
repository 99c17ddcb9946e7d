"""Usage: filtered.py allow|kill|kill-for-code CALL,CALL... PROGRAM [ARGUMENT]...

Runs a program under a seccomp filter that is made by libseccomp, as systemd's are. It kills for all calls but these, or
for these alone, or for these when their third argument has PROT_EXEC."""
import ctypes
import os
import struct
import sys

KILL_PROCESS, ALLOW = ctypes.c_uint32(0x80000000), ctypes.c_uint32(0x7fff0000)
MASKED_EQUAL, PROT_EXEC = 7, 4
FOR_CODE = struct.pack("IIQQ", 2, MASKED_EQUAL, PROT_EXEC, PROT_EXEC)
libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_init.restype = ctypes.c_void_p


def number_of(call: str) -> int:
    """Negative for a call that this processor lacks."""
    return int(libseccomp.seccomp_syscall_resolve_name(call.encode()))


def main(mode: str, calls: str, *command: str) -> None:
    default, listed = (KILL_PROCESS, ALLOW) if mode == "allow" else (ALLOW, KILL_PROCESS)
    rules = ctypes.c_void_p(libseccomp.seccomp_init(default))
    for number in map(number_of, calls.split(",")):
        count = int(mode == "kill-for-code")
        assert number < 0 or libseccomp.seccomp_rule_add_array(rules, listed, number, count, FOR_CODE) == 0
    assert libseccomp.seccomp_load(rules) == 0
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
