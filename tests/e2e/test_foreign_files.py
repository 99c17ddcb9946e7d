"""Files in KDE's format that other tools wrote, or that are odd. What KDE's reader opens must open here too."""
from pathlib import Path

import pytest

from harness import KDE_PRINT, PRINT, expect, needs, report, run

HEAD, MEMORY = "v 10100 2\nX ./app\n", "I 1000 1000\n"
NAMES, EVENTS = "s app\ns main\ns app.c\ni 1000 1 2 3 a\nt 1 0\n", "a 64 1\n+ 0\nc 9\n"

SOUND = {
    "bytehound": HEAD + NAMES + EVENTS,
    "time before names": HEAD + "c 0\nR 5\n" + NAMES + EVENTS,
    "attached": HEAD + "A\n" + NAMES + EVENTS,
    "version 1": "v 10000 1\nX ./app\n" + MEMORY + NAMES + EVENTS,
    "comment first": "# by a script\n\n" + HEAD + NAMES + EVENTS,
    "more fields": HEAD + NAMES + "a 64 1 7 7\n+ 0\n",
    "command like a string": HEAD + "s = 1\n" + MEMORY + NAMES + EVENTS,
}
FLAWED = {
    "unknown record": HEAD + NAMES + "Z 1 2\n" + EVENTS,
    "short record": HEAD + NAMES + "a 64\n" + EVENTS,
    "unknown allocation": HEAD + NAMES + EVENTS + "+ 5\n- 5\n",
    "unknown string": HEAD + NAMES + "i 2000 9\ni 3000 1 2 3 a\nt 3 0\na 64 2\n+ 0\n",
    "unknown address": HEAD + NAMES + "t 9 0\nt 1 0\na 64 3\n+ 0\n",
}


@pytest.mark.parametrize("name", [*SOUND, *FLAWED])
def test_it_opens_and_any_flaw_is_a_warning(name):
    Path("export.txt").write_text({**SOUND, **FLAWED}[name])
    found = report(file="export.txt")
    assert [(site["name"], site["leaked_bytes"]) for site in found["sites"]] == [("main (app.c:10)", 100)]
    assert any("could not be used" in warning for warning in found["warnings"]) == (name in FLAWED)


def test_an_export_is_complete_without_a_trailer():
    Path("export.txt").write_text(SOUND["bytehound"])
    assert report(file="export.txt")["warnings"] == []


@needs(KDE_PRINT)
@pytest.mark.parametrize("name", [*SOUND, *FLAWED])
def test_kde_agrees(name):
    Path("export.txt").write_text({**SOUND, **FLAWED}[name])
    assert "total memory leaked: 100B" in run(KDE_PRINT, "export.txt")


def test_version_0_has_addresses_in_place_of_infos():
    Path("oldest").write_text("X ./app\ns app\ns main\ni 1000 1 2\nt 1 0\n+ 64 1 a0\n+ c8 1 b0\n- a0\n- f0\n"
                              "+ 64 1 a0\nc a\n")
    for reader in (PRINT, KDE_PRINT):
        expect(["oldest"], reader, main=(3, 300))
