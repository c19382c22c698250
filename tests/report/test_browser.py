"""The page in a real browser."""

import base64
import io
import shutil
import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageColor
from playwright.sync_api import expect, sync_playwright
from report.made_up import Candidate, made_up_run, true_field

from mpido.report.film import LAND
from mpido.report.run import write_report
from mpido.storage.manifest import CaseRecord

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NAMES = ["<script>", "$x$", "_</script><img src=x onerror=\"document.title='run'\">" + "long" * 10]
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    candidates = {
        name: Candidate(-1 - 20 * k, parameters={"k": (k, k + 1)}, outliers=[2])
        for k, name in enumerate(NAMES)
    }
    candidates["<b>"] = Candidate(done=1, failure="<i>blew up")
    changes = {
        "manifest": {"case": CaseRecord("made-up", {"title": "</title><script>"})},
        "columns": {"instrument": "<u>"},
    }
    path = tmp_path_factory.mktemp("browser")
    folder = made_up_run(path, candidates, cycles=4, cells=(64, 32), variables=["u", "rho"], **changes)
    return write_report(folder).as_uri()


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture(scope="module")
def page(browser, address):
    page, troubles = browser.new_page(), []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", troubles.append)
    page.on("request", lambda request: request.url.startswith(("data:", address)) or troubles.append(request))
    page.goto(address)
    yield page
    assert not troubles


def test_names_stay_text(page):
    assert page.title() == page.inner_text("h1") == "</title><script>"
    assert "The likeliest candidate is <script> (probability" in page.inner_text(".answer")
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == [*NAMES, "<b>"]
    assert page.locator("script").count() == 2 and page.locator("b, i, u, img[onerror]").count() == 0
    drawing = page.locator(".panels figure img").first.get_attribute("src").partition(",")[2]
    texts = {
        "".join(node.itertext()) for node in ET.fromstring(base64.b64decode(drawing)).findall(".//{*}text")
    }
    assert {"<script>", "$x$", "<b>"} <= texts


def colour_at(page, x, y):
    """Return the colour on screen at a place on the first map."""
    picture = Image.open(io.BytesIO(page.locator(".map img").first.screenshot())).convert("RGB")
    return np.array(picture.getpixel((x / 8 * picture.width, (1 - y / 4) * picture.height)))


def value_at(page, x, y):
    """Read the first map as a person would, against the ends of its colour bar."""
    shades = matplotlib.colormaps["viridis"](np.linspace(0, 1, 256))[:, :3] * 255
    low, high = (float(page.locator(end).first.inner_text()) for end in (".low", ".high"))
    return low + (high - low) * np.abs(shades - colour_at(page, x, y)).sum(axis=1).argmin() / 255


def test_the_slider_and_the_menu_choose_the_map(page):
    assert page.inner_text("output") == "t = 4"
    page.get_by_label("Time").press("Home")
    page.get_by_label("Time").press("ArrowRight")
    assert page.inner_text("output") == "t = 2"
    assert value_at(page, 4, 1) == pytest.approx(true_field(4, 1, 2), abs=0.15)
    page.get_by_label("Field").select_option("rho")
    titles = [f"{view} of rho" for view in ("Mean", "Truth", "Spread", "Error")]
    assert page.locator(".view h3").all_inner_texts() == titles
    assert value_at(page, 7, 3.5) == pytest.approx(true_field(7, 3.5, 2) + 10, abs=0.15)


def test_solids_and_sensors_are_in_their_places(page):
    assert tuple(colour_at(page, 1, 3.5)) == ImageColor.getrgb(LAND)
    assert colour_at(page, 6, 1).min() > 200 > colour_at(page, 6, 2).min()


def test_play_runs_to_the_end_and_stops(page):
    page.get_by_label("Time").press("Home")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("output")).to_have_text("t = 4")
    expect(page.get_by_role("button")).to_have_text("Play")


@pytest.mark.parametrize(("width", "columns"), [(360, 1), (1280, 2)])
def test_every_image_shows_and_nothing_sticks_out(page, width, columns):
    page.set_viewport_size({"width": width, "height": 800})
    page.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    assert len({view.bounding_box()["x"] for view in page.locator(".view").all()}) == columns


def test_the_last_maps_show_without_scripts(browser, address):
    page = browser.new_page(java_script_enabled=False)
    page.goto(address)
    assert page.locator(".controls").is_hidden()
    assert value_at(page, 4, 1) == pytest.approx(true_field(4, 1, 4), abs=0.15)
