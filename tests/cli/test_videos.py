import csv
import json
from pathlib import Path

import av
import pytest

from hoglbp_torch import load, read_image
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.video import read_frames
from tests.helpers import bin_photo, noise, portrait, write_bins, write_video


@pytest.fixture
def clip(tmp_path):
    times = [0, 0.1, 0.15, 0.3, 0.4, 0.7, 0.8, 0.9]
    return write_video(tmp_path / "clip.mkv", [portrait(6 * k) for k in range(8)], times)


def lines(outcome):
    return [json.loads(line) for line in outcome.out.splitlines()]


def test_six_people_are_counted(hoglbp, data):
    said = hoglbp("predict", "pedestrian", data / "video/six-people.mp4", "--track").out
    assert len(said.splitlines()) == 1
    assert said.endswith("six-people.mp4: counted person 6\n")


def test_a_face_is_followed_drawn_and_tabled(hoglbp, clip):
    options = "--track", "--json", "--draw", "drawn", "--format", "csv", "--out", "faces.csv"
    outcome = hoglbp("predict", "face", clip, *options)
    frames, times = lines(outcome), [frame.time for frame in read_frames(clip)]
    assert [(each["frame"], each["time"], each["ids"]) for each in frames] == [
        (number, time, [1]) for number, time in enumerate(times)
    ]
    assert "counted face 1" in outcome.err
    assert [each.as_json()["boxes"] for each in load("face").predict(clip, track=True)] == [
        each["boxes"] for each in frames
    ]
    rows = csv.DictReader(Path("faces.csv").read_text("utf-8-sig").splitlines())
    assert [(row["id"], float(row["time"])) for row in rows] == [("1", time) for time in times]

    with av.open("drawn/clip.mp4") as drawn:
        codec = drawn.streams[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    assert [frame.time for frame in read_frames("drawn/clip.mp4")] == pytest.approx(times)


def test_a_classifier_and_a_locator_take_video(hoglbp, stripes):
    hoglbp("train", "--data", stripes, "--feature", "hog", "--out", "fences")
    files = [stripes / "fence/1.png", stripes / "no-fence/1.png"]
    write_video("two.mp4", [load("fences").prepare(read_image(file)) for file in files])
    frames = lines(hoglbp("predict", "fences", "two.mp4", "--json", "--draw", "drawn"))
    assert [each["label"] for each in frames] == ["fence", "no-fence"]
    hoglbp("predict", "fences", "two.mp4", "--track", fails="a classifier gives none")

    hoglbp("train", "--data", write_bins(Path("bins")), "--out", "locator")
    write_video("bin.mp4", [bin_photo(0, [4])[0]] * 4)
    frames = lines(hoglbp("predict", "locator", "bin.mp4", "--json", "--track", "--draw", "drawn"))
    assert [each["ids"] for each in frames] == [[1]] * 4
    assert [len(list(read_frames(f"drawn/{name}.mp4"))) for name in ("two", "bin")] == [2, 4]


def test_a_drawn_video_replaces_only_an_earlier_drawing(hoglbp):
    own = write_video(Path("own.mp4"), noise(2, 3, 64, 64))
    Path("drawn").mkdir()
    other = write_video(Path("drawn/own.mp4"), noise(3, 3, 64, 64))
    before = own.read_bytes(), other.read_bytes()
    for _ in range(2):
        hoglbp("predict", "face", own, "--draw", "drawn")
    assert (own.read_bytes(), other.read_bytes()) == before
    assert len([*Path("drawn").iterdir()]) == 2


def test_a_cut_off_video_is_answered_drawn_and_reported(hoglbp, caplog):
    video = write_video(Path("cut.mkv"), noise(40, 3, 64, 64))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    frames = lines(hoglbp("predict", "face", video, "--json", "--draw", "drawn", fails="cut off"))
    assert 10 < len(frames) == len(list(read_frames("drawn/cut.mp4")))
    assert len(load("face").predict(video)) == len(frames)


def test_every_page_of_a_stack_is_answered(hoglbp):
    first, *rest = map(to_pil, [portrait(), portrait() * 0, portrait(30)])
    first.save("stack.tif", save_all=True, append_images=rest)
    pages = lines(hoglbp("predict", "face", "stack.tif", "--json"))
    assert [(each["frame"], len(each["boxes"])) for each in pages] == [(0, 1), (1, 0), (2, 1)]


def test_options_that_do_not_suit_the_input_are_refused(hoglbp, clip):
    to_pil(portrait()).save("a.png")
    hoglbp("predict", "face", "a.png", "--track", fails="a.png is one image")
    hoglbp("predict", "face", clip, "--format", "coco", "--out", "x", fails="give --format csv")
    assert not Path("x/annotations.json").exists()
