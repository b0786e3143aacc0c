"""The page of a detector: its mistakes, its threshold, and its zoom."""

import json
import re
import shlex

import pytest
import torch
from PIL import ExifTags, Image
from playwright.sync_api import expect

from hoglbp_torch.data.images import to_pil
from tests.browser import served, visit
from tests.helpers import portrait


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    """In `wrong.png`, one face has no true box and one true box has no face."""
    folder = tmp_path_factory.mktemp("faces")
    (folder / "images").mkdir()
    crowd = torch.cat([portrait(shift)[:, 40:190, 70:220] for shift in range(0, 30, 10)], 2)
    images = {
        "crowd": torch.cat([crowd] * 3, 1),
        "right": portrait(),
        "wrong": torch.cat([portrait()] * 2, 2),
    }
    for name, image in images.items():
        to_pil(image).save(folder / f"images/{name}.png")
    face = "95 70 195 170"
    lines = [f"right.png {face}", f"wrong.png {face}", "wrong.png 230 10 310 90"]
    (folder / "boxes.txt").write_text("\n".join(lines))
    with served("face", "--data", folder) as address:
        yield address


def pick(page, name):
    page.click(f"#gallery button[title$='{name}']")
    expect(page.locator("#source")).to_contain_text(name)


def test_missed_and_false_boxes_are_told_apart(page, address):
    visit(page, address)
    page.click("#test-all")
    page.click("#gallery button.wrong[title$='wrong.png']")
    expect(page.locator("#legend li")).to_have_text(["right: 1", "false: 1", "missed: 1"])
    colours = {
        page.locator(f".box.{state}").evaluate("box => getComputedStyle(box).borderColor")
        for state in ("right", "false", "missed")
    }
    assert len(colours) == 3
    expect(page.locator("#confusion-table td")).to_have_text(["face", "3", "1", "10", "85%"])


def test_the_command_shown_gives_predict_the_same_boxes(page, address, hoglbp):
    visit(page, address)
    pick(page, "crowd.png")
    command = shlex.split(page.inner_text("#command"))[1:]
    scores = json.loads(hoglbp(*command, "--threshold", 0, "--json").out)["scores"]
    counts = set()
    for threshold in {f"{score:.2f}" for score in scores[::2]}:  # where rounding would show
        page.locator("#threshold").fill(f"{float(threshold):g}")
        expect(page.locator("#threshold-value")).to_have_text(threshold)
        expect(page.locator("#command")).to_have_text(re.compile(f"{float(threshold):g}$"))
        said = json.loads(hoglbp(*shlex.split(page.inner_text("#command"))[1:], "--json").out)
        shown = page.locator("#table td:first-child").all_inner_texts()
        assert len(shown) == len(said["boxes"]) == page.locator(".box").count()
        for cell, box in zip(shown, said["boxes"], strict=True):
            assert json.loads(cell) == pytest.approx(box, abs=0.55)
        counts.add(len(shown))
    assert len(counts) > 2


def test_the_threshold_stays_and_the_verdicts_follow_it(page, address):
    visit(page, address)
    pick(page, "wrong.png")
    page.locator("#threshold").fill("1")
    pick(page, "right.png")
    expect(page.locator("#headline")).to_have_text("0 objects found")
    expect(page.locator("#verdict")).to_contain_text("Wrong")
    page.click("#test-all")
    expect(page.locator("#confusion-table td")).to_have_text(["face", "3", "3", "0", "100%"])
    expect(page.locator("#threshold")).to_have_value("1")
    page.locator("#threshold").fill("0.62")
    expect(page.locator("#verdict")).to_contain_text("Right")
    expect(page.locator("#gallery button.right")).to_have_attribute("title", re.compile("right"))


def test_a_photo_that_is_loading_survives_the_slider(page, address):
    visit(page, address)
    pick(page, "right.png")
    held = []
    page.route("**/results/*", lambda route: held.append(route), times=1)
    page.click("#gallery button[title$='wrong.png']")
    expect(page.locator("#working")).to_be_visible()
    page.locator("#threshold").fill("0.5")
    held[0].continue_()
    expect(page.locator("#command")).to_contain_text("wrong.png --threshold 0.5")
    expect(page.locator("#working")).to_be_hidden()
    assert page.locator("#photo").evaluate("photo => photo.naturalWidth") == 640


def test_a_crowd_can_be_zoomed_and_a_row_lights_its_box(page, address):
    visit(page, address)
    pick(page, "crowd.png")
    expect(page.locator(".box")).to_have_count(9)
    page.locator("#table tr").nth(3).hover()
    expect(page.locator(".box").nth(2)).to_have_class(re.compile("lit"))
    before = page.locator("#photo").bounding_box()["width"]
    page.click("#zoom-in")
    assert page.locator("#photo").bounding_box()["width"] == pytest.approx(2 * before, abs=2)
    page.dblclick("#viewport")
    assert page.locator("#photo").bounding_box()["width"] == pytest.approx(4 * before, abs=4)


def test_twelve_megapixels_on_their_side_are_shown_upright(page, address, hoglbp):
    upright = to_pil(portrait()[:, :, 70:220]).resize((3000, 4000))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    upright.rotate(90, expand=True).save("phone.jpg", exif=exif)
    visit(page, address)
    page.set_input_files("#file", "phone.jpg")
    expect(page.locator("#source")).to_have_text("phone.jpg")
    photo, box = (page.locator(each).first.bounding_box() for each in ("#photo", ".box"))
    assert photo["width"] / photo["height"] == pytest.approx(0.75, abs=0.01)
    x1, y1, x2, y2 = json.loads(hoglbp("predict", "face", "phone.jpg", "--json").out)["boxes"][0]
    assert x1 < 1500 < x2  # her nose
    assert y1 < 2400 < y2
    shown = [(box[axis] - photo[axis]) * 3000 / photo["width"] for axis in "xy"]
    assert shown == pytest.approx([x1, y1], abs=20)


def test_each_dropped_file_is_shown_or_named(page, address, tmp_path):
    for name, faces in ("one.png", 1), ("two.png", 2):
        to_pil(portrait().repeat(1, 1, faces)).save(tmp_path / name)
    (tmp_path / "notes.png").write_text("no picture")
    files = [str(tmp_path / name) for name in ("", "one.png", "notes.png", "two.png")]
    visit(page, address)
    browser = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": files, "dragOperationsMask": 1}
    for step in "dragEnter", "dragOver", "drop":
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 900, "y": 400, "data": dragged})
    expect(page.locator("#error")).to_contain_text(f"{tmp_path.name} is a folder")
    expect(page.locator("#error")).to_contain_text("notes.png is damaged")
    expect(page.locator("#headline")).to_have_text("1 object found")
    expect(page.locator("#uploads button")).to_have_text(["one.png", "two.png"])
    page.locator("#uploads button").last.click()
    expect(page.locator("#headline")).to_have_text("2 objects found")
    expect(page.locator("#error")).to_be_hidden()
