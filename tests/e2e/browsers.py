"""Opens the page of --html in headless Chromium or Firefox. Neither can look up a host."""
import contextlib
import json
import os
import shutil
import socket
from pathlib import Path

import pytest

from harness import PRINT, Process, run, wait_for

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, *words, address=""):
        run(PRINT, *words, "--html", "page.html")
        self.load(address)

    def load(self, address=""):
        self.driver.get("about:blank")
        self.driver.get(Path("page.html").resolve().as_uri() + address)
        wait_for(lambda: not self.text("#loading").startswith("Loading"), "drawn page", 120)
        assert self.text("#loading") == ""

    def go(self, address):
        """Changes the address of the open page, as a link within it would."""
        self.driver.execute_async_script("addEventListener('popstate', () => arguments[1](), { once: true });"
                                         "location.hash = arguments[0]", address)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(arguments[0])].map(found => found.textContent)", selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def figure(self, selector):
        """The exact number behind a rounded one."""
        return int(self.evaluate("document.querySelector(arguments[0]).title", selector).replace(",", ""))

    def evaluate(self, expression, *arguments):
        return self.driver.execute_script(f"return {expression}", *arguments)

    def named(self, selector, name):
        found = self.evaluate("[...document.querySelectorAll(arguments[0])]"
                              ".find(found => found.textContent.startsWith(arguments[1]))", selector, name)
        assert found, f"no {selector} named {name}"
        return found

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def drag(self, offset, distance):
        """Over the timeline, from an offset to its middle."""
        drag = webdriver.ActionChains(self.driver).move_to_element_with_offset(self.find("#timeline"), offset, 0)
        drag.click_and_hold().move_by_offset(distance, 0).release().perform()

    def tab_to(self, selector):
        for _ in range(60):
            if self.evaluate("document.activeElement.matches(arguments[0])", selector):
                return
            self.press(Keys.TAB)
        pytest.fail(f"Tab does not reach {selector}")

    def focused(self):
        return self.evaluate("document.activeElement.textContent")

    def flame(self):
        return self.evaluate("[...document.querySelectorAll('#flame .row')]"
                             ".map(row => [...row.children].map(box => box.textContent))")

    def sites(self):
        return [text.split(" ")[0] for text in self.texts("tr.site button")]

    def totals(self):
        return dict(zip(self.texts("#costs button > span"), self.texts("#costs strong")))

    def table(self, name):
        """The exact figures of each row by their headings, under the row's name."""
        headings = self.texts(f"#{name}-head th")[1:]
        rows = self.evaluate("[...document.querySelectorAll(arguments[0])].map(({ cells: [name, ...figures] }) =>"
                             "[name.textContent, figures.map(({ title }) => Number(title.replace(/,/g, '')))])",
                             f"#{name}-body tr:not(.stacks)")
        return {label.strip(): dict(zip(headings, figures)) for label, figures in rows}


@contextlib.contextmanager
def chromium(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
             "--disable-component-update", "--disable-sync", "--disable-dev-shm-usage", "--window-size=1300,1300",
             "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}"]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service(shutil.which("chromedriver"))
    with webdriver.Chrome(options=options, service=service) as started:
        started.set_script_timeout(120)
        yield started


class Firefox:
    """Debian has no geckodriver, so this speaks Marionette, Firefox's own protocol: a length, a colon and JSON."""

    PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5,
                   "network.captive-portal-service.enabled": False, "network.connectivity-service.enabled": False}

    def __init__(self):
        home = Path("firefox").resolve()
        home.mkdir()
        (home / "user.js").write_text("".join(f'user_pref("{name}", {json.dumps(value)});\n'
                                              for name, value in self.PREFERENCES.items()))
        self.process = Process("firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", home,
                               env={"HOME": str(home)})
        port = home / "MarionetteActivePort"
        wait_for(lambda: port.exists() and port.read_text(), "port from Firefox", 180)
        self.stream = socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=180).makefile("rwb")
        self.receive()
        self.call("NewSession")
        self.call("SetTimeouts", script=120_000)
        self.call("SetWindowRect", width=1300, height=1000)

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)) != b":":
            assert byte, f"Firefox has gone: {self.process.err}"
            length += byte
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result.get("value") if isinstance(result, dict) else result

    def get(self, url):
        self.call("Navigate", url=url)

    def execute_script(self, script, *arguments):
        return self.call("ExecuteScript", script=script, args=arguments)

    def act(self, device, *actions):
        self.call("PerformActions", actions=[{"type": device, "id": device, "actions": actions}])

    def type(self, text):
        self.act("key", *({"type": stroke, "value": key} for key in text for stroke in ("keyDown", "keyUp")))

    def drag(self, element, offset, distance):
        def move(x):
            return {"type": "pointerMove", "origin": element, "x": x, "y": 0}

        self.act("pointer", move(offset), {"type": "pointerDown", "button": 0}, move(offset + distance),
                 {"type": "pointerUp", "button": 0})
