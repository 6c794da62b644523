"""The console in Chromium. Without one on PATH, these tests fail."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from mnemolog.calls.keys import RIGHTS
from tests.support.events import said, task

MARKUP = '<img src="x" id="planted"><b>&amp;</b>'


@pytest.fixture(scope="module")
def browser():
    # With neither, Playwright uses the build that scripts/test had it install.
    program = shutil.which("chromium") or shutil.which("google-chrome")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # The browser's own services get no name resolved, so they can report to nobody.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(
            executable_path=program, args=[offline, "--no-proxy-server"]
        )


@pytest.fixture
def sign_in(browser, keyed):
    """Gives the page. Afterwards: it asked no other server, and no script or policy complained."""
    page, urls, complaints = browser.new_page(), [], []
    page.set_default_timeout(60_000)
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", complaints.append)
    page.on("console", lambda line: "Content Security" in line.text and complaints.append(line))
    page.goto(keyed.url)

    def enter(key, user=None):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        if user:
            page.get_by_label("User").fill(user)
            page.keyboard.press("Tab")
        return page

    yield enter
    page.close()
    assert not complaints
    assert all(url.startswith(keyed.url) and "minh" not in url for url in urls)


def visit(page, view, asking=None):
    page.get_by_role("navigation").get_by_text(view).click()
    expect(page.locator("h1")).to_have_text(view)
    if asking:
        page.locator(".ask input").fill(asking)
        page.keyboard.press("Enter")


def test_a_hit_leads_to_its_source_and_its_thread(sign_in, operator):
    operator.append([said("I live in Hue", thread="chat"), *task("book a van", ["quote", "book"])])
    operator.sync()
    page = sign_in(operator.create_key(RIGHTS).secret, "minh")
    visit(page, "Search", "where does minh live")
    source = page.locator("article", has=page.locator(".semantic")).locator("blockquote")
    expect(source).to_contain_text("I live in Hue")
    source.get_by_role("link", name="chat").click()
    expect(page.locator(".said")).to_contain_text(["I live in Hue"])
    visit(page, "Thread", "task-1")
    expect(page.locator(".action")).to_contain_text(
        ["book a van", "quote", "done", "book", "done", "succeeded"]
    )
    visit(page, "Procedures")
    expect(page.locator("article")).to_contain_text("1 of 1 run succeeded")


def test_facts_are_drawn_to_scale(sign_in, operator):
    for city, year in (("Hanoi", 2010), ("Saigon", 2014), ("Hue", 2016)):
        operator.remember(f"Lives in {city}", user="minh", key="home", valid_from=f"{year}-01-01")
    page = sign_in(operator.create_key(["read"], user="minh").secret)
    visit(page, "Facts")
    expect(page.locator(".fact")).to_contain_text(["Hanoi", "Saigon", "Hue"])
    hanoi, saigon, hue = (bar.bounding_box() for bar in page.locator(".bar").all())
    assert hanoi["width"] == pytest.approx(2 * saigon["width"], abs=2)
    assert saigon["x"] + saigon["width"] == pytest.approx(hue["x"], abs=1)
    page.get_by_text("Lives in Saigon").click()
    expect(page.locator("article")).to_contain_text("1 Jan 2014, 00:00:00 UTC to 1 Jan 2016")
    visit(page, "Retention")
    expect(page.get_by_role("alert")).to_contain_text("lacks the right to erase")


def test_an_erasure_is_followed_to_its_receipt(sign_in, operator):
    operator.append(said("hello"))
    erasure = operator.forget(user="minh")
    page = sign_in(operator.create_key(RIGHTS).secret)
    visit(page, "Retention")
    expect(page.get_by_role("row", name="episodic")).to_contain_text("365")
    page.locator("summary").click()
    expect(page.locator("details dl")).to_contain_text("episodic: 1")
    operator.hurry_erasure(erasure.id)
    expect(page.locator("summary .badge")).to_have_text("erased")
    expect(page.get_by_text("Not checked")).to_be_visible()
    visit(page, "Status")
    expect(page.get_by_text("up to date").first).to_be_visible()


def test_stored_text_stays_text_in_every_view(sign_in, operator):
    operator.append(task(MARKUP, [MARKUP], user=MARKUP, name=MARKUP))
    operator.append(said(MARKUP, MARKUP, MARKUP, name=MARKUP, id=MARKUP))
    operator.remember(MARKUP, user=MARKUP, key=MARKUP)
    hold = operator.hold(MARKUP, user="lan")
    operator.sync()
    page = sign_in(operator.create_key(RIGHTS).secret, MARKUP)
    asked = {"Search": "planted", "Thread": MARKUP}
    for view in ("Search", "Thread", "Facts", "Procedures", "Retention"):
        visit(page, view, asked.get(view))
        expect(page.locator("main .stack").first).to_contain_text(MARKUP)
        assert page.locator("#planted").count() == 0
    operator.release_hold(hold.id)


def test_a_wrong_key_is_told_so_and_signing_out_forgets_the_right_one(sign_in, operator):
    expect(sign_in("mnl_wrong").get_by_role("alert")).to_contain_text("unknown or revoked")
    page = sign_in(operator.create_key(["read"]).secret)
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in")
