"""The chat page in Chromium. It takes the service's URL, and a folder for screenshots."""

import sys
from pathlib import Path

from browser import launched
from playwright.sync_api import Locator, Page, expect

URL, SCREENSHOTS = sys.argv[1] + "/", Path(sys.argv[2])
MARKDOWN = """say ## 營業時間
The desk opens at **nine** [1], and `look` is free.

1. Take a number
   - from the *left* machine
2. Wait

| Day | Opens |
| --- | --- |
| 週一 | 9:00 |

```sh
cantus serve agent.toml
```"""
HOSTILE = (
    "say <img src=x onerror=alert(1)> <script>alert(1)</script> [a](javascript:alert(1))"
    " ![b](https://example.com/leak.png)"
)


def button(page: Page, name: str) -> Locator:
    return page.get_by_role("button", name=name, exact=True).last


def reply(page: Page) -> Locator:
    return page.locator(".assistant").last


def say(page: Page, text: str, wait: bool = True) -> None:
    replies = page.locator(".assistant").count()
    page.get_by_label("Message", exact=True).fill(text)
    page.keyboard.press("Enter")
    expect(page.locator(".assistant")).to_have_count(replies + 1)
    if wait:
        expect(page.locator("#send")).to_be_visible()


def new_chat(page: Page) -> None:
    with page.expect_response(lambda response: "/api/chat/" in response.url) as history:
        button(page, "New chat").click()
    history.value.finished()
    expect(page.locator(".message")).to_have_count(0)


def an_input_methods_enter_sends_nothing(page: Page) -> None:
    devtools = page.context.new_cdp_session(page)
    composing = {"text": "ㄋㄧˇ", "selectionStart": 3, "selectionEnd": 3}
    devtools.send("Input.imeSetComposition", composing)
    devtools.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    devtools.send("Input.insertText", {"text": "你好"})
    expect(page.locator(".message")).to_have_count(0)
    page.keyboard.press("Enter")
    expect(reply(page)).to_contain_text("Heard 你好")
    expect(page.locator("#chats")).to_have_text("你好")


def messages_are_edited_and_chats_renamed_and_deleted(page: Page) -> None:
    button(page, "Edit").click()
    page.get_by_label("Edit your message").fill("再見")
    page.locator(".editing").get_by_text("Send").click()
    expect(reply(page)).to_contain_text("Heard 再見")
    page.once("dialog", lambda dialog: dialog.accept("<b>Title</b>"))
    button(page, "Rename").click()
    expect(page.locator("#chats")).to_have_text("<b>Title</b>")
    page.reload()
    expect(page.locator(".message")).to_have_count(2)
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Delete").click()
    expect(page.locator("#chats")).to_be_empty()


def text_stays_text_and_files_go_up(page: Page) -> None:
    new_chat(page)
    say(page, HOSTILE)
    expect(reply(page)).to_contain_text("<script>alert(1)</script> [a](javascript:")
    expect(
        page.locator("#messages :is(img, script, a[href^=javascript])")
    ).to_have_count(0)
    page.locator("#picker").set_input_files(
        {"name": "筆記.md", "mimeType": "text/markdown", "buffer": b"# Hi"}
    )
    expect(page.locator("#files")).to_contain_text("筆記.md")
    say(page, "files")
    expect(reply(page)).to_contain_text("筆記.md (text/markdown, 4 bytes)")
    say(page, "fail")
    expect(reply(page)).to_contain_text("The model failed")


def a_run_outlasts_a_reload_and_stops_when_told(page: Page) -> None:
    new_chat(page)
    say(page, "slow", wait=False)
    expect(reply(page)).to_contain_text("One,")
    page.reload()
    expect(reply(page)).to_contain_text("One,")
    page.request.post(URL + "../release")
    expect(reply(page).locator(".markdown")).to_have_text("One, two.")
    expect(page.locator("#send")).to_be_visible()
    say(page, "slow", wait=False)
    expect(reply(page)).to_contain_text("One,")
    button(page, "Stop").click()
    expect(reply(page)).to_contain_text("Stopped.")


def calls_are_denied_edited_and_answered(page: Page) -> None:
    new_chat(page)
    say(page, 'call pay {"n":50}')
    page.reload()
    button(page, "Deny").press("Enter")
    expect(reply(page)).to_contain_text("Got denied")
    expect(page.locator("#send")).to_be_visible()
    say(page, 'call pay {"n":50}')
    reply(page).get_by_role("button", name="Edit").click()
    page.get_by_label("Arguments").fill("{")
    button(page, "Approve").click()
    expect(reply(page)).to_contain_text("That is not JSON")
    page.get_by_label("Arguments").fill('{"n": 40}')
    button(page, "Approve").click()
    expect(reply(page)).to_contain_text('{"pay":40}')
    expect(reply(page).locator("pre").first).to_be_hidden()
    reply(page).locator("summary").press("Enter")
    expect(reply(page).locator("pre").first).to_contain_text('"n": 40')
    say(page, 'call ask_user {"question":"幾位？","options":["二","四"]}')
    button(page, "四").click()
    expect(reply(page)).to_contain_text("Got 四")
    expect(page.locator("#send")).to_be_visible()

    say(page, 'call pay {"n":1}; pay {"n":2}')
    reply(page).get_by_role("button", name="Edit").last.click()
    page.get_by_label("Arguments").fill('{"n": 3}')
    reply(page).get_by_role("button", name="Approve").first.click()
    expect(reply(page).locator(".done")).to_have_count(1)
    expect(page.locator("#send")).to_be_visible()
    button(page, "Approve").click()
    expect(reply(page).locator(".markdown")).to_contain_text('{"pay":3}')


def markdown_citations_and_traces_open(page: Page) -> None:
    new_chat(page)
    say(page, MARKDOWN)
    for tag in ["h3", "strong", "ol > li > ul em", "table", "pre"]:
        expect(reply(page).locator(tag)).to_have_count(1)
    button(page, "[1]").click()
    expect(page.get_by_role("dialog")).to_contain_text("<b>Not bold.</b>")
    page.keyboard.press("Escape")
    with page.expect_popup() as trace:
        page.get_by_role("link", name="Trace").click()
    expect(trace.value.locator("body")).to_contain_text("answered")
    say(page, 'call look {"n":1}; pay {"n":80}')


def it_fits_a_phone_in_light_and_dark(page: Page) -> None:
    page.screenshot(path=SCREENSHOTS / "chat-wide.png")
    page.set_viewport_size({"width": 390, "height": 780})
    page.emulate_media(color_scheme="dark")
    button(page, "Approve").scroll_into_view_if_needed()
    page.screenshot(path=SCREENSHOTS / "chat-phone.png")
    assert page.evaluate("[document.body, scroller].every(it => it.scrollWidth <= 390)")
    expect(page.locator("#side")).to_be_hidden()
    button(page, "Chats").click()
    page.locator(".chat").last.click()
    expect(page.locator("#side")).to_be_hidden()
    expect(page.locator("#messages")).to_contain_text("筆記.md")


expect.set_options(timeout=30_000)
faults: list[str] = []
with launched() as browser:
    tab = browser.new_page(viewport={"width": 1200, "height": 900})
    tab.on("pageerror", lambda error: faults.append(error.message))
    tab.on("console", lambda message: faults.append(message.text))
    tab.on(
        "request", lambda it: None if it.url.startswith(URL) else faults.append(it.url)
    )
    tab.goto(URL, wait_until="networkidle")
    an_input_methods_enter_sends_nothing(tab)
    messages_are_edited_and_chats_renamed_and_deleted(tab)
    text_stays_text_and_files_go_up(tab)
    a_run_outlasts_a_reload_and_stops_when_told(tab)
    calls_are_denied_edited_and_answered(tab)
    markdown_citations_and_traces_open(tab)
    it_fits_a_phone_in_light_and_dark(tab)
assert not faults, faults
