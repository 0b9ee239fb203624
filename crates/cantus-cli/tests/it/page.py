"""Uses the pages that page.rs wrote, as a person would.

With CANTUS_SCREENSHOTS set to a folder, it also leaves pictures there, such as docs/page.png.
"""

import os
import sys
from pathlib import Path

from browser import opened
from playwright.sync_api import Page, expect

FOLDER = Path(sys.argv[1])
SELECTED = "[role=treeitem][aria-selected=true]"
MARKUP = '</script><script>window.pwned=1</script><img src=x onerror="window.pwned=2"><!-- run -->'


def shows(page: Page, titles: list[str]) -> None:
    expect(page.locator("[role=treeitem] .title")).to_have_text(titles)


def press(page: Page, *keys: str) -> None:
    for key in keys:
        page.keyboard.press(key)


def timeline_and_details(page: Page) -> None:
    expect(page.locator("h1")).to_contain_text("找 3 本科幻小說")
    expect(page.locator("#outcome")).to_have_text("answered")
    expect(page.get_by_role("treeitem", name="step 1").first).to_contain_text("417")
    expect(
        page.locator("[role=treeitem]", has_text="read_reviews").last
    ).to_have_attribute("aria-level", "4")
    page.get_by_role("treeitem", name="recall").click()
    expect(page.locator("#detail")).to_contain_text("讀者偏好中文原著")
    page.locator(".call", has_text="search_book").click()
    expect(page.locator(SELECTED)).to_contain_text("240 ms")
    raw, coerced, received, result = page.locator("#detail pre").all_inner_texts()
    assert raw == '{"topic":"科幻","n":"3"}', raw
    assert coerced == 'n: "3" → 3', coerced
    assert received == '{\n  "n": 3,\n  "topic": "科幻"\n}', received
    assert '"title": "三體"' in result, result


def search_and_filters(page: Page) -> None:
    press(page, "/")
    page.keyboard.type("1,208 READERS")
    shows(page, ["step 2", "ask_critic", "step 1", "read_reviews"])
    expect(page.locator("#detail mark")).to_have_text("1,208 readers")
    page.get_by_role("searchbox").fill("劉慈欣")
    shows(page, ["step 1", "search_book"])
    page.get_by_role("searchbox").fill("(.*")
    expect(page.get_by_text("Nothing matches.")).to_be_visible()
    press(page, "Escape")

    page.get_by_role("button", name="failed").click()
    shows(page, ["step 2", "find_copy", "step 3", "reserve"])
    page.get_by_label("Show").select_option(label="reserve")
    shows(page, ["step 3", "reserve"])
    page.get_by_role("button", name="failed").click()
    shows(page, ["step 3", "reserve", "step 4", "reserve"])
    page.get_by_label("Show").select_option(label="Memory")
    shows(page, ["recall", "remember"])
    page.get_by_label("Show").select_option(label="Everything")


def keyboard(page: Page) -> None:
    rows = page.get_by_role("treeitem")
    unfolded = rows.count()
    page.get_by_role("tree").focus()
    press(page, "Home", "ArrowDown", "j", "ArrowLeft")
    expect(page.locator(SELECTED)).to_have_attribute("aria-expanded", "false")
    expect(rows).to_have_count(unfolded - 1)
    press(page, "ArrowRight", "ArrowRight")
    expect(page.locator("#detail h2 .title")).to_have_text("search_book")

    page.get_by_role("button", name="Fold all").press("Enter")
    expect(page.locator(".row.call")).to_have_count(0)
    press(page, "e")
    expect(page.locator("#detail")).to_contain_text("Solaris is on loan")
    press(page, "Escape", "Enter")
    expect(page.locator("#detail")).to_be_focused()
    page.get_by_role("button", name="Unfold all").click()
    expect(rows).to_have_count(unfolded)


def themes_and_widths(page: Page) -> None:
    def background_is(colour: str, name: str) -> None:
        expect(page.locator("body")).to_have_css("background-color", colour)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
        if pictures := os.environ.get("CANTUS_SCREENSHOTS"):
            page.screenshot(path=Path(pictures, f"{name}.png"))

    page.locator(".call", has_text="search_book").click()
    background_is("rgb(255, 255, 255)", "light")
    cut = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.textContent)"
    assert page.locator(".name > .title").evaluate_all(cut) == []
    page.emulate_media(color_scheme="dark")
    press(page, "e")
    background_is("rgb(20, 22, 27)", "dark")
    page.set_viewport_size({"width": 390, "height": 780})
    press(page, "t")
    background_is("rgb(255, 255, 255)", "narrow")


def markup_stays_text(page: Page) -> None:
    expect(page.locator("h1")).to_contain_text(MARKUP)
    page.wait_for_function(
        "() => document.querySelector('#detail img').naturalWidth === 9"
    )
    page.get_by_role("searchbox").fill("<img src=x")
    page.locator(".row.call").first.click()
    result = page.locator("#detail pre").last.inner_text()
    assert result == MARKUP + r"<!--<script>\u001b[2J\u009b31m\u202e", result
    for row in range(page.get_by_role("treeitem").count()):
        page.get_by_role("treeitem").nth(row).click()
        expect(page.locator("img[src=x]")).to_have_count(0)
    expect(page.locator("script")).to_have_count(2)
    assert page.evaluate("window.pwned") is None


def a_long_run_scrolls(page: Page) -> None:
    expect(page.locator("#count")).to_have_text("4,003 rows")
    assert page.get_by_role("treeitem").count() < 100
    page.get_by_role("tree").hover()
    page.mouse.wheel(0, 60_000)
    expect(page.get_by_text("step 1001", exact=True)).to_be_in_viewport()
    press(page, "End")
    expect(page.locator(SELECTED)).to_contain_text("answered")
    expect(page.locator(SELECTED)).to_be_in_viewport()
    page.get_by_role("searchbox").fill("line 1234 -")
    shows(page, ["step 1234", "echo"])


def decisions_show(page: Page) -> None:
    expect(page.locator("#figures")).to_contain_text("1 changed, 1 denied")
    expect(page.locator(".row.step .badge.control")).to_have_text(["billing"] * 3)
    for clerk in ("ann", "bo"):
        row = page.locator(".row.start", has=page.get_by_text(clerk, exact=True))
        expect(row).to_have_attribute("aria-level", "3")
    page.get_by_role("button", name="deferred").click()
    shows(page, ["step 2", "sign"])
    expect(page.locator("#detail")).to_contain_text("form 7")
    expect(page.locator("#detail")).to_contain_text(MARKUP)
    page.get_by_role("button", name="deferred").click()
    if pictures := os.environ.get("CANTUS_SCREENSHOTS"):
        page.screenshot(path=Path(pictures, "decisions.png"))

    page.get_by_label("Show").select_option(value="control")
    inputs, answers = ["input guard"] * 2, ["answer guard"] * 2
    shows(page, ["steering", *inputs, "handoff", "plan for step 3", *answers])
    page.get_by_role("button", name="guarded").click()
    shows(page, ["input guard", "answer guard"])
    page.get_by_role("treeitem").last.click()
    expect(page.locator("#detail")).to_contain_text(f"denied: {MARKUP}")
    assert page.evaluate("window.pwned") is None


def an_approvers_change_is_what_the_skill_got(page: Page) -> None:
    page.locator(".row.call", has=page.get_by_text("pay", exact=True)).click()
    for heading, amount in [("put up for approval", 50), ("as the skill got them", 40)]:
        fact = page.locator("details", has_text=heading)
        expect(fact.locator("pre")).to_contain_text(f'"n": {amount}')


def the_address_holds_the_view(page: Page) -> None:
    page.get_by_label("Show").select_option(label="All calls")
    page.get_by_role("searchbox").fill("solaris")
    page.locator(".row.call").last.click()
    press(page, "t")
    row, link = page.locator(SELECTED).inner_text(), page.url
    assert "call=" in link, link

    def is_restored() -> None:
        expect(page.locator(SELECTED)).to_have_text(row, use_inner_text=True)
        expect(page.get_by_role("searchbox")).to_have_value("solaris")
        expect(page.get_by_label("Show")).to_have_value("call")
        expect(page.locator(".row.memory")).to_have_count(0)
        expect(page.locator("html")).to_have_css("color-scheme", "dark")

    page.reload()
    is_restored()
    page.goto("about:blank")
    page.go_back()
    is_restored()
    page.goto(link.split("#")[0] + "#row=1")
    expect(page.locator(SELECTED)).to_contain_text("recall")
    expect(page.get_by_label("Show")).to_have_value("")


def totals_lead_to_the_slowest_call(page: Page) -> None:
    page.get_by_role("searchbox").fill("coerced")
    shows(page, ["step 1", "search_book"])
    page.get_by_role("button", name="Totals").click()
    expect(page.locator("tr").nth(1)).to_contain_text("ask_critic12.6 s2.6 s1,004")
    if pictures := os.environ.get("CANTUS_SCREENSHOTS"):
        page.screenshot(path=Path(pictures, "totals.png"))
    page.get_by_role("button", name="620 ms").click()
    expect(page.locator("#detail")).to_contain_text("Solaris is on loan")
    press(page, "Escape", "Home", "s")
    expect(page.locator("#detail h2 .title")).to_have_text("ask_critic")


def search_finds_what_is_on_screen(page: Page) -> None:
    page.locator(".row.call").last.click()
    for words in ['"id": 1217', '"id":1217', r"C:\temp", r"C:\\temp", '1217, "path"']:
        page.get_by_role("searchbox").fill(words)
        shows(page, ["step 1", "read"])
        if " " in words or "C" in words:
            expect(page.locator("#detail mark").first).to_be_in_viewport()
    page.get_by_role("searchbox").fill("no such thing")
    expect(page.locator("#detail h2 .title")).to_have_text("pay_the_supplier")
    press(page, "Escape")
    expect(page.locator(SELECTED)).to_contain_text("pay_the_supplier")


def a_waiting_call_is_named_and_shows_through_a_fold(page: Page) -> None:
    expect(page.locator("#detail")).to_contain_text("as the skill would get them")
    expect(page.locator("#pending")).to_contain_text(
        "pay_the_supplier waits for approval"
    )
    page.evaluate(
        "navigator.clipboard.writeText = async text => { window.copied = text }; 0"
    )
    page.locator("#pending").get_by_role("button", name="Copy id").click()
    copied = page.evaluate("window.copied")
    assert copied == page.locator("#pending code").inner_text() and "/" in copied, (
        copied
    )
    page.get_by_role("button", name="Fold all").click()
    expect(page.locator(".row.step .badge")).to_have_text(["1 failed", "1 waiting"])

    page.set_viewport_size({"width": 390, "height": 780})
    page.locator("#pending .link").click()
    title = page.locator(f"{SELECTED} .title")
    assert title.evaluate("title => title.scrollWidth <= title.clientWidth")
    if pictures := os.environ.get("CANTUS_SCREENSHOTS"):
        page.screenshot(path=Path(pictures, "waiting.png"))
    page.get_by_role("button", name="Enlarge").click()
    assert page.evaluate("detail.clientHeight") > 700


def a_failed_request_has_its_error(page: Page) -> None:
    press(page, "e")
    expect(page.locator(SELECTED)).to_contain_text("step 1")
    expect(page.locator("#detail")).to_contain_text("gpu-7 is down")


# A busy machine can take longer than the default to draw.
expect.set_options(timeout=30_000)
with opened(FOLDER / "run.html") as librarian:
    for check in (
        timeline_and_details,
        search_and_filters,
        keyboard,
        themes_and_widths,
    ):
        check(librarian)
with opened(FOLDER / "hostile.html") as hostile:
    markup_stays_text(hostile)
with opened(FOLDER / "long.html") as long:
    a_long_run_scrolls(long)
with opened(FOLDER / "desk.html") as desk:
    decisions_show(desk)
with opened(FOLDER / "edited.html") as edited:
    an_approvers_change_is_what_the_skill_got(edited)
with opened(FOLDER / "run.html") as revisited:
    the_address_holds_the_view(revisited)
    totals_lead_to_the_slowest_call(revisited)
with opened(FOLDER / "waiting.html") as waiting:
    search_finds_what_is_on_screen(waiting)
    a_waiting_call_is_named_and_shows_through_a_fold(waiting)
with opened(FOLDER / "failed.html") as failed:
    a_failed_request_has_its_error(failed)
