"""The HTML report in Chromium. `make test-browser` runs these tests."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from report_cases import FIT_BUILDERS, MARKUP_NAMES, POINTS, SITES, fit_named_sites, get_fit

import pithset as ps

PHONE_VIEWPORT = {"width": 360, "height": 740}
DESKTOP_VIEWPORT = {"width": 1200, "height": 900}
MIN_FONT_PIXELS = 12


@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium")
    assert executable_path, "chromium is not on PATH; run make test-browser"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_report(browser, tmp_path):
    """Yield a function that opens a report. Any request, console message or dialog fails."""
    context = browser.new_context(offline=True)
    page = context.new_page()
    path = tmp_path / "plan.html"
    requests, events = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))

    def open_page(fit, baseline=None, viewport=DESKTOP_VIEWPORT):
        fit.write_report(path, baseline)
        page.set_viewport_size(viewport)
        page.goto(path.as_uri())
        for figure in page.locator(".figure").all():
            expect(figure.locator(".trace").first).to_be_attached()
        return page

    yield open_page
    context.close()
    assert (requests, events) == ([path.as_uri()], [])


def get_map_range(page):
    return np.array(page.evaluate("document.getElementById('map').layout.xaxis.range"))


def wait_for_relayout(page, action):
    page.evaluate(
        "() => { const map = document.getElementById('map');"
        "window.relayout = new Promise(resolve => map.once('plotly_relayout', resolve)); }"
    )
    action()
    page.evaluate("window.relayout")
    return get_map_range(page)


def read_hover_label(page, marker):
    """Hover over `marker`, which Plotly's drag layer covers, and return the label's first line."""
    page.mouse.move(0, 0)
    expect(page.locator(".hovertext")).to_have_count(0)
    marker.hover(force=True)
    return page.locator(".hovertext .line").first.text_content()


@pytest.mark.parametrize("name", FIT_BUILDERS)
def test_page_is_legible_at_phone_width(open_report, name):
    fit = get_fit(name)
    page = open_report(fit, None if name == "lines" else fit.centers[:1], PHONE_VIEWPORT)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    font_sizes = page.locator("main :is(h1, h2, p, li, dt, dd, th, td, pre, text)").evaluate_all(
        "nodes => nodes.map(node => parseFloat(getComputedStyle(node).fontSize))"
    )
    assert min(font_sizes) >= MIN_FONT_PIXELS
    clipped_texts = page.locator("section, dd").evaluate_all(
        "nodes => nodes.filter(x => x.scrollWidth > x.clientWidth + 1).map(x => x.textContent)"
    )
    assert clipped_texts == []
    expect(page.locator("#centers-table tbody tr")).to_have_count(len(fit.centers))


def test_headings_sort_numbers_and_names(open_report):
    # As text, these loads would sort as 1,000, 20, 300 and 9.
    fit = ps.kmedian(SITES[:4], 4, weights=[300, 9, 1000, 20], candidates=SITES)
    table = open_report(fit).locator("#centers-table")
    for heading, expected in [("Load", "BDAC"), ("Load", "CADB"), ("Center", "ABCD")]:
        table.get_by_role("button", name=heading).first.click()
        expect(table.locator("tbody td:first-child")).to_have_text(list(expected))
    expect(table.locator("th[aria-sort]")).to_have_text("Center")


@pytest.mark.parametrize("viewport", [DESKTOP_VIEWPORT, PHONE_VIEWPORT], ids=["desktop", "phone"])
def test_map_zooms_moves_and_resets(open_report, viewport):
    page = open_report(get_fit("antimeridian"), viewport=viewport)
    initial = get_map_range(page)
    zoomed = wait_for_relayout(page, page.get_by_role("button", name="Zoom in").click)
    assert np.ptp(zoomed) < 0.7 * np.ptp(initial)

    page.locator("#map").hover()
    scrolled = wait_for_relayout(page, lambda: page.mouse.wheel(0, -300))
    assert np.ptp(scrolled) < np.ptp(zoomed)

    def drag_map():
        box = page.locator("#map").bounding_box()
        page.mouse.down()
        page.mouse.move(box["x"] + 20, box["y"] + box["height"] / 2, steps=3)
        page.mouse.up()

    assert (wait_for_relayout(page, drag_map) > scrolled).all()
    reset = wait_for_relayout(page, page.get_by_role("button", name="Reset").click)
    assert reset == pytest.approx(initial, abs=0.01 * np.ptp(initial))


def test_map_shows_names_literally(open_report):
    page = open_report(get_fit("markup"))
    assert sorted(page.locator("#map .textpoint").all_text_contents()) == sorted(MARKUP_NAMES)
    expect(page.locator("#map .xtitle")).to_have_text("<i>x</i>")
    # The markers are four clients, and then four centers.
    labels = [read_hover_label(page, marker) for marker in page.locator("#map .point").all()]
    assert sorted(labels) == sorted(2 * MARKUP_NAMES)
    expect(page.locator("main :is(img, a, b, i, script)")).to_have_count(0)


@pytest.mark.parametrize("offset", [-0.2, 0.2])
def test_map_labels_closed_site_without_overlap(open_report, offset):
    closed_site = SITES[:1].assign(name=MARKUP_NAMES[0], y=SITES["y"][0] + offset)
    page = open_report(fit_named_sites(2, fixed=["A", "B"]), closed_site)
    labels = page.locator("#map .textpoint")
    expect(labels).to_have_text([MARKUP_NAMES[0], "A", "B"])
    upper, lower = sorted((labels.nth(i).bounding_box() for i in (0, 1)), key=lambda box: box["y"])
    assert upper["y"] + upper["height"] <= lower["y"]


@pytest.mark.parametrize("min_load", [None, 5])
def test_tables_fit_desktop_width(open_report, min_load):
    coordinates = POINTS / 100 + [60.1, 24.9]
    sites = pd.DataFrame(coordinates[:8], columns=["lat", "lon"])
    sites["name"] = [f"Regional distribution center, northern district {i}" for i in range(8)]
    fit = ps.kmedian(
        coordinates, 3, candidates=sites, metric="haversine", capacity=50, min_load=min_load
    )
    overflows = (
        open_report(fit, sites[:2])
        .locator(".table-frame, td")
        .evaluate_all("nodes => nodes.map(node => node.scrollWidth - node.clientWidth)")
    )
    assert max(overflows) == 0


def test_bars_and_tables_show_names_literally(open_report):
    page = open_report(get_fit("markup matrix"), MARKUP_NAMES[:1])
    for selector in (
        "#loads .ytick",
        "#centers-table td:first-child",
        "#changes-table td:first-child",
    ):
        assert sorted(page.locator(selector).all_text_contents()) == sorted(MARKUP_NAMES)
    labels = [read_hover_label(page, bar) for bar in page.locator("#loads .point").all()]
    assert sorted(labels) == sorted(MARKUP_NAMES)
    expect(page.locator("main :is(img, a, b, i, script)")).to_have_count(0)


def test_saving_is_on_first_screen(open_report):
    page = open_report(fit_named_sites(), POINTS[:2], PHONE_VIEWPORT)
    for label in ("Saving", "Sites kept", "Sites closed", "Sites opened", "Clients reassigned"):
        expect(page.locator("#comparison").get_by_text(label, exact=True)).to_be_in_viewport()
