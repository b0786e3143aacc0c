import av
import pytest
import torch

from hoglbp_torch import InputError
from hoglbp_torch.data.video import CutOffError, read_frames
from tests.helpers import noise, portrait, write_video


def distance(image, other):
    return (image.float() - other).abs().mean()


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.MOV", "libx264"), ("a.mkv", "libx264"), ("a.avi", "mpeg4")],
)
def test_frames_come_in_order_with_their_colours(tmp_path, name, codec):
    images = [portrait(10 * number) for number in range(7)]
    frames = list(read_frames(write_video(tmp_path / name, images, codec=codec)))
    assert [(frame.number, frame.time) for frame in frames] == [(k, k / 10) for k in range(7)]
    assert all(distance(frame.image, images[frame.number]) < 6 for frame in frames)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turn", [0, 90, 180, 270])
def test_a_phones_video_is_upright(tmp_path, turn, mirror):
    """As PyAV documents it, a player turns the frame anticlockwise and then mirrors it."""
    [frame] = read_frames(write_video(tmp_path / "a.mp4", [portrait()], turn=turn, mirror=mirror))
    shown = torch.rot90(portrait(), turn // 90, (1, 2))
    assert distance(frame.image, shown.flip(2) if mirror else shown) < 6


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


def test_a_file_without_frames_names_the_cause(tmp_path):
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
