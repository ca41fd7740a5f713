"""Debian's Chromium, driven by Playwright. It can reach nothing but loopback."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from .waiting import PATIENCE_S

FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) =>
    reportError(new Error(`${event.violatedDirective} refused ${event.blockedURI}`)))"""


@contextmanager
def chromium():
    path = shutil.which("chromium")
    if not path:
        pytest.skip("needs Debian's chromium package")
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@contextmanager
def new_page(browser, **options):
    """Fails at its end if the page threw, broke its policy, opened a dialog or left loopback."""
    context = browser.new_context(**{"viewport": {"width": 1360, "height": 860}} | options)
    context.set_default_timeout(PATIENCE_S * 1000)
    context.add_init_script(REPORT_VIOLATIONS)
    page, problems, urls = context.new_page(), [], []
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: urls.append(request.url))
    try:
        yield page
    finally:
        context.close()
    local = ("http://127.0.0.1:", "file:", "data:", "blob:")
    assert problems + [url for url in urls if not url.startswith(local)] == []
