"""A container that holds nothing but an old glibc. For the platform_*.py files, which scripts/test-platforms runs with
a `cc` that builds for that glibc."""
import os
import shutil
from pathlib import Path

import harness as h

ROOT = Path("root")
# The folder /work inside is the test's own folder, so both sides know a file by the same relative name.
ENTER = """mount --bind root root; mount --bind . root/work; mount --rbind /dev root/dev; mount -t proc proc root/proc
for folder in $SHARED; do mkdir -p "root$folder"; mount --bind -o ro "$folder" "root$folder"; done
exec unshare --root=root --wd=/work "$@" """


def make():
    libraries = Path(h.run("cc", "-print-sysroot").strip()) / "lib64"
    for name in "lib64", "dev", "proc", "tmp", "work":
        (ROOT / name).mkdir(parents=True)
    (ROOT / "lib").symlink_to("lib64")
    for pattern in "ld-*", *(f"lib{name}[.-]*" for name in ("c", "dl", "m", "pthread", "resolv", "rt", "util")):
        for file in libraries.glob(pattern):
            shutil.copy(file, ROOT / "lib64", follow_symlinks=False)
    for folder in ROOT / "tmp", Path():
        folder.chmod(0o1777)


def build(source, *flags):
    """The program uses the loader and the libraries of whichever root it runs in."""
    loader = next(ROOT.glob("lib64/ld-linux*")).relative_to(ROOT)
    return f"./{h.build(source, '-w', *flags, f'-Wl,--dynamic-linker=/{loader}').name}"


def entering(*namespaces, shared=()):
    """The start of a command that runs the rest inside, where the shared folders are under their paths here."""
    folders = " ".join(map(os.fspath, shared))
    return ("env", f"SHARED={folders}", "unshare", "--mount", *namespaces, "sh", "-ec", ENTER, "sh")
