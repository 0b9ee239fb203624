"""Uses the reports in a folder, and leaves a screenshot in another."""

import sys
from pathlib import Path
from xml.etree import ElementTree

from browser import opened
from playwright.sync_api import expect

FOLDER, SCREENSHOTS = map(Path, sys.argv[1:])

suites = ElementTree.parse(FOLDER / "junit.xml").getroot()
counts = [(it.get("name"), len(it), len(it.findall("*/failure"))) for it in suites]
assert counts == [("old", 20, 1), ("new", 20, 4)], counts

expect.set_options(timeout=30_000)
with opened(FOLDER / "report.html") as page:
    expect(page.locator("main")).to_contain_text(
        "1 better and 4 worse. That is within chance"
    )
    page.get_by_label("Only those").check()
    expect(page.locator(".case:visible")).to_have_count(5)
    worse = page.locator(".case:visible td", has_text="worse").first
    expect(page.locator(".case:visible").first).to_contain_text("<img src=x")
    worse.locator("summary").click()
    page.screenshot(path=SCREENSHOTS / "evaluation.png")
    worse.get_by_role("button", name="Open the run").click()
    trace = page.frame_locator("iframe")
    expect(trace.locator("h1")).to_contain_text("0 </script><img src=x")
    trace.get_by_role("treeitem", name="answer guard").click()
    expect(trace.locator("#detail")).to_contain_text("spoilt")
    assert all(frame.evaluate("window.pwned") is None for frame in page.frames)
    page.get_by_role("button", name="Close").click()
    expect(page.locator("iframe")).to_be_hidden()
