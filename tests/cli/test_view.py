import re
import socket
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import numpy as np
import pytest
import skimage.data
from PIL import Image
from playwright.sync_api import expect

from hoglbp_torch import Classifier, evaluate, load, read_config, read_image
from hoglbp_torch.classify.explanation import evidence
from hoglbp_torch.data.images import to_pil
from tests.browser import served, served_by_a_process, visit
from tests.helpers import bin_photo, noise, write_bins


def test_pick_a_face_and_test_all_forty(hoglbp, data, page):
    hoglbp("train", "--config", "identity-classic", "--data", data / "orl")
    evaluated = hoglbp("evaluate").out
    with served() as address:
        visit(page, address)
        expect(page.locator("#gallery button")).to_have_count(40)
        page.locator("#gallery button").nth(6).click()
        expect(page.locator("#verdict")).to_have_text("Right: it is s7")
        expect(page.locator("h3:text('Training images of s7') + div img")).to_have_count(9)
        expect(page.locator("#table tr")).to_have_count(6)
        page.click("#test-all")
        assert page.locator("#figures li").first.inner_text() in evaluated.splitlines()
        marks = [tile.get_attribute("class") for tile in page.locator("#gallery button").all()]
        assert marks == sorted(marks, reverse=True)
        assert marks.count("wrong") == evaluated.count("wrong")
        expect(page.locator("#confusion-table td:first-child")).to_have_count(5)
        page.click("#all-classes")
        expect(page.locator("#confusion-table td:first-child")).to_have_count(40)


def test_upload_to_a_detector_slide_and_survive_bad_files(page, tmp_path):
    Image.fromarray(skimage.data.astronaut()).save(tmp_path / "photo.jpg")
    (tmp_path / "notes.jpg").write_text("no picture")
    with (tmp_path / "vast.jpg").open("wb") as file:
        file.truncate(65_000_000)
    with served_by_a_process("face") as address:
        visit(page, address)
        for name, message in ("notes.jpg", "notes.jpg is damaged"), ("vast.jpg", "too large"):
            page.set_input_files("#file", tmp_path / name)
            expect(page.locator("#error")).to_contain_text(message)
        page.set_input_files("#file", tmp_path / "photo.jpg")
        expect(page.locator("#headline")).to_have_text("1 object found")
        expect(page.locator("#error")).to_be_hidden()
        page.locator("#threshold").fill("1")
        expect(page.locator("#headline")).to_have_text("0 objects found")
        page.locator("#threshold").fill("0")
        expect(page.locator("#table tr").nth(5)).to_be_visible()


def test_names_stay_text_and_uploads_outlive_the_data(hoglbp, stripes, page):
    (stripes / "fence").rename(stripes / "<b>x")
    hoglbp("train", "--data", stripes, "--positive", "<b>x", "--hidden", 8)
    with served() as address:
        visit(page, address)
        page.locator("#gallery button").first.click()
        expect(page.locator("#verdict")).to_have_text("Right: it is <b>x")
        expect(page.locator("figure")).to_have_count(5)
        expect(page.locator("b")).to_have_count(0)
        with pytest.raises(HTTPError, match="404"):
            urlopen(f"{address}thumbnails/4")
        with pytest.raises(HTTPError, match="400"):
            urlopen(Request(address, headers={"Host": "elsewhere.test"}))
    moved = stripes.rename("moved")
    with served() as address:
        visit(page, address)
        expect(page.locator("#notice")).to_contain_text("no longer at")
        page.set_input_files("#file", moved / "no-fence/1.png")
        expect(page.locator("#headline")).to_contain_text("no-fence")


def test_a_locator_draws_its_centroid_its_distance_and_its_own_mask(hoglbp, page):
    bins = write_bins(Path("bins"))
    hoglbp("train", "--data", bins, "--split", "ordered", "--test-share", 0.3, "--out", "run")
    distances = Path("bins/distances.csv")
    distances.write_text(distances.read_text().replace("6.png,6", "6.png,13"))
    with served("run", "--data", "bins") as address:
        visit(page, address)
        page.locator("#gallery button").first.click()
        expect(page.locator("#verdict")).to_contain_text(re.compile(r"^Wrong.* 13 m"))
        expect(page.locator(".box.right")).to_have_count(0)
        expect(page.locator(".box.mismeasured")).to_have_text(re.compile(r"\d m, not 13 m$"))
        page.locator("#gallery button").last.click()
        expect(page.locator("#verdict")).to_contain_text(re.compile(r"^Right.* 7 m"))
        expect(page.locator("#table")).to_contain_text("Distance")
        expect(page.locator(".box.right")).to_have_text(re.compile(r" [67]\.\d m$"))
        cross, photo = (page.locator(each).bounding_box() for each in (".centroid", "#photo"))
        for start, side in ("x", "width"), ("y", "height"):  # the bin is in the middle
            middle = photo[start] + photo[side] / 2
            assert cross[start] + cross[side] / 2 == pytest.approx(middle, abs=4)

        large, _ = bin_photo(0, [3], tilt=20, zoom=3)
        to_pil(large).save("large.bmp")
        page.set_input_files("#file", "large.bmp")
        expect(page.locator("#source")).to_have_text("large.bmp")
        with urlopen(page.get_attribute("#groups img", "src")) as file:
            red, _, blue = np.array(Image.open(file), int).transpose(2, 0, 1)
        mask = load("run").mask(large)
        assert blue.shape == mask.shape
        assert np.mean((blue - red > 80) != mask) < 0.001
    assert [sample.file for sample, _ in evaluate("run", "bins").mistakes] == ["images/6.png"]


def test_a_port_in_use_is_named(hoglbp):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        hoglbp("view", "face", "--port", taken.getsockname()[1], fails="is in use")


def test_evidence_lies_where_the_classes_differ(stripes):
    images = noise(20, 1, 160, 96) // 4
    for index, file in enumerate(sorted(stripes.glob("*/*.png"))):  # ten of each class
        images[index, :, :40] = read_image(file)[:, :40]
    model = Classifier(read_config("human", {"learner": "svm"}), ["no", "yes"], "yes")
    model.fit(images, ["yes"] * 10 + ["no"] * 10)
    pushes = evidence(model.network, images[0])
    assert pushes[:3].mean() > 5 * pushes[5:].abs().mean()
    assert evidence(model.network, images[-1])[:3].mean() < 0


def test_a_very_sure_answer_reads_so_and_has_evidence(stripes):
    files = sorted(stripes.glob("*/*.png"))
    model = Classifier(read_config("human", {"learner": "svm"}), ["no", "yes"], "yes")
    model.fit(files, ["yes"] * 10 + ["no"] * 10)
    model.learner.weight *= 1000
    image = read_image(files[-1])
    [verdict] = model([image])
    assert (verdict["score"], verdict.as_table()[0]) == (0, "no (score 1.000)")
    assert evidence(model.network, image).mean() < 0
