"""Videos are read as a player shows them, and written so that they read back."""

import pytest
import torch

from hoglbp_torch import InputError
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.video import CutOffError, read_frames, tags_of, video_file
from tests.helpers import noise, portrait, write_video


def mean_difference(image, other):
    return (image.float() - other).abs().mean()


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.MOV", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")],
)
def test_frames_come_in_order_with_their_colours(tmp_path, name, codec):
    images = [portrait(10 * number) for number in range(7)]
    frames = list(read_frames(write_video(tmp_path / name, images, codec=codec)))
    assert [(frame.number, frame.time) for frame in frames] == [(k, k / 10) for k in range(7)]
    assert all(mean_difference(frame.image, images[frame.number]) < 6 for frame in frames)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_phones_video_is_upright(tmp_path, turn, mirror):
    """As PyAV documents it, a player turns the frame anticlockwise and then mirrors it."""
    [frame] = read_frames(write_video(tmp_path / "a.mp4", [portrait()], turn=turn, mirror=mirror))
    shown = torch.rot90(portrait(), turn // 90, (1, 2))
    assert mean_difference(frame.image, shown.flip(2) if mirror else shown) < 6


def test_times_follow_a_varying_rate_from_a_late_start(tmp_path):
    times = [5, 5.04, 5.5, 5.52, 7]
    frames = read_frames(write_video(tmp_path / "a.mkv", [portrait()] * 5, times))
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.5, 0.52, 2])


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_cut_off_file_gives_its_good_frames_and_then_says_so(tmp_path, name, options):
    whole = write_video(tmp_path / name, noise(60, 3, 64, 64), **options)
    expected = [frame.image for frame in read_frames(whole)]
    whole.write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    frames = []
    with pytest.raises(CutOffError, match=rf"{name} is cut off"):
        frames.extend(read_frames(whole))
    assert 30 < len(frames) < 50
    assert all(any(frame.image.equal(each) for each in expected) for frame in frames)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_tags_that_are_not_utf8_do_not_stop_a_video(tmp_path, name):
    path = write_video(tmp_path / name, [portrait()] * 3, codec="mpeg4")
    # FFmpeg names itself in a tag. This puts a Latin-1 letter in that name.
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert [frame.time for frame in read_frames(path)] == [0, 0.1, 0.2]


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize("comment", ["été.mp4", "\udce9t\udce9.mp4"], ids=["utf-8", "latin-1"])
def test_a_written_video_keeps_its_times_and_its_tags(tmp_path, comment):
    pytest.importorskip("av")
    times = [0, 0.04, 0.5]
    with video_file(tmp_path / "a.mp4", comment) as add:
        for time in times:
            add(to_pil(portrait()), time)
    frames = list(read_frames(tmp_path / "a.mp4"))
    assert [frame.time for frame in frames] == times
    assert all(mean_difference(frame.image, portrait()) < 6 for frame in frames)
    tags = tags_of(tmp_path / "a.mp4")
    assert (tags["Software"], tags["comment"]) == ("hoglbp", comment)


def test_a_file_without_frames_names_the_cause(tmp_path):
    av = pytest.importorskip("av")
    whole = write_video(tmp_path / "a.mp4", noise(20, 3, 64, 64))
    whole.write_bytes(whole.read_bytes()[:5000])
    with av.open(str(tmp_path / "sound.mp4"), "w") as container:
        stream = container.add_stream("aac", rate=8000)
        silence = av.AudioFrame.from_ndarray(torch.zeros(2, 4096).numpy(), "fltp", "stereo")
        silence.sample_rate = 8000
        container.mux([*stream.encode(silence), *stream.encode()])
    for name, cause in ("a", "before its index"), ("sound", "no video"), ("gone", "No such file"):
        with pytest.raises(InputError, match=cause):
            next(read_frames(tmp_path / f"{name}.mp4"))
