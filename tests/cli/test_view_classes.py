"""The page of a detector with two classes: which class is worst, and where its mistakes are."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from hoglbp_torch.data.images import to_pil
from hoglbp_torch.task.cases import Case, Confusion, Fate, count_confusions
from tests.browser import served, visit
from tests.helpers import shape_scene

MODEL = Path(__file__).parents[1] / "models/saved/format-2/network.safetensors"


def crowd():
    """Thirty crosses, of which the one in the top right corner has no true box."""
    tile, [(x1, y1, x2, y2)] = shape_scene(100, ["cross"], (48, 48), (36, 37))
    corners = [(48 * column, 48 * row) for row in range(5) for column in range(6)]
    corners.remove((240, 0))
    return tile.repeat(1, 5, 6), [("cross", [x + x1, y + y1, x + x2, y + y2]) for x, y in corners]


def labelled_as(seed, kinds, labels):
    image, boxes = shape_scene(seed, kinds)
    return image, [(label, box) for label, box in zip(labels, boxes, strict=True) if label]


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    image, objects = labelled_as(101, ["cross"], ["cross"])
    phantoms = [("ring", [x, 120, x + 30, 150]) for x in range(0, 160, 40)]
    scenes = {
        "a-missed-rings": (image, objects + phantoms),
        "crowd": crowd(),
        "false-crosses": labelled_as(103, ["cross", "cross", "ring"], [None, None, "ring"]),
        "only-a-ring": labelled_as(104, ["ring"], ["ring"]),
        "swapped": labelled_as(102, ["ring", "ring", "cross"], ["cross", "cross", "ring"]),
    }
    for name, (image, objects) in scenes.items():
        to_pil(image).save(folder / f"{name}.png")
        shapes = [
            {"label": label, "shape_type": "rectangle", "points": [box[:2], box[2:]]}
            for label, box in objects
        ]
        record = {"imagePath": f"{name}.png", "shapes": shapes}
        (folder / f"{name}.json").write_text(json.dumps(record))
    with served(MODEL, "--data", folder) as address:
        yield address


def test_a_click_on_a_class_puts_its_own_mistakes_first(page, address):
    visit(page, address)
    page.click("#test-all")
    files = page.locator("#gallery .file")
    expect(page.locator("#gallery .wrong .file").first).to_have_text("a-missed-rings.png")
    page.click("#confusion-table button:text-is('cross')")
    order = ["swapped.png", "false-crosses.png", "crowd.png", "a-missed-rings.png"]
    expect(files).to_have_text(order)
    expect(page.locator("#gallery .outcome").nth(1)).to_have_text("✗ false cross (2)")
    page.click("#confusion-table tr:has-text('cross') td:nth-child(4) button")
    expect(files).to_have_text(["false-crosses.png", "crowd.png", "swapped.png"])


def test_the_worst_class_and_the_most_confused_pair_are_at_the_top(page, address):
    visit(page, address)
    page.click("#test-all")
    ring, cross = ["ring", "7", "5", "2", "78%"], ["cross", "32", "2", "4", "17%"]
    expect(page.locator("#confusion-table td")).to_have_text(ring + cross)
    pair = "cross was called ring (2), and the reverse (1)"
    expect(page.locator("#pair-table td")).to_have_text([pair, "3"])
    page.click("#pair-table button")
    expect(page.locator("#gallery .file")).to_have_text(["swapped.png"])
    page.click("#gallery button")
    expect(page.locator("#table td:text-is('false: it is cross')")).to_have_count(2)
    expect(page.locator("#table td:text-is('missed: called cross')")).to_have_count(1)


def test_a_pair_is_ranked_by_both_its_directions():
    mistakes = ["ab"] * 4 + ["cd"] * 2 + ["dc"] * 3
    cases = [Case(Fate.MISCLASSIFIED, truth, called) for truth, called in mistakes]
    assert count_confusions(cases) == [Confusion("d", "c", 3, 2), Confusion("a", "b", 4, 0)]


def test_the_one_mistake_in_a_crowd_is_tagged_whole_and_listed_first(page, address):
    visit(page, f"{address}#photo=crowd.png")
    expect(page.locator(".box")).to_have_count(30)
    expect(page.locator("#table td:last-child").first).to_have_text("false")
    expect(page.locator(".box span:visible")).to_have_count(1)
    for width in 1280, 390:
        page.set_viewport_size({"width": width, "height": 860})
        expect(page.locator(".box.false span")).to_be_in_viewport(ratio=0.99)  # and not clipped
    page.locator("#table tr").nth(3).hover()
    expect(page.locator(".box span:visible")).to_have_count(2)


def test_a_narrow_table_is_readable_and_follows_the_arrow_keys(page, address):
    page.set_viewport_size({"width": 390, "height": 860})
    visit(page, f"{address}#photo=swapped.png")
    lines_in = """(cell) => {
        const text = document.createRange();
        text.selectNodeContents(cell);
        return text.getClientRects().length;
    }"""
    assert page.locator("#table td").first.evaluate(lines_in) == 1
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#details").evaluate("list => list.scrollWidth <= list.clientWidth")

    page.click("#gallery button[title='crowd.png']")
    rows = page.locator("#table tr[data-key]")
    expect(rows).to_have_count(30)
    rows.last.focus()
    gap_below_header = """() => document.activeElement.getBoundingClientRect().top
        - document.querySelector("#table th").getBoundingClientRect().bottom"""
    for _ in range(10):
        page.keyboard.press("ArrowUp")
        assert page.evaluate(gap_below_header) > -1
    expect(rows.nth(19)).to_be_focused()
