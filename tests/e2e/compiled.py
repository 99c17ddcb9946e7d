"""Keeps the programs that tests compile, since many tests, and the second run of some files, need the same ones."""
import hashlib
import os
import re
import shutil
from pathlib import Path

# Flags that name no file of the test's own, and make none but the program.
SELF_CONTAINED = re.compile(r"-([DOlmw]|f(?!profile)|std=|static)[^/]*|-Wl,[^/.=]*|-(g\d?|shared|no-pie|pie|rdynamic)")


def version_of(path):
    facts = os.stat(path)
    return str(path), facts.st_size, facts.st_mtime_ns


def place_of(cache, compiler, source, flags, header_folders):
    """Where the result is kept, or None if it may depend on more than we know."""
    found = shutil.which(compiler)
    if not found or not all(SELF_CONTAINED.fullmatch(str(flag)) for flag in flags):
        return None
    headers = [header for folder in header_folders for header in sorted(folder.glob("*.h"))]
    return cache / hashlib.sha256(repr([flags, *map(version_of, [found, source, *headers])]).encode()).hexdigest()


def keep(program, place):
    """Other tests run meanwhile, and must never see half a file."""
    place.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(f"{place}.{os.getpid()}")
    shutil.copy(program, draft)
    draft.rename(place)
