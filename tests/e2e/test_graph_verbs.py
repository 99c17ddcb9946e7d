"""The verbs of heaptrack-graph, on real Ruby dumps and on small made-up ones with known answers."""
import gzip
import json
import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

import harness as h
from graphs import ask, counts


def path_names(report, index=0):
    return [step["name"] for step in report["paths"][index]["steps"]]


def write_dump(path, roots, objects):
    """Objects are {number: (class, bytes, references)}. Returns the path."""
    def address(number):
        return hex(0x10000 + 40 * number)

    classes = {name: hex(0x1000 + 40 * i) for i, name in enumerate(sorted({kind for kind, _, _ in objects.values()}))}
    records = [{"type": "ROOT", "root": "vm", "references": [*classes.values(), *map(address, roots)]}]
    records += [{"address": address(number), "type": "OBJECT", "class": classes[kind], "memsize": size,
                 "references": list(map(address, references))} for number, (kind, size, references) in objects.items()]
    records += [{"address": at, "type": "CLASS", "name": name, "memsize": 0} for name, at in classes.items()]
    Path(path).write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    return path


@pytest.fixture(scope="module")
def dumps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dumps")
    files = folder / "before.json", folder / "after.json"
    subprocess.run(["ruby", h.PROGRAMS / "ruby_dumps.rb", *files], check=True, timeout=120)
    return files


@pytest.fixture
def diamond():
    """Top holds two Sides, which share a Bottom. A cycle of two is lost, and holds a third."""
    return write_dump("diamond.json", [0], {
        0: ("Top", 1, [1, 2]), 1: ("Side", 10, [3]), 2: ("Side", 20, [3]), 3: ("Bottom", 100, []),
        4: ("Tail", 4000, []), 5: ("Ring", 1000, [6]), 6: ("Ring", 1000, [5, 4])})


@h.needs("ruby")
class TestRubyDumps:
    def test_every_line_is_read_and_counted_under_its_class(self, dumps):
        stats, text = ask("stats", dumps[1]), dumps[1].read_bytes()
        found = counts(stats)
        assert stats["count"] == len(re.findall(rb'(?m)^{"address":"0x\w+", "type":"(?!SHAPE)', text))
        assert stats["bytes"] == sum(map(int, re.findall(rb'(?m)^(?!.*"type":"SHAPE").*"memsize":(\d+)', text)))
        assert (stats["skipped_lines"], stats["warnings"]) == (0, [])
        assert (found["Message"], found["Special"], found["Bräu"]) == (2100, 5, 1)
        assert found["IMEMO iseq"] == text.count(b'"imemo_type":"iseq"')
        assert [count for name, count in found.items() if name.endswith(" < Special")] == [1]

    def test_unescaped_file_names_are_sites(self, dumps):
        sites = counts(ask("stats", dumps[1], "Special", "--by", "site"))
        assert {'odd "name".rb:1 (new)', "two\nlines.rb:1 (new)", "back\\:1 (new)"} <= set(sites)

    def test_generations_see_through_reused_addresses(self, dumps):
        found = ask("diff", *dumps)
        message, = (row for row in found["types"] if row["name"] == "Message")
        assert (message["count"], message["gone_count"], found["warnings"]) == (2100, 100, [])
        assert "wrong order" in ask("diff", *reversed(dumps))["warnings"][0]

    def test_diff_warns_without_generations(self):
        h.run("ruby", h.PROGRAMS / "ruby_dumps.rb", "before.json", "after.json", "untraced")
        assert "no generations" in h.Process(h.GRAPH, "diff", "before.json", "after.json").succeeds().err

    def test_why_and_border_name_the_holder(self, dumps):
        why = ask("why", dumps[1], "Message")
        assert path_names(why)[-3:] == ["Mailbox (class)", "Array", "Message"] and why["paths"][0]["count"] >= 2099
        assert path_names(ask("why", dumps[1], "Mailbox"))[-1] == "Mailbox (class)"
        holder = ask("border", *dumps)["holders"][0]
        assert (holder["name"], holder["under"], holder["references"]) == ("Array", "Mailbox (class)", 2100)
        assert holder["count"] == 4200

    def test_compressed_piped_and_saved_dumps_agree(self, dumps):
        expected = ask("retained", dumps[1])
        Path("dump.gz").write_bytes(gzip.compress(dumps[1].read_bytes(), 1))
        h.run("zstd", dumps[1], "-o", "dump.zst")
        h.run(h.GRAPH, "export", dumps[1], "-o", "dump.graph")
        assert [ask("retained", file) for file in ("dump.gz", "dump.zst", "dump.graph")] == [expected] * 3
        with open("dump.gz") as piped:
            assert json.loads(h.run(h.GRAPH, "retained", "-", "--json", stdin=piped)) == expected

    def test_cut_dumps_say_so(self, dumps):
        text = dumps[1].read_bytes()
        Path("cut.json").write_bytes(text[:text.index(b'"memsize"', len(text) // 2)])
        assert ask("stats", "cut.json")["skipped_lines"] == 1
        Path("cut.gz").write_bytes(gzip.compress(text, 1)[:100_000])
        assert any("cut short" in warning for warning in ask("stats", "cut.gz")["warnings"])

    def test_contents_stay_text(self, dumps):
        text = h.run(h.GRAPH, "list", dumps[1], "String", "-n", 0)
        assert r'\x1b[31m"needle"\x0a' in text and "\x1b" not in text

    def test_collapsed_export_with_new_objects_marked(self, dumps):
        h.run(h.GRAPH, "export", dumps[1], "Message", "--collapse", "--mark-new", dumps[0], "-o", "out.gml")
        gml = Path("out.gml").read_text()
        assert (gml.count('label "Message"'), gml.count("new 1"), gml.count('label "Array"')) == (2100, 2100, 0)
        mailbox = re.search(r'id (\d+)\n *label "Mailbox \(class\)"', gml)[1]
        messages = set(re.findall(r'id (\d+)\n *label "Message"', gml))
        assert messages <= set(re.findall(rf"source {mailbox}\n *target (\d+)", gml))


def test_leaks_tells_direct_from_indirect(diamond):
    found = ask("leaks", diamond)
    assert [found[key] for key in ("lost_blocks", "lost_bytes", "direct_bytes", "indirect_bytes")] == [
        3, 6000, 1000, 5000]
    assert counts(ask("stats", diamond, "--lost")) == {"Ring": 2, "Tail": 1}
    assert ask("why", diamond, "Tail")["unreachable"] == 1


def test_retained_gives_what_is_shared_to_the_dominator(diamond):
    found = ask("retained", diamond)
    assert [(row["name"], row["retained_bytes"], row["dominator"]) for row in found["holders"][:5]] == [
        ("root vm", 131, ""), ("Top", 131, "root vm"), ("Bottom", 100, "Top"), ("Side", 20, "Top"), ("Side", 10, "Top")]


def test_retained_names_the_nearest_holder_of_what_several_roots_share():
    """A Table has 1,000 chained Entries, and the machine stack points to the first. Their class is shared too."""
    entries = {i: ("Entry", 100, [i + 1] if i < 1000 else []) for i in range(1, 1001)}
    file = write_dump("shared.json", [0], {0: ("Table", 8000, list(entries)), **entries})
    assert ask("retained", file, "-n", 2)["shared"] == []
    with open(file, "a") as dump:
        print(json.dumps({"type": "ROOT", "root": "machine_context", "references": [hex(0x10000 + 40)]}), file=dump)
    found = ask("retained", file, "-n", 2)
    assert [(row["name"], row["retained_bytes"]) for row in found["holders"]] == [("root vm", 8000), ("Table", 8000)]
    assert [(row["name"], row["count"], row["bytes"]) for row in found["shared"]] == [("root vm", 1001, 100_000)]
    assert re.search(r"in no row above.*\n.*\n +100 kB +1,001 +root vm\n", h.run(h.GRAPH, "retained", file, "-n", 2))
    assert ask("retained", file, "-n", 0)["shared"] == [] and "shared" not in ask("retained", file, "Table")


def test_border_puts_most_bytes_first():
    """A Log gains one Buffer, which a Reader sees too. A Cache and an Index gain the same Items, and Lists a few."""
    items, lists = range(100, 150), range(10, 40)
    old = {0: "Log", 1: "Cache", 2: "Index", 3: "Reader", **dict.fromkeys(lists, "List")}
    gained = {0: [99], 1: items, 2: items, 3: [99], **{i: [1000 + i, 2000 + i] for i in lists}}
    new = {99: ("Buffer", 50_000_000, []), **dict.fromkeys(items, ("Item", 100, [])),
           **{number: ("Bit", 40, []) for i in lists for number in gained[i]}}
    before = write_dump("before.json", old, {i: (kind, 40, []) for i, kind in old.items()})
    after = write_dump("after.json", old, {**{i: (kind, 40, gained[i]) for i, kind in old.items()}, **new})
    assert [(row["name"], row["bytes"]) for row in ask("border", before, after, "-n", 4)["holders"]] == [
        ("Log", 50_000_000), ("Cache", 5000), ("Index", 0), ("List", 80)]


def test_part_of_a_name_gets_the_whole_names():
    file = write_dump("shop.json", [0, 1, 2], {0: ("Shop::Order", 10, []), 1: ("Shop::OrderLine", 20, []),
                                               2: ("Cart", 30, [])})
    hint = "'*Order*' matches 'Shop::OrderLine', 'Shop::Order'\n"
    why = h.Process(h.GRAPH, "why", file, "Order")
    assert why.wait() == 1 and why.err.endswith(hint)
    assert h.Process(h.GRAPH, "stats", file, "Order").succeeds().err.endswith(hint)
    assert not h.Process(h.GRAPH, "stats", file, "Shop::Order", "--lost").succeeds().err


def test_a_class_whose_objects_are_gone_is_not_said_to_be_unknown():
    before = write_dump("before.json", [0, 1], {0: ("OrderLine", 20, []), 1: ("Order", 10, [])})
    after = write_dump("after.json", [0], {0: ("OrderLine", 20, [])})
    assert ask("diff", before, after, "Order")["gone_count"] == 1
    assert "'*Order*'" not in h.Process(h.GRAPH, "diff", before, after, "Order").succeeds().err
    assert "no object has the class 'Order', but" in h.Process(h.GRAPH, "stats", after, "Order").succeeds().err
    assert "'*Line*' matches 'OrderLine'" in h.Process(h.GRAPH, "diff", before, after, "Line").succeeds().err


def test_list_and_why_by_pattern_and_address(diamond):
    first, second = ask("list", diamond, "S*")["objects"]
    assert (first["bytes"], second["bytes"], first["references"][0]["name"]) == (20, 10, "Bottom")
    why = ask("why", diamond, first["references"][0]["address"])
    assert path_names(why) == ["root vm", "Top", "Side", "Bottom"]
    assert [(row["name"], row["count"]) for row in why["referrers"]] == [("Side", 2)]


@pytest.mark.parametrize("kinds", [["Link"], ["Link", "Box"]])
def test_long_list_is_one_path_and_one_holder(kinds):
    length = 100_000
    file = write_dump("list.json", [length - 1], {i: (kinds[i % len(kinds)], 1, [i - 1] if i else [])
                                                  for i in reversed(range(length))})
    paths = ask("why", file, "Link")["paths"]
    assert [(path["count"], path["longest"]) for path in paths] == [(length // len(kinds), length)]
    retained = ask("retained", file, "Link")
    assert retained["types"][0]["retained_bytes"] == retained["holders"][0]["retained_bytes"] == length + 1 - len(kinds)
    assert all(holder["retained_bytes"] < 10 for holder in retained["holders"][1:])


@pytest.mark.parametrize("words, expected", [
    (["Side", "--with", "nothing"], {"Side": 2}),
    (["Bottom"], {"Top": 1, "Side": 1, "Bottom": 1}),
    (["Bottom", "--with", "holders", "--depth", 1], {"Side": 2, "Bottom": 1}),
    (["Top", "--with", "retained"], {"Top": 1, "Side": 2, "Bottom": 1}),
    (["Ring", "--with", "reachable"], {"Ring": 2, "Tail": 1, "Class": 2}),
])
def test_subgraphs_load_again_and_keep_their_fate(diamond, words, expected):
    h.run(h.GRAPH, "export", diamond, *words, "-o", "part.graph")
    assert counts(ask("stats", "part.graph")) == expected
    assert ask("leaks", "part.graph")["lost_blocks"] == (3 if "Ring" in expected else 0)


def test_names_stay_text_in_drawings():
    file = write_dump("odd.json", [0], {0: ('a"]; b [é&', 1, [])})
    assert r'label="a\\\"]; b [é&amp;\n' in h.run(h.GRAPH, "export", file, "--format", "dot")
    assert 'label "a&#92;&#34;&#93;; b &#91;&#233;&#38;"' in h.run(h.GRAPH, "export", file, "--format", "gml")


def test_shell_loads_once_and_narrows(diamond):
    shell = h.Process(h.GRAPH, "shell", diamond, stdin=subprocess.PIPE)
    shell.popen.stdin.write(b"stats --json\n")
    shell.popen.stdin.flush()
    h.wait_for(lambda: shell.out, "an answer")
    os.remove(diamond)
    shell.popen.communicate(b"narrow 'Bot*'\nstats --json\nnonsense\nback\nstats --json\n")
    assert [json.loads(line)["count"] for line in shell.out.splitlines() if line[0] == "{"] == [12, 3, 12]
    assert shell.wait() == 1 and "unknown verb 'nonsense'" in shell.err


def test_shell_remembers_its_history(diamond):
    for keys in (b"leaks\n", b"\x1b[A\x1b[A\n"):
        master, terminal = pty.openpty()
        shell = h.Process(h.GRAPH, "shell", diamond, stdin=terminal, stdout=terminal,
                          env={"XDG_STATE_HOME": os.getcwd(), "TERM": "xterm"})
        os.close(terminal)
        for awaited, typed in ((b"graph> ", keys), (b"graph> ", b"quit\n")):
            seen = b""
            while awaited not in seen or (typed != keys and awaited not in seen.partition(b"Lost: 6.00 kB")[2]):
                seen += os.read(master, 4096)
            os.write(master, typed)
        shell.succeeds()
        os.close(master)


def test_graph_file_of_format_1_stays_readable():
    sample = h.HERE / "samples" / "format-1.graph"
    assert counts(ask("leaks", sample, "--by", "class")) == {"block-1000": 100, "block-2000": 10, "block-3000": 2}
    assert path_names(ask("why", sample, "block-70000"))[0] == "global chain in lost"
    assert ask("stats", sample)["types"][0]["name"].startswith("lose_plain (lost.c:")


@pytest.mark.parametrize("contents, message", [
    (b"", "empty"), (b"hello\n", "not a heap graph"), (b"v 10400 3\n", "--graph"),
    (b"{no json]\n", "no line is an object"),
    (b"heaptrack-graph\n\x03", "use a newer one"), (b"heaptrack-graph\n\x01\x00\x00\x05", "damaged or cut"),
    (b"\x7fELF", "cut short")])
def test_unreadable_input(contents, message):
    Path("input").write_bytes(contents)
    command = h.Process(h.GRAPH, "stats", "input")
    assert command.wait() == 1 and message in command.err and not command.out


@pytest.mark.parametrize("words", ["", "stats", "count a", "stats a --nope", "stats a --by size", "why a", "diff a",
                                   "stats a --collapse", "stats a -n", "stats a -n x", "export a -o a.png",
                                   "snapshot a"])
def test_wrong_usage_gets_one_line(words):
    command = h.Process(h.GRAPH, *words.split())
    assert command.wait() == 2 and command.err.count("\n") == 1
