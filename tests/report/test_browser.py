"""Reports in headless Chromium."""

import shutil

import pytest

import lagmark as lm

FEATURE, P_VALUE = 0, 7


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH.")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Open a report offline. It may log no error and ask for nothing but itself."""
    context, complaints, path = browser.new_context(offline=True), [], tmp_path / "report.html"

    def open_report(reported, width=1280):
        reported.report(path)
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 900})
        for event in ("pageerror", "console"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.on("request", lambda request: request.url == path.as_uri() or complaints.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_report
    context.close()
    assert complaints == []


def column(page, place):
    return page.locator(f".searchable tbody td:nth-child({place + 1})").all_text_contents()


def test_twenty_thousand_rows_sort_search_and_page(show):
    subjects, assays = lm.datasets.simulate_tables(60, features=20_000, alpha=1.5, max_visits=3)
    assays["f0007"] = 1.0
    hits = lm.scan("value(feature)", lm.Cohort(subjects, assays))
    page = show(hits)
    status = page.get_by_role("status")
    assert status.text_content() == "Rows 1 to 25 of 20,000"
    assert column(page, FEATURE) == hits.top(25)

    page.get_by_role("button", name="Next").click()
    assert column(page, FEATURE) == hits.top(50)[25:]

    page.get_by_role("button", name="feature", exact=True).click()
    assert column(page, FEATURE) == sorted(hits.table["feature"], key=lambda name: int(name[1:]))[:25]

    by_p_value = page.locator("th button").nth(P_VALUE)
    by_p_value.click()
    assert list(map(float, column(page, P_VALUE))) == pytest.approx(hits.ranked(25)["p_value"].tolist(), rel=0.05)
    by_p_value.click()
    assert set(map(float, column(page, P_VALUE))) == {1.0}

    search = page.get_by_role("searchbox")
    search.fill("F1999")
    assert set(column(page, FEATURE)) == {"f1999", *(f"f1999{digit}" for digit in range(10))}
    search.fill("constant")
    assert column(page, FEATURE) == ["f0007"]
    search.fill("absent")
    assert status.text_content() == "No row matches"


def test_hostile_names_stay_text_in_a_scan(show, hostile):
    page = show(lm.scan("value(feature)", hostile, lags=[0, 1]))
    assert set(column(page, FEATURE)) == set(hostile.features)
    assert hostile.features[0] in page.locator("#finding").text_content()
    assert page.evaluate("window.hacked") is None


def test_hostile_names_stay_text_in_a_fit_that_suits_a_phone(show, hostile):
    fit = lm.cox("value(feature) + age", hostile)
    page = show(fit, width=360)
    assert set(fit.coefficients.index) <= set(page.locator("td").all_text_contents())
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
