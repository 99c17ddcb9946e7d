"""--html, used in headless Chromium with a mouse and a keyboard."""
import re
from pathlib import Path

import pytest

from browsers import Keys, Page, chromium
from harness import PRINT, Process, build, needs, record, report, run, wait_for
from made_up import Recording, TextRecording, server

pytestmark = needs("chromium", "chromedriver")

SCRIPT_TAG = "</script><script>window.injected=1</script><!--"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def page(driver):
    yield Page(driver)
    driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert driver.get_log("browser") == []


@pytest.fixture
def server_page(page):
    page.open(server().save("rec.txt"))
    return page


def test_summary_is_exact_and_nothing_is_fetched(server_page):
    assert server_page.text("h1") == "./server --port 80"
    assert server_page.totals() == {"Peak": "11.5 MB", "Leaked": "3.00 MB", "Allocations": "4,002",
                                    "Temporary": "3,001"}
    assert server_page.texts(".notice") == [] and server_page.texts("#merged li") == []
    assert server_page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_timeline_shows_a_peak_between_two_ticks_with_its_sites(server_page):
    assert server_page.texts("#timeline text.peak") == ["peak 11.5 MB"]
    assert server_page.texts("#timeline .mark-label") == ["warmed up"]
    tip = server_page.evaluate("document.querySelector('circle.peak').cy.baseVal.value")
    assert server_page.evaluate("document.querySelector('.high').getBBox().y") == pytest.approx(tip, abs=0.1)
    legend = server_page.texts("#legend li")
    assert legend[0] == "At the peak" and re.fullmatch(r"resize_image a\.c:\d+9\.00 MB", legend[1])
    assert legend[-1].startswith("resident size")


def test_a_stretch_of_the_timeline_drives_the_whole_page(server_page):
    server_page.drag(100, 150)
    options = server_page.text("#timeline-range").split()
    start, end = (int(word.removesuffix("ms")) for word in options[1::2])
    assert 5000 < start < end < 10000 and server_page.texts("#choices button span") == [
        f"{start / 1000:.2f} s to {end / 1000:.2f} s"]
    totals = report(*options, file="rec.txt")["totals"]
    assert server_page.figure("#cost-leaked strong") == totals["leaked_bytes"] == 100 * (end - start)
    assert server_page.figure("#cost-peak strong") == server_page.figure("#flame-status b") == totals["peak_bytes"]
    assert "resize_image" not in server_page.sites() + server_page.text("#legend").split()
    assert not server_page.find("#growth").is_displayed()
    server_page.press(Keys.ESCAPE, Keys.END)
    assert server_page.text("#timeline-status") == "At 10.00 s: 3.00 MB live · last mark: warmed up"
    server_page.press("p", Keys.ENTER)
    assert "after a high of 11.5 MB" in server_page.text("#timeline-status")
    assert "--from 2" in server_page.text("#timeline-range")
    server_page.press("]")
    assert server_page.text("#timeline-range").endswith("--to 5000ms")
    server_page.find("#choices button").click()
    assert server_page.totals()["Leaked"] == "3.00 MB"


def test_a_legend_entry_selects_its_site_and_not_its_function(page):
    recording = Recording()
    recording.allocate(recording.kind(2000, "main", "grow app.c:24"))
    recording.allocate(recording.kind(9000, "main", "grow app.c:240"))
    page.open(recording.save())
    page.evaluate("[...document.querySelectorAll('#legend button')].find(b => b.title == 'grow app.c:24').click()")
    assert page.figure("#matches b") == 2000 and page.texts("tr.site button") == ["grow app.c:24"]
    assert page.texts("details[open] summary b") == ["2.00 kB peak"]
    for query in "app.c:24", "grow (app.c:24)", "grow app.c:24":
        page.go(f"#search={query}")
        assert page.figure("#matches b") == 2000
    page.go("#search=pp.c:24")
    assert page.text("#matches") == "No match"


def test_the_address_holds_the_view_for_reload_and_back(server_page):
    def view():
        return (server_page.totals(), server_page.flame(), server_page.text("#matches"), server_page.sites(),
                server_page.find("#search").get_attribute("value"))

    def back():
        server_page.driver.execute_async_script("addEventListener('popstate', () => arguments[0]()); history.back()")

    views = [view()]
    for step in (lambda: server_page.drag(100, 150), lambda: server_page.press("3"),
                 lambda: server_page.named(".box", "log_line").click(), lambda: server_page.press("b"),
                 lambda: server_page.press("/", "copy_&t")):
        step()
        assert view() != views[-1]
        views.append(view())
    address = server_page.evaluate("location.hash")
    for earlier in reversed(views[:-1]):
        back()
        assert view() == earlier
    server_page.load(address)
    assert view() == views[-1]
    server_page.load("#cost=x&from=-5&to=1e9ms&process=7&thread=x&site=99&zoom-down=1..2&zoom-up=999")
    assert view() == views[0]


def test_flame_graph_zooms_turns_over_and_follows_the_cost(server_page):
    assert server_page.flame()[:3] == [["all stacks"], ["main"], ["serve", "load_config"]]
    server_page.find("#cost-allocations").click()
    server_page.named("#flame .box", "log_line").click()
    assert server_page.flame() == [["all stacks"], ["main"], ["serve"], ["log_line"], ["copy_text"]]
    assert server_page.text("#flame-status").startswith("3,000 · 75.0% of all")
    server_page.find("#bottom-up").click()
    assert server_page.flame() == [["stacks through log_line"], ["copy_text"], ["log_line"], ["serve"], ["main"]]
    server_page.find("#top-down").click()
    assert server_page.text("#flame-status").startswith("3,000 · 75.0% of all")
    server_page.find("#flame-reset").click()
    server_page.press("b")
    assert server_page.flame()[1:4] == [["copy_text"], ["log_line", "handle"], ["serve", "serve"]]


def test_search_sums_matches_and_filters_sites(server_page):
    server_page.press("2", "/", "HANDLE|load_c")
    assert server_page.text("#matches") == "Matches: 3.00 MB (100.0%)"
    assert server_page.texts("#flame .match") == ["load_config", "handle"]
    assert server_page.sites() == ["load_config", "copy_text"]
    server_page.press(Keys.ENTER, Keys.ENTER)
    assert server_page.flame()[-2:] == [["handle"], ["copy_text"]]
    server_page.press("x")
    assert server_page.texts("#flame .match") == ["handle"]
    server_page.press(Keys.ESCAPE)
    assert server_page.text("#matches") == "" and len(server_page.sites()) == 3


def test_rows_show_the_matching_share_and_open_a_matching_stack(server_page):
    server_page.press("3", "/", "handle")
    assert server_page.texts("td.sorted") == ["1,000 of 4,000"]
    server_page.find("tr.site").click()
    assert server_page.texts("tr.stacks summary b") == ["1,000 allocations"]
    assert server_page.texts("details[open] li.match span:first-child") == ["handle"]


def library_calls():
    recording = Recording()
    library = "json.c:5 /usr/lib/libjson.so"
    inside = [f"{name} /usr/src/{library}" for name in ("json_parse", "parse_value", "parse_list", "new_node")]
    recording.allocate(recording.kind(3000, "main", "load app.c:7", *inside, "xmalloc"))
    recording.allocate(recording.kind(500, ("serve", "/usr/src/loop.c:3", "/usr/lib/libloop.so"), 0x1234))
    return recording.save()


def test_a_wrapper_is_found_in_both_directions(page):
    page.open(library_calls(), address="#search=xmalloc")
    assert page.figure("#matches b") == 3000
    page.find("#bottom-up").click()
    assert page.figure("#matches b") == 3000 and page.texts(".box.partial")[1] == "new_node"


def test_own_frames_are_marked_and_libraries_fold(page):
    page.open(library_calls())
    assert page.texts("tr.site button") == ["load app.c:7 via json_parse", "libstripped.so@0x1234  under serve"]
    assert page.texts(".box.own") == ["main", "load"] and page.texts("tr.site .own") == ["load"]
    page.press("f")
    assert page.flame()[1:] == [["main", "serve"], ["load"], ["json_parse"]]
    page.find("tr.site").click()
    assert page.texts("details li")[0] == "4 library frames"
    assert page.texts("details li.own span:first-child") == ["load", "main"]
    page.open("rec.zst", "--details")
    assert page.texts("tr.site button")[0] == "new_node json.c:5 under load app.c:7"


def test_source_is_embedded_only_on_request_and_has_figures_by_line(page):
    Path("twice.c").write_text(f"""#include <stdlib.h>
void *volatile kept;
int main(void)
{{
    kept = malloc(1000); /* {SCRIPT_TAG} private */
    kept = malloc(234);
}}
""")
    wait_for(lambda: Path("clock").touch() or Path("clock").stat().st_mtime > Path("twice.c").stat().st_ctime, "tick")
    record(build("twice.c", folder=Path.cwd())).succeeds()
    page.open("rec.zst")
    assert "private" not in Path("page.html").read_text().split('id="data"')[1].split("</script>")[0]
    page.open("rec.zst", "--with-source")
    page.named("tr.site", "main twice.c:5").click()
    assert page.texts(".source b") == ["", "", "", "", "1.00 kB", "234 B", ""]
    assert SCRIPT_TAG in page.text(".source .chosen code") and page.evaluate("'injected' in window") is False
    Path("twice.c").write_text("changed\n" * 9)
    page.open("rec.zst", "--with-source")
    page.named("tr.site", "main twice.c:5").click()
    assert page.text("tr.stacks td > p.quiet").startswith("No source") and page.texts(".source") == []


def test_held_stands_beside_lost_with_the_path_that_holds_it(page):
    Path("held.c").write_text("""#include <stdlib.h>
void **volatile table, *volatile last;
__attribute__((noinline)) void fill(void) { for (int i = 0; i < 8; i++) table[i] = malloc(500); }
__attribute__((noinline)) void drop(void) { for (int i = 0; i < 9; i++) last = malloc(70); last = 0; }
int main(void) { table = calloc(8, sizeof *table); drop(); fill(); }
""")
    record(build("held.c", folder=Path.cwd()), flags=["--graph", "heap.graph"]).succeeds()
    page.open("rec.zst", "--graph", "heap.graph")
    totals = report()["totals"]
    assert list(page.totals())[2:4] == ["Lost", "Held"] and totals["lost_bytes"] > 0
    assert [page.figure(f"#cost-{name} strong") for name in ("lost", "held")] == [totals["lost_bytes"],
                                                                                  totals["held_bytes"]]
    page.named("tr.site", "fill").click()
    assert re.fullmatch(r"4.00 kB in 8 blocks, held by global table in held → .* from main \(held.c:5\) → "
                        r".* from fill \(held.c:3\)", page.text(".holder"))
    other = Process(PRINT, server().save("rec.txt"), "--html", "other.html", "--graph", "heap.graph")
    assert other.wait() == 1 and "none of the recording's stacks" in other.err and not Path("other.html").exists()


def test_sites_sort_and_open_into_stacks(server_page):
    assert server_page.sites() == ["resize_image", "load_config", "copy_text"]
    server_page.named("th button", "Allocations").click()
    assert server_page.sites()[0] == "copy_text"
    server_page.named("tr.site", "copy_text").click()
    assert server_page.texts("tr.stacks summary b") == ["3,000 allocations", "1,000 allocations"]
    server_page.named("summary", "1,000").click()
    frames = [text.split(" ")[0] for text in server_page.texts("details:last-of-type li")]
    assert frames == ["copy_text", "handle", "serve", "main"]
    server_page.named("th button", "Allocations").click()
    assert server_page.sites()[-1] == "copy_text"


def test_growth_is_named_first_and_leads_to_its_stack(server_page):
    assert [text.split(" a.c")[0] for text in server_page.texts("#growth button")] == ["+100 kB/s copy_text"]
    server_page.find("#growth button").click()
    assert server_page.texts("details[open] summary b") == ["1.00 MB leaked"]


def test_labels_are_short_and_the_whole_name_is_at_hand(page):
    name = "app::Table<int, long>::grow(unsigned long)"
    page.open(TextRecording().allocate(f"<main>;{name}", 10).time(10).save("rec.txt"))
    assert page.flame()[1:] == [["<main>"], ["app::Table<>::grow()"]]
    page.named(".box", "app::").click()
    assert page.text("#flame-status").endswith(name)


def test_keyboard_alone(server_page):
    server_page.tab_to("#flame")
    server_page.press(Keys.DOWN, Keys.DOWN, Keys.RIGHT, Keys.ENTER)
    assert server_page.flame() == [["all stacks"], ["main"], ["load_config"]]
    server_page.press(Keys.ESCAPE, "b")
    assert server_page.flame()[1] == ["resize_image", "load_config", "copy_text"]
    server_page.tab_to("tr.site button")
    server_page.press(Keys.ENTER)
    assert server_page.texts("tr.stacks summary b") == ["9.00 MB peak"]


def many_sites(depth=1):
    recording = TextRecording()
    for index in range(40):
        recording.allocate(f"main;{'a_rather_long_name_for_a_function;' * depth}site_{index}", 1000 * (index + 1))
        recording.allocate(f"main;{'a_rather_long_name_for_a_function;' * depth}site_{index}", 1, times=50 - index)
    return recording.time(10).save("rec.txt")


def test_the_focus_survives_the_cost_keys_and_show_more(page):
    page.open(many_sites())
    page.evaluate("arguments[0].focus()", page.named("tr.site button", "site_20"))
    page.press("3")
    assert page.sites()[0] == "site_0" and page.focused().startswith("site_20")
    page.find("#sites-more").click()
    assert page.focused().startswith("site_25")
    assert page.text("footer").split()[0] == "1–4"


def test_down_undoes_up_and_the_figure_stays_in_the_window(page):
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                {"width": 1200, "height": 600, "deviceScaleFactor": 1, "mobile": False})
    page.open(many_sites(depth=30))
    page.tab_to("#flame")
    for keys in Keys.DOWN, Keys.DOWN * 31 + Keys.RIGHT * 2 + Keys.UP * 2 + Keys.DOWN * 2:
        page.press(keys)
        box, status = (page.evaluate("document.querySelector(arguments[0]).getBoundingClientRect()", selector)
                       for selector in (".box.current", "#flame-status"))
        assert 0 <= box["top"] and box["bottom"] <= status["top"] + 1 and status["bottom"] <= 601
    assert page.text("#flame-status").endswith("site_37")


def test_deep_rows_are_drawn_when_they_come_into_view(page):
    page.open(many_sites(depth=200))
    page.evaluate("document.getElementById('flame').scrollTo(0, 1e5)")
    wait_for(lambda: "site_39" in page.flame()[-1], "last row")
    page.press("/", "site_7", Keys.ENTER)
    assert page.flame()[-1] == ["site_7"]
    page.load(page.evaluate("location.hash"))
    assert page.flame()[-1] == ["site_7"]


def test_nothing_is_cut_off_on_a_phone(page):
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                                {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True})
    name = "app::Table<int, long>::" + "grow" * 20 + "(unsigned long)"
    page.open(server().allocate(f"main;{name};{name}", 5_000_000).time(10010).save("rec.txt"), address="#cost=leaked")
    page.evaluate("document.querySelector('tr.site').click()")
    page.evaluate("arguments[0].click()", page.named(".box", "app::"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("[...document.querySelectorAll('.scrolls-sideways, td, tr button, summary, #flame-status')]"
                         ".filter(box => box.scrollWidth > box.clientWidth + 1 ||"
                         "  box.scrollHeight > box.clientHeight + 1).map(box => box.textContent)") == []
    assert page.find("td.sorted").text == "5.00 MB" and "Allocations 1" in page.find(".figures").text


def test_axes_marks_and_small_figures_are_worded_plainly(page):
    recording = TextRecording().time(0, 90_000).allocate("main;kept", 1000).churn("main;brief", 10)
    for tick in range(1, 701):
        recording.time(100 * tick, 90_000)
    page.open(recording.add("#mark the very last thing").time(70_010).save("rec.txt"),
              address="#from=68000ms&cost=peak")
    labels = page.texts("#timeline .time")
    assert len(set(labels)) == len(labels) > 3 and all(label.startswith("1m") for label in labels)
    assert page.texts("#timeline .axis-title") == ["resident size"]
    mark, plot = (page.find(selector).rect for selector in (".mark-label", "#timeline"))
    assert mark["x"] + mark["width"] <= plot["x"] + plot["width"]
    page.go("#cost=allocations")
    assert page.texts("tr.site td:last-child") == ["none freed", "<1 ms"]
    page.find("tr.site").click()
    assert page.texts("tr.stacks summary b") == ["1 allocation"]


def test_theme_follows_the_system_and_the_key(page):
    def is_dark():
        return int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 64

    for scheme in "dark", "light":
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia",
                                    {"features": [{"name": "prefers-color-scheme", "value": scheme}]})
        page.open(server().save("rec.txt"))
        assert is_dark() == (scheme == "dark")
    page.press("t")
    assert is_dark()


def test_diff_has_two_colours_even_where_it_cancels_out(page):
    page.open(server(2000, 1_000_000).save("new.txt"), "--diff", server(1000, 2_000_000).save("old.txt"))
    page.find("#cost-leaked").click()
    assert page.totals()["Leaked"] == "0 B" and page.text("#cost-leaked small") == "3.00 MB → 3.00 MB"
    red, blue = ([int(part) for part in re.findall(r"\d+", page.named(".box", name).value_of_css_property(
        "background-color"))] for name in ("handle", "load_config"))
    assert red[0] > red[2] + 50 and blue[2] > blue[0] + 50
    assert page.texts("td.sorted.more") == ["+1.00 MB"] and page.texts("td.sorted.less") == ["-1.00 MB"]
    assert any("baseline" in text for text in page.texts("#legend li"))


def test_window_shows_the_net_change(page):
    page.open(server().save("rec.txt"), "--from", "6s", "--to", "8s")
    assert page.totals()["Leaked"] == "200 kB" and "showing 6.00 s to 8.00 s" in page.text("#facts")
    assert page.text("#flame-title") == "Flame graph: leaked"


def test_a_window_sorts_falls_with_rises(page):
    recording = TextRecording().allocate("main;cache", 5_000_000).time(100)
    for index in range(30):
        recording.allocate(f"main;site_{index}", 1000)
    recording.add(f"- {recording.kind('main;cache', 5_000_000):x}").time(200).save("rec.txt")
    for words, address in (["--from", "100ms"], ""), ([], "#from=100ms&cost=leaked"):
        page.open("rec.txt", *words, address=address)
        assert page.sites()[0] == "cache" and page.text("td.sorted") == "-5.00 MB"


def test_lost_and_mapped_are_costs_when_known(page):
    recording = server()
    recording.add(f"#map 500000 {recording.trace('main;map_arena'):x}", "#scan",
                  f"#lost {recording.kind('main;serve;handle;copy_text', 1000):x} a 2")
    page.open(recording.save("rec.txt"))
    assert (page.totals()["Lost"], page.totals()["Mapped"]) == ("12.0 kB", "5.24 MB")
    assert page.flame()[-1] == ["copy_text"]
    page.find("#cost-mapped").click()
    assert page.flame() == [["all stacks"], ["main"], ["map_arena"]]


@pytest.mark.parametrize("head, finished, word", [((), False, "incomplete"), (("A",), True, "attach"),
                                                  (("#sample 80000",), True, "estimate"),
                                                  (("#missing a thread was not followed",), True, "not followed")])
def test_notices(page, head, finished, word):
    page.open(TextRecording(head=head).allocate("main", 10).time(20).save("rec.txt", finished))
    assert [word in text.lower() for text in page.texts(".notice")] == [True]


def test_empty_recording_and_several_recordings(page):
    page.open(TextRecording().save("empty.txt"))
    assert page.totals()["Allocations"] == "0" and page.text("#flame") == "No stack has this cost."
    page.open(server().save("one.txt"), server().save("two.txt"))
    assert page.totals()["Leaked"] == "6.00 MB" and not page.find("#timeline").is_displayed()
    page.named("#process-body tr", "two.txt").click()
    assert page.totals()["Leaked"] == "3.00 MB" and page.texts("#timeline text.peak") == ["peak 11.5 MB"]


def test_real_function_named_like_a_script_tag(page):
    program = build("script_tag.c")
    run("objcopy", "--redefine-sym", f"to_be_renamed={SCRIPT_TAG.replace('=', '++,')}", program)
    record(program, SCRIPT_TAG).succeeds()
    page.open("rec.zst")
    name = SCRIPT_TAG.replace("=", "++,")
    page.named("#flame .box", name).click()
    page.named("tr.site", name).click()
    assert page.text("#flame-status").startswith("4.32 kB") and page.text("li.chosen span") == name
    assert "</script>" in page.text("h1") and page.evaluate("'injected' in window") is False


def test_every_text_stays_text(page):
    names = [SCRIPT_TAG, "<img src=x onerror=window.injected=1>", "<!--<script>", "@DATA@", "\"'\\\u2028&amp", "\udcff"]
    recording = TextRecording(SCRIPT_TAG, head=[f"#missing {SCRIPT_TAG}"]).time(0).add(f"#mark {SCRIPT_TAG}")
    for name in names:
        recording.allocate(f"main;{name}", 100)
    page.open(recording.time(10).save("rec.txt"))
    assert sorted(page.flame()[2]) == sorted(names[:-1] + ["\ufffd"])
    assert page.evaluate("['injected' in window, document.images.length]") == [False, 0]


def write_million_stacks(path):
    """Ten levels of four functions: 4 ** 10 stacks that leak a byte each, and one that leaks 5000."""
    recording = TextRecording().allocate("needle", 5000)
    names = [recording.string(f"level{index // 4}_{index % 4}") for index in range(40)]
    frames = [recording.define("i", f"{name:x} {recording.string('/bin/program'):x} {name:x}") for name in names]
    parents, next_id = [0], 2
    for level in range(10):
        recording.add(*(f"t {frame:x} {parent:x}" for parent in parents for frame in frames[4 * level:4 * level + 4]))
        parents = range(next_id, next_id + 4 * len(parents))
        next_id = parents.stop
    recording.add(*(f"a 1 {trace:x}\n+ {kind:x}" for kind, trace in enumerate(parents, 1)))
    return recording.time(10).save(path)


def test_a_million_stacks_are_all_in_a_small_page(page):
    page.open(write_million_stacks("rec.txt"))
    assert Path("page.html").stat().st_size < 10_000_000
    assert page.totals()["Allocations"] == "1,048,577" and page.texts("#merged li") == []
    assert page.evaluate("document.querySelectorAll('*').length") < 10_000
    page.press("3")
    page.named("#flame .box", "level1_").click()
    assert page.text("#flame-status").startswith("65,536 ")
    page.named("tr.site", "level9_").click()
    assert re.search(r"262,124 allocations.* in 262,124 more stacks", page.text("tr.stacks .rest"))
    page.go("#cost=allocations&search=level8_1|level2_3")
    assert page.figure("#matches b") == 4 ** 10 * 7 // 16


def test_long_names_cannot_grow_the_page(page):
    recording = TextRecording()
    for index in range(8000):
        recording.allocate(f"main;f{index}{'<é' * 700}", 1 + index)
    page.open(recording.time(10).save("rec.txt"))
    assert Path("page.html").stat().st_size < 10_000_000
    merged = " ".join(page.texts("#merged li"))
    assert "Names are cut" in merged and page.text("#sites-count") == "25 of 8,000"
    assert page.sites()[0].startswith("f7999<é<é") and "\ufffd" not in page.sites()[0]


@pytest.mark.parametrize("path", ["/dev/full", "rec.txt/page.html"])
def test_a_page_that_cannot_be_written_is_an_error(path):
    printer = Process(PRINT, server().save("rec.txt"), "--html", path)
    assert printer.wait() == 1 and path in printer.err
