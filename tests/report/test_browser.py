"""The report in a real Chromium, offline."""

import os
import shutil

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert chromium, "the browser test needs Chromium or Chrome on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium,
            args=["--disable-gpu", "--disable-background-networking"],
            chromium_sandbox=os.geteuid() != 0,  # as root, Chromium starts only with --no-sandbox
        )


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("kind", ["validation", "test"])
def test_the_report_draws_its_charts_offline_and_keeps_a_script_as_text(browser, run, kind, width):
    # With the page's own content policy set aside, only the escaping keeps the review from running.
    page = browser.new_page(offline=True, bypass_csp=True, viewport={"width": width, "height": 800})
    requests, messages = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(run.pages[kind].as_uri())

    assert (requests, messages) == ([run.pages[kind].as_uri()], [])
    for name in ("ROC curve", "Precision-recall curve", "Calibration"):
        curve = page.get_by_role("img", name=name).locator("path[style*='stroke-width: 1.8']").first
        assert curve.bounding_box()["width"] > 100
    assert page.locator("#confusion td").count() == 4
    assert page.title().startswith("Sentiment model") and page.locator("script, img").count() == 0
    assert run.hostile in page.locator("blockquote").all_inner_texts()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
