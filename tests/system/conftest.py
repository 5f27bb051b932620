import shutil

import pytest

from benchmarks.faults import write_home
from rnnm_dagster.home import Home


@pytest.fixture
def home(tmp_path):
    """Never refreshed, and with no schedule that could tick during a test."""
    return write_home(Home(tmp_path / "home"), schedule=None)


@pytest.fixture
def page():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "These tests need Chromium on PATH."
    offline = [
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--no-proxy-server",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        page.set_default_timeout(120_000)
        yield page
        browser.close()
