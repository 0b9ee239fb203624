"""Opens pages in headless Chromium, for the scripts that `xtask::browser_script` runs."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright


@contextmanager
def launched() -> Iterator[Browser]:
    """A new browser."""
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    if chromium is None:
        sys.exit(
            "this needs Chromium: put `chromium` on the PATH, or its path in CHROMIUM"
        )
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as playwright:
        # Playwright itself turns off first-run tasks, sync, updates and background networking.
        yield playwright.chromium.launch(
            executable_path=chromium,
            chromium_sandbox=not is_root,
            args=["--disable-gpu", "--disable-quic"],
        )


@contextmanager
def opened(file: Path) -> Iterator[Page]:
    """The page in a new, offline browser. It must log no error and ask for no other file."""
    address = file.resolve().as_uri()
    faults: list[str] = []
    with launched() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 860}, offline=True)
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: faults.append(request.url))
        page.goto(address)
        yield page
    assert {fault.split("#")[0] for fault in faults} == {address}, faults
