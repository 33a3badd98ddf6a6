import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import taijax as ti


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.mark.parametrize("is_inline", [False, True], ids=["file", "notebook"])
def test_stepping_through_the_page(browser, tmp_path, is_inline):
    ti.init(backend="ref")
    x = ti.field(int, 4)

    @ti.kernel
    def shift():
        for i in range(3):
            x[i + 1] = x[i] + 1  # </script><b id="injected">

    trace, file, complaints = ti.trace(shift), tmp_path / "trace.html", []
    file.write_text('<meta charset="utf-8">' + trace._repr_html_() if is_inline else trace.html(), encoding="utf-8")
    tab = browser.new_page()
    tab.on("pageerror", complaints.append)
    tab.on("request", lambda request: request.url == file.as_uri() or complaints.append(request.url))
    tab.goto(file.as_uri())
    page = tab.frame_locator("iframe") if is_inline else tab
    cells = page.locator(".grid .cell")

    expect(cells).to_have_text(["0", "0", "0", "0"])
    page.locator("#mistake").click()
    expect(page.locator("#position")).to_have_text("step 3 of 4, iteration i = 1")
    expect(page.locator(".line.current")).to_contain_text('# </script><b id="injected">')
    expect(page.locator("#step")).to_contain_text("race: this reads 1 from x[1]")
    expect(page.locator(".grid .reads")).to_have_text("1")
    expect(page.locator(".grid .racy")).to_have_count(2)
    page.locator("#slider").fill("3")
    expect(cells).to_have_text(["0", "1", "2", "3"])
    cells.nth(0).click()
    expect(cells).to_have_text(["0", "1", "0", "0"])
    expect(page.locator("#injected")).to_have_count(0)
    assert not complaints
