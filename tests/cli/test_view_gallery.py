"""The page of a classifier: finding one's way, and what happens behind its back."""

import shutil
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from hoglbp_torch import train
from tests.browser import served, visit
from tests.helpers import write_images


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """140 test images, of which two that are filed as fences show none."""
    folder = tmp_path_factory.mktemp("fences")
    for seed, (part, count) in enumerate([("train", 10), ("test", 70)]):
        write_images(folder / f"data/{part}/fence", count, seed)
        write_images(folder / f"data/{part}/no-fence", count, seed, upright=False)
    write_images(folder / "data/test/fence", 2, seed=2, upright=False)
    train(data=folder / "data", config="human", out=folder / "run")
    return folder


@pytest.fixture(scope="module")
def address(folder):
    with served(folder / "run") as address:
        yield address


def scroll_down(page):
    page.locator("#gallery").evaluate("list => list.scrollTo(0, 500)")
    expect(page.locator("#gallery")).not_to_have_js_property("scrollTop", 0)


def test_test_all_and_next_start_at_the_top(page, address):
    visit(page, address)
    scroll_down(page)
    page.click("#next")
    expect(page.locator("#gallery")).to_have_js_property("scrollTop", 0)
    scroll_down(page)
    page.click("#test-all")
    expect(page.locator("#gallery button.wrong").first).to_be_in_viewport()
    expect(page.locator("#shown")).to_have_text("1 to 60 of 140")


def test_filters_and_the_confusion_table_find_a_photo(page, address):
    visit(page, address)
    tiles = page.locator("#gallery button")
    page.fill("#search", "/37.")
    expect(tiles).to_have_count(2)
    page.select_option("#class", "no-fence")
    expect(tiles).to_have_attribute("title", "test/no-fence/37.png")
    page.click("#test-all")
    expect(page.locator("#confusion-table button")).to_have_text(["68", "2", "70"])
    page.click("#confusion-table .mistake")
    expect(tiles.locator(".file")).to_have_text(["1.png", "2.png"])


def test_a_tile_has_its_folder_its_true_class_and_its_verdict(page, address):
    visit(page, address)
    lines = page.locator("#gallery button").first.locator("> span")
    expect(lines).to_have_text(["1.png", "test/fence", "it is fence"])
    page.click("#test-all")
    expect(lines).to_have_text(["1.png", "test/fence", "it is fence", "✗ called no-fence"])


def test_a_search_takes_any_path_or_says_why_it_finds_nothing(page, folder, address):
    visit(page, address)
    tiles = page.locator("#gallery button")
    file = folder / "data/test/fence/37.png"
    for path in str(file), f" '{file}' ", file.as_uri(), r".\data\test\fence\37":
        page.fill("#search", path)
        assert [tile.get_attribute("title") for tile in tiles.all()] == ["test/fence/37.png"]
    page.select_option("#class", "no-fence")
    expect(page.locator("#absence")).to_contain_text("The filter hides 1 image that matches")
    page.click("#clear-filters")
    expect(tiles).to_have_count(1)
    for search in "data", str(folder / "data/train/fence/1.png"):
        page.fill("#search", search)
        expect(page.locator("#absence")).to_contain_text("Training images are not listed")


def test_test_all_follows_files_that_are_replaced_deleted_or_damaged(page, folder, tmp_path):
    data = tmp_path / "data"
    write_images(data / "fence", 3, seed=7)
    write_images(data / "no-fence", 3, seed=7, upright=False)
    with served(folder / "run", "--data", data) as address:
        visit(page, f"{address}#photo=fence/1.png&tested=1")
        accuracy = page.locator("#figures li").first
        expect(accuracy).to_contain_text("6 of 6")
        expect(page.locator("#verdict")).to_contain_text("Right")
        picture = page.locator("#groups img").first
        before = picture.get_attribute("src")

        shutil.copy2(data / "no-fence/1.png", data / "fence/1.png")
        (data / "fence/2.png").unlink()
        (data / "fence/3.png").write_text("no picture")
        page.click("#test-all")
        expect(accuracy).to_contain_text("3 of 4")
        expect(page.locator("#notice")).to_contain_text("No longer in the test (1): fence/2.png")
        expect(page.locator("#notice")).to_contain_text("3.png is damaged")
        expect(page.locator("#gallery button")).to_have_count(4)
        expect(page.locator("#verdict")).to_contain_text("Wrong")
        assert picture.get_attribute("src") != before


def test_back_and_a_pasted_address_keep_the_place(page, address):
    visit(page, address)
    source, tiles = page.locator("#source"), page.locator("#gallery button")
    tiles.nth(2).click()
    page.locator("#search").press_sequentially("/37")
    tiles.last.click()
    expect(source).to_have_text("test/no-fence/37.png")
    copied = page.url

    page.go_back()
    expect(source).to_have_text("test/fence/3.png")
    page.go_back()  # all the typing is one step
    expect(page.locator("#search")).to_have_value("")
    page.go_back()
    expect(page.locator("#drop")).to_be_visible()
    page.goto(copied)
    expect(source).to_have_text("test/no-fence/37.png")
    expect(tiles).to_have_count(2)


def test_a_click_survives_a_restart_with_other_numbers(page, folder, tmp_path):
    data = tmp_path / "data"
    write_images(data / "fence", 3, seed=7)
    write_images(data / "no-fence", 1, seed=7, upright=False)
    with served(folder / "run", "--data", data) as address:
        visit(page, address)
        page.evaluate("Promise.all([...document.images].slice(0, 4).map((each) => each.decode()))")
    (data / "fence/1.png").unlink()
    with served(folder / "run", "--data", data, "--port", urlsplit(address).port):
        page.click("#gallery button[title='fence/2.png']")
        expect(page.locator("#source")).to_have_text("fence/2.png")
        expect(page.locator("#gallery button")).to_have_count(3)


def test_the_keyboard_is_enough_and_a_reload_keeps_the_place(page, address):
    def tab_to(selector):
        for _ in range(5):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"{selector} is more than five Tabs away")

    visit(page, address)
    tab_to("#test-all")
    page.keyboard.press("Enter")
    expect(page.locator("#gallery button.wrong")).to_have_count(2)
    expect(page.locator("#test-all")).to_be_focused()
    tab_to("#gallery button")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#source")).to_have_text("test/fence/2.png")
    expect(page.locator("#gallery button").nth(1)).to_be_focused()
    tab_to("#result button")

    page.reload()
    expect(page.locator("#source")).to_have_text("test/fence/2.png")
    expect(page.locator("#gallery button.wrong")).to_have_count(2)


def test_a_picture_can_be_enlarged(page, address):
    visit(page, address)
    page.locator("#gallery button").first.click()
    page.locator("#groups button").nth(1).click()
    expect(page.locator("#enlarged-picture")).to_be_visible()
    assert page.locator("#enlarged-picture").bounding_box()["height"] > 600


def test_an_old_tab_reloads_for_another_run(page, folder):
    with served(folder / "run") as address:
        visit(page, address)
    with served("face", "--port", urlsplit(address).port):
        with suppress(PlaywrightError):  # a late thumbnail may have started the reload already
            page.evaluate("document.querySelector('#gallery button').click()")
        expect(page.locator("#name")).to_have_text("face")
        expect(page.locator("#result")).to_be_hidden()


def test_moved_data_is_named_until_it_is_back(page, folder, address):
    visit(page, address)
    (folder / "data").rename(folder / "moved")
    try:
        page.click("#next")
        expect(page.locator("#error")).to_contain_text("no longer at")
    finally:
        page.wait_for_load_state("networkidle")
        (folder / "moved").rename(folder / "data")
    page.locator("#gallery button").first.click()
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#gallery img[hidden]")).to_have_count(0)


def test_training_images_are_not_passed_off_as_tests(page, folder, tmp_path):
    mixed = shutil.copytree(folder / "data/train", tmp_path / "mixed")
    write_images(mixed / "fence", 3, seed=5)
    with served(folder / "run", "--data", mixed) as address:
        visit(page, address)
        expect(page.locator("#notice")).to_contain_text("17")
        expect(page.locator("#gallery button")).to_have_count(3)


def test_other_photos_under_the_training_names_are_no_matches(page, hoglbp):
    for part, seed in ("first", 0), ("second", 1):
        write_images(Path(part, "upright"), 4, seed)
        write_images(Path(part, "level"), 4, seed, upright=False)
    hoglbp("train", "--config", "identity-classic", "--data", "first", "--out", "run")
    shutil.rmtree("first")
    Path("second").rename("first")
    with served("run", "--data", "first") as address:
        visit(page, address)
        page.locator("#gallery button").first.click()
        expect(page.locator("#verdict")).to_contain_text("Right")
        expect(page.locator("h3:has-text('Training images')")).to_have_count(0)
