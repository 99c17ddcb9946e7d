#!/usr/bin/python3
"""Runs a command in an emulated AArch64 machine with Debian's kernel, and ends with its status. Needs root.

The machine sees the project and a scratch folder, its TMPDIR, under the same paths as here. It has no network.
qemu-user would be faster, but has no ptrace and gets some system calls wrong.
"""
import argparse
import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Iterator

HERE = Path(__file__).resolve().parent
PROJECT = HERE.parent.parent
MEMORY = "3G"
PASSED_ON = ("HEAPTRACK_", "HOSTILE_", "PYTEST_")
COMPILERS = {"cc": "gcc", "gcc": "gcc", "c++": "g++", "g++": "g++"}
TOOLS = {**COMPILERS, **{name: name for name in ("addr2line", "ar", "nm", "objcopy", "objdump", "readelf", "strip")}}


def make_initrd(platform: Path, kernel: Path, work: Path, scratch: Path) -> Path:
    tree = work / "initrd"
    shutil.copytree(platform / "root" / "etc", tree / "etc", symlinks=True)
    (tree / "bin").mkdir()
    shutil.copy(platform / "root" / "bin" / "busybox", tree / "bin")
    (tree / "bin" / "sh").symlink_to("busybox")
    shutil.copy(HERE / "guest-init", tree / "init")
    (tree / "tools").mkdir()
    for name in TOOLS:
        shutil.copy(HERE / "guest-tool", tree / "tools" / name)
    for module in kernel.glob("*.ko"):
        shutil.copy(module, tree)
    (tree / "folders").write_text(f"project={shlex.quote(str(PROJECT))} scratch={shlex.quote(str(scratch))}\n")
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    initrd = work / "initrd.cpio"
    initrd.write_bytes(subprocess.run(["cpio", "--quiet", "-o", "-H", "newc"], input=names.encode(), cwd=tree,
                                      check=True, stdout=subprocess.PIPE).stdout)
    return initrd


def write_command(words: list[str], scratch: Path) -> None:
    variables = {"PATH": "/tools:/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8", "TMPDIR": str(scratch),
                 "EMULATOR_SCRATCH": str(scratch), "PYTHONDONTWRITEBYTECODE": "1", "HEAPTRACK_PATIENCE": "10",
                 "HOSTILE_PATIENCE_SECONDS": "300",
                 **{name: value for name, value in os.environ.items() if name.startswith(PASSED_ON)}}
    variables.pop("HEAPTRACK_INTERPRETERS", None)
    folder = Path.cwd() if Path.cwd().is_relative_to(PROJECT) else scratch
    command = shlex.join(["env", "-i", *(f"{name}={value}" for name, value in variables.items()), *words])
    (scratch / "command").write_text(f"cd {shlex.quote(str(folder))} && {command}\necho $? >{scratch}/status\n")


@contextlib.contextmanager
def started(*command: object, quiet: bool = False) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen([str(word) for word in command], stdin=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL if quiet else None) as process:
        try:
            yield process
        finally:
            process.terminate()


def share(stack: contextlib.ExitStack, tag: str, folder: Path, cache: str, work: Path) -> list[str]:
    """Starts a file server for the folder, and returns qemu's options for it."""
    socket = work / f"{tag}.socket"
    server = stack.enter_context(started(
        "/usr/lib/qemu/virtiofsd", f"--socket-path={socket}", "--rlimit-nofile=0",
        "-o", f"source={folder},cache={cache},sandbox=chroot", quiet=True))
    while not socket.exists():
        if server.poll() is not None:
            sys.exit(f"cannot share {folder}: virtiofsd ended with status {server.returncode}; it needs root")
        time.sleep(0.01)
    return ["-chardev", f"socket,id={tag},path={socket}", "-device", f"vhost-user-fs-pci,chardev={tag},tag={tag}"]


def run_tool(request: Path, root: Path) -> None:
    """Answers one call of guest-tool."""
    folder, name, *words = os.fsdecode(request.read_bytes()).split("\0")[:-1]
    request.unlink()
    # The machine's own libraries are under the root here.
    words = [f"{root}{word}" if word.startswith(("/usr/", "/lib/")) else word for word in words]
    command = [f"aarch64-linux-gnu-{TOOLS[name]}", *([f"--sysroot={root}"] if name in COMPILERS else []), *words]
    with (request.with_suffix(".in").open() as source, request.with_suffix(".out").open("w") as out,
          request.with_suffix(".err").open("w") as err):
        status = subprocess.run(command, cwd=folder if os.path.isdir(folder) else "/", stdin=source, stdout=out,
                                stderr=err).returncode
    request.with_suffix(".done").write_text(f"{status}\n")
    request.with_suffix(".done").rename(request.with_suffix(".status"))


def emulate(platform: Path, pages: str, words: list[str], work: Path) -> int:
    kernel, scratch = platform / f"kernel-{pages}", work / "tmp"
    for folder in scratch, scratch / "requests":
        folder.mkdir()
        folder.chmod(0o1777)
    work.chmod(0o755)
    write_command(words, scratch)
    with contextlib.ExitStack() as stack:
        machine = stack.enter_context(started(
            platform / "qemu" / "usr" / "bin" / "qemu-system-aarch64", "-nodefaults",
            # With a thread for each processor, qemu may go on running an instruction that a hook has replaced.
            "-accel", "tcg,thread=single",
            "-M", "virt", "-cpu", "max,pauth-impdef=on,sve256=on", "-smp", 2, "-m", MEMORY,
            "-object", f"memory-backend-memfd,id=memory,size={MEMORY},share=on", "-machine", "memory-backend=memory",
            "-display", "none", "-monitor", "none", "-serial", "stdio", "-nic", "none", "-no-reboot",
            *share(stack, "usr", platform / "root" / "usr", "always", work),
            *share(stack, "project", PROJECT, "auto", work), *share(stack, "scratch", scratch, "auto", work),
            "-kernel", kernel / "vmlinuz", "-initrd", make_initrd(platform, kernel, work, scratch),
            "-append", "console=ttyAMA0 loglevel=1 panic=-1 cryptomgr.notests mitigations=off nokaslr"))
        while machine.poll() is None:
            for request in (scratch / "requests").glob("*.words"):
                run_tool(request, platform / "root")
            time.sleep(0.02)
    if not (scratch / "status").exists():
        sys.exit("the emulated machine stopped before the command ended")
    return int((scratch / "status").read_text())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", type=Path, default=PROJECT / "build" / "platforms" / "aarch64",
                        help="the folder that install-aarch64 has filled")
    parser.add_argument("--pages", choices=("4k", "16k"), default="4k", help="the kernel's page size")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not options.command:
        parser.error("give a command to run")
    if not (options.platform / "installed").exists():
        parser.error(f"{options.platform} is not installed; run scripts/test-platforms aarch64")
    with tempfile.TemporaryDirectory(prefix="arm") as work:
        return emulate(options.platform.resolve(), options.pages, options.command, Path(work))


if __name__ == "__main__":
    sys.exit(main())
