"""Opens HTML files in the Chromium on PATH, through Playwright. No browser is downloaded."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
CHROMIUM_ARGUMENTS = ["--disable-gpu", "--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]


@contextmanager
def launch_chromium():
    """Yield a headless browser that resolves no host names, or skip the test if Chromium is not installed."""
    if not CHROMIUM_PATH:
        pytest.skip("Chromium is not on PATH: install it to test the pages in a browser")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox does not support root
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=CHROMIUM_PATH, args=CHROMIUM_ARGUMENTS, chromium_sandbox=not is_root
        ) as browser,
    ):
        yield browser


def get_texts(page, selector):
    """Return the text content of each element of `page` that matches the CSS `selector`."""
    return page.locator(selector).all_text_contents()


def open_static_page(browser, path, width_px=1000, color_scheme="light"):
    """Open the file `path` in `browser` and return the page.

    Asserts that the page is self-contained, complies with its Content-Security-Policy, and fits in `width_px`.
    """
    page = browser.new_page(viewport={"width": width_px, "height": 800}, color_scheme=color_scheme)
    requested_urls = set()
    console_messages = []
    page.on("request", lambda request: requested_urls.add(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(path.as_uri())
    assert get_texts(page, "script, iframe, link, [onerror]") == []
    assert {url for url in requested_urls if not url.startswith("data:image/jpeg")} == {path.as_uri()}
    assert console_messages == []  # a policy violation is logged here
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return page


def assert_scripts_are_blocked(page):
    """Assert that the Content-Security-Policy of `page` blocks an inline script, and that the violation is logged."""
    with page.expect_console_message(lambda message: "Content Security Policy" in message.text):
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None
