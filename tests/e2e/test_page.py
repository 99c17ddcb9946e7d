"""--html, used in headless Chromium with a mouse and a keyboard."""
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import PRINT, Process, build, needs, record, run
from made_up import TextRecording, server

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys
pytestmark = needs("chromium", "chromedriver")

SCRIPT_TAG = "</script><script>window.injected=1</script><!--"


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, *words):
        run(PRINT, *words, "--html", "page.html")
        self.driver.get(Path("page.html").resolve().as_uri())

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(found => found.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def named(self, selector, name):
        found = self.evaluate("[...document.querySelectorAll(arguments[0])]"
                              ".find(found => found.textContent.startsWith(arguments[1]))", selector, name)
        assert found, f"no {selector} named {name}"
        return found

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, selector):
        for _ in range(60):
            if self.evaluate("document.activeElement.matches(arguments[0])", selector):
                return
            self.press(Keys.TAB)
        pytest.fail(f"Tab does not reach {selector}")

    def flame(self):
        return self.evaluate("[...document.querySelectorAll('#flame .row')]"
                             ".map(row => [...row.children].map(box => box.textContent))")

    def sites(self):
        return [text.split(" ")[0] for text in self.texts("tr.site button")]

    def totals(self):
        return dict(zip(self.texts("#costs button > span"), self.texts("#costs strong")))


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1300,1300",
             "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path_factory.mktemp('browser')}"]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(options=options, service=service) as started:
        yield started


@pytest.fixture
def page(driver):
    yield Page(driver)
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


def test_timeline_zooms_by_dragging_and_by_keys(server_page):
    timeline = server_page.find("#timeline")
    drag = webdriver.ActionChains(server_page.driver).move_to_element_with_offset(timeline, 100, 0)
    drag.click_and_hold().move_by_offset(150, 0).release().perform()
    start, end = map(int, re.search(r"--from (\d+)ms --to (\d+)ms", server_page.text("#timeline-range")).groups())
    assert 5000 < start < end < 10000 and server_page.texts("#timeline text.peak") == []
    server_page.press(Keys.ESCAPE, Keys.END)
    assert server_page.text("#timeline-status") == "At 10.00 s: 3.00 MB live · last mark: warmed up"
    server_page.press("p", Keys.ENTER)
    assert "after a high of 11.5 MB" in server_page.text("#timeline-status")
    assert "--from 2" in server_page.text("#timeline-range")


def test_flame_graph_zooms_turns_over_and_follows_the_cost(server_page):
    assert server_page.flame()[:3] == [["all stacks"], ["main"], ["serve", "load_config"]]
    server_page.find("#cost-allocations").click()
    server_page.named("#flame .box", "log_line").click()
    assert server_page.flame() == [["all stacks"], ["main"], ["serve"], ["log_line"], ["copy_text"]]
    assert server_page.text("#flame-status").startswith("3,000 · 75.0% of all")
    server_page.find("#bottom-up").click()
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


def test_real_function_named_like_a_script_tag(page):
    program = build("script_tag.c")
    run("objcopy", "--redefine-sym", f"to_be_renamed={SCRIPT_TAG.replace('=', '++,')}", program)
    record(program, SCRIPT_TAG).succeeds()
    page.open("rec.zst")
    name = SCRIPT_TAG.replace("=", "++,")
    page.named("#flame .box", name).click()
    page.named("tr.site", name).click()
    assert page.text("#flame-status").startswith("4.32 kB") and page.text("li b") == name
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


def test_million_stacks_make_a_small_page_that_says_what_it_merged(page):
    page.open(write_million_stacks("rec.txt"))
    assert Path("page.html").stat().st_size < 10_000_000
    assert page.totals()["Allocations"] == "1,048,577"
    merged = " ".join(page.texts("#merged li"))
    assert "top-down" in merged and "bottom-up" in merged and "1,048,577 stacks" in merged
    assert page.evaluate("document.querySelectorAll('*').length") < 10_000
    page.press("3")
    page.named("#flame .box", "level1_").click()
    assert page.text("#flame-status").startswith("65,536 ")
    page.named("tr.site", "level9_").click()
    assert re.search(r"261,844 allocations.* in 261,844 merged stacks", page.text("tr.stacks p"))
    page.press("2", "/", "needle")
    assert page.text("#matches").startswith("Matches: 5.00 kB")


def test_long_names_cannot_grow_the_page(page):
    recording = TextRecording()
    for index in range(8000):
        recording.allocate(f"main;f{index}{'<é' * 500}", 1 + index)
    page.open(recording.time(10).save("rec.txt"))
    assert Path("page.html").stat().st_size < 10_000_000
    merged = " ".join(page.texts("#merged li"))
    assert "of 8,000 sites" in merged and "Names are cut" in merged
    assert page.sites()[0].startswith("f7999<é<é") and "\ufffd" not in page.sites()[0]


@pytest.mark.parametrize("path", ["/dev/full", "rec.txt/page.html"])
def test_a_page_that_cannot_be_written_is_an_error(path):
    printer = Process(PRINT, server().save("rec.txt"), "--html", path)
    assert printer.wait() == 1 and path in printer.err
