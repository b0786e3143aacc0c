"""`hoglbp label` in a browser."""

import errno
import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect

import hoglbp_torch as hl
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.detect.network import schedule
from hoglbp_torch.labelling.box_teacher import BoxTeacher
from hoglbp_torch.labelling.class_teacher import ClassTeacher
from tests.browser import served_labelling, visit
from tests.data.annotated import CAT, IMAGE, labelme, shape, write
from tests.helpers import portrait, write_images

DOG = [120, 30, 170, 70]


@pytest.fixture(autouse=True)
def _no_lessons(monkeypatch):
    """Other tests watch the model learn."""
    for teacher in BoxTeacher, ClassTeacher:
        monkeypatch.setattr(teacher, "lesson", lambda *_: None)


@pytest.fixture
def cats(tmp_path):
    """The first photo has a cat."""
    label = labelme(shape("rectangle", [CAT[:2], CAT[2:]]))
    return write(tmp_path / "cats", {"a.jpg": IMAGE, "a.json": label, "b.jpg": IMAGE})


def saved(path):
    shapes = json.loads(path.read_text())["shapes"]
    return [(each["label"], [*each["points"][0], *each["points"][1]]) for each in shapes]


def on_screen(page, x, y, width=200):
    """Where the browser shows a point of a photo of this width."""
    area = page.locator("#photo").bounding_box()
    zoom = area["width"] / width
    return area["x"] + zoom * x, area["y"] + zoom * y


def drag(page, corners, width=200):
    page.mouse.move(*on_screen(page, *corners[:2], width))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *corners[2:], width), steps=2)
    page.mouse.up()


def settle(page):
    page.wait_for_selector("body:not(.busy)")
    expect(page.locator("#saving")).not_to_have_text("Saving…")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def near(box, pixels=1):
    return pytest.approx(box, abs=pixels)


def test_a_box_drawn_under_zoom_on_a_rotated_photo_holds_its_object(page, tmp_path):
    stored = Image.new("RGB", (2400, 1200))
    stored.paste("white", (1500, 300, 1620, 380))
    exif = Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / "a.jpg", exif=exif)
    upright = [820, 1500, 900, 1620]
    with served_labelling(tmp_path) as address:
        visit(page, address)
        page.mouse.move(*on_screen(page, 860, 1560, width=1200))
        for _ in range(10):
            page.mouse.wheel(0, -100)
        page.wait_for_function("() => document.getElementById('photo').naturalWidth === 1200")
        assert page.locator("#photo").bounding_box()["width"] > 1500
        drag(page, upright, width=1200)
        page.keyboard.type("<b>tile")
        page.keyboard.press("Enter")
        expect(page.locator(".box .tag")).to_have_text("<b>tile")
        page.locator(".box").screenshot(path=tmp_path / ".seen.png")
        press(page, "Enter")

    assert hl.read_image(tmp_path / ".seen.png").float().mean() > 200
    [sample] = hl.read_dataset(tmp_path).train
    assert sample.boxes == [near(upright)]
    x1, y1, x2, y2 = map(round, sample.boxes[0])
    assert hl.read_image(sample)[:, y1:y2, x1:x2].float().mean() > 240


def test_every_edit_by_mouse_is_saved_at_once_and_can_be_undone(page, cats):
    with served_labelling(cats) as address:
        visit(page, f"{address}#0")
        page.mouse.click(*on_screen(page, 30, 50))
        steps = [
            (lambda: drag(page, [30, 50, 40, 55]), [("cat", [20, 25, 60, 85])]),
            (lambda: drag(page, [60, 85, 80, 95]), [("cat", [20, 25, 80, 95])]),
            (lambda: drag(page, DOG), [("cat", [20, 25, 80, 95]), ("cat", DOG)]),
            (lambda: page.click("#delete"), [("cat", [20, 25, 80, 95])]),
        ]
        for edit, expected in steps:
            edit()
            settle(page)
            assert saved(cats / "a.json") == [(name, near(box)) for name, box in expected]
        press(page, "d", *["Control+z"] * 4)
        assert saved(cats / "a.json") == [("cat", CAT)]
        press(page, "Control+Shift+z")
        assert saved(cats / "a.json") == [("cat", near([20, 25, 60, 85]))]


def test_it_works_by_keyboard_alone(page, cats):
    with served_labelling(cats) as address:
        visit(page, address)
        expect(page.locator("#photo-name")).to_have_text("b.jpg")
        press(page, "b")
        [(_, first)] = saved(cats / "b.json")
        press(page, "ArrowRight", "Shift+ArrowDown")
        [(_, moved)] = saved(cats / "b.json")
        has_grown = [new > old for new, old in zip(moved, first, strict=True)]
        assert has_grown == [True, False, True, True]
        page.keyboard.press("c")
        page.keyboard.type("dog\n")
        expect(page.locator(".box .tag")).to_have_text("dog")
        press(page, "Enter", "Tab")
        expect(page.locator("#count")).to_have_text("2 of 2 photos done")
        page.locator(".box").focus()
        press(page, "2", "n")
        expect(page.locator("#trend")).to_have_text(
            "The last photo needed 1 correction, for 1 label."
        )
    assert (saved(cats / "a.json"), saved(cats / "b.json")) == ([], [("dog", moved)])


def test_one_finger_draws_and_two_zoom(browser, cats):
    with (
        served_labelling(cats) as address,
        browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True) as page,
    ):
        visit(page, address)
        screen = page.context.new_cdp_session(page)

        def touch(kind, *points):
            places = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(points)]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": places})

        before = page.locator("#photo").bounding_box()["width"]
        x, y = on_screen(page, 145, 50)
        touch("touchStart", (x - 20, y), (x + 20, y))
        touch("touchMove", (x - 40, y), (x + 40, y))
        touch("touchEnd")
        assert page.locator("#photo").bounding_box()["width"] == pytest.approx(2 * before, abs=2)
        touch("touchStart", on_screen(page, *DOG[:2]))
        touch("touchMove", on_screen(page, *DOG[2:]))
        touch("touchEnd")
        expect(page.locator("#saving")).to_have_text("Saved in LabelMe")
        assert saved(cats / "b.json") == [("cat", near(DOG))]
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_proposals_are_dashed_and_count_only_once_accepted(page, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "usual_steps", lambda *_: 1)
    for shift in 0, 8:
        to_pil(portrait(shift)).save(tmp_path / f"{shift}.png")
    with served_labelling(tmp_path, "--model", "face") as address:
        visit(page, f"{address}#0")
        expect(page.locator(".box")).to_have_css("border-style", "dashed")
        press(page, "d", "Enter")
        expect(page.locator("#trend")).to_contain_text("needed 0 corrections")
        assert [path.name for path in tmp_path.glob("*.json")] == ["8.json"]

        page.click("#finish")
        expect(page.locator("#run-title")).to_have_text("Your model is ready")
        run = re.fullmatch("hoglbp predict (.+) PHOTOS", page.inner_text("#run-command"))[1]
    assert Path(run).resolve().parent == tmp_path / "runs"
    assert [each.file for each in hl.load(run).data.train] == ["8.png"]


def test_photos_are_sorted_by_key(page, tmp_path):
    write_images(tmp_path, 2, size=(32, 32))
    with served_labelling(tmp_path) as address:
        visit(page, address)
        page.click("#change-job")
        page.wait_for_selector("body.sorting.ready")
        first = page.inner_text("#photo-name")
        page.keyboard.press("c")
        page.keyboard.type("fence\n")
        expect(page.locator("#photo-name")).not_to_have_text(first)
        settle(page)
        press(page, "1")
        assert len(list(tmp_path.glob("fence/*.png"))) == 2
        press(page, "Control+z")
        assert [path.name for path in tmp_path.glob("fence/*.png")] == [first]


def test_an_edit_from_outside_is_kept_beside_the_pages(page, cats):
    with served_labelling(cats) as address:
        visit(page, f"{address}#0")
        write(cats, {"a.json": labelme(shape("rectangle", [[60, 5], [90, 25]], "bird"))})
        drag(page, DOG)
        expect(page.locator("#notice")).to_contain_text("changed elsewhere")
        expect(page.locator(".box .tag")).to_have_text(["cat", "bird"])
    assert saved(cats / "a.json") == [("cat", near(DOG)), ("bird", [60, 5, 90, 25])]


def test_undo_keeps_what_came_from_outside(page, cats):
    with served_labelling(cats) as address:
        visit(page, f"{address}#0")
        drag(page, DOG)
        settle(page)
        press(page, "d")
        content = json.loads((cats / "a.json").read_text())
        content["shapes"].append(shape("rectangle", [[60, 5], [90, 25]], "bird"))
        write(cats, {"a.json": json.dumps(content)})
        press(page, "Control+z")
    assert saved(cats / "a.json") == [("cat", CAT), ("bird", [60, 5, 90, 25])]


def test_leaving_a_photo_does_not_finish_it(page, cats):
    with served_labelling(cats) as address:
        visit(page, f"{address}#1")
        drag(page, DOG)
        press(page, "d")
        expect(page.locator("#notice")).to_contain_text("b.jpg is kept as half done")
    assert [each.file for each in hl.read_dataset(cats).train] == ["a.jpg"]


def test_a_change_that_cannot_be_saved_is_taken_back(page, cats, monkeypatch):
    def read_only(descriptor):
        raise OSError(errno.EROFS, "Read-only file system")

    with served_labelling(cats) as address:
        visit(page, f"{address}#0")
        monkeypatch.setattr(os, "fsync", read_only)
        drag(page, DOG)
        expect(page.locator("#error")).to_contain_text("was not saved")
        expect(page.locator("#saving")).to_have_text("Not saved")
        expect(page.locator(".box")).to_have_count(1)


def test_a_photo_that_is_cut_short_cannot_be_labelled(page, cats):
    to_pil(portrait()).save(cats / "c.jpg")
    os.truncate(cats / "c.jpg", 1000)
    with served_labelling(cats) as address:
        visit(page, f"{address}#2")
        expect(page.locator("#error")).to_contain_text("c.jpg")
        press(page, "n")
    assert not (cats / "c.json").exists()


def test_a_change_outlives_a_full_disk_and_a_stopped_server(page, cats, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with served_labelling(cats) as address, monkeypatch.context() as patches:
        visit(page, f"{address}#0")
        patches.setattr(os, "fsync", full)
        drag(page, DOG)
        expect(page.locator("#error")).to_contain_text("Not saved yet. The disk is full")
        page.goto("about:blank")
    assert saved(cats / "a.json") == [("cat", CAT)]

    with served_labelling(cats, "--port", urlsplit(address).port) as address:
        visit(page, address)
        expect(page.locator("#notice")).to_contain_text("is now saved")
    assert saved(cats / "a.json") == [("cat", CAT), ("cat", near(DOG))]


def test_it_answers_only_its_own_tab(page, cats):
    def status(address, photo="b.jpg", **headers):
        edit = {"photo": photo, "base": [], "labels": {"is_done": True}}
        return page.request.put(address, data=edit, headers=headers).status

    with served_labelling(cats) as address:
        home, key = address.split("?")
        assert page.request.get(f"{home}pictures/0").status == 403
        assert status(f"{home}labels?key=guess") == 403
        assert status(f"{home}labels?{key}", origin="http://example.com") == 403
        assert status(f"{home}labels?{key}", host="example.com") == 400
        assert status(f"{home}labels?{key}", photo="../b.jpg") == 400
        assert not list(cats.parent.rglob("b.json"))
        assert status(f"{home}labels?{key}") == 200
