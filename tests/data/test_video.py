"""Videos are read as a player shows them, and written so that they read back."""

import io
import os
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from hoglbp_torch import InputError
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.video import CutOffError, Video, is_video, read_frames, tags_of
from hoglbp_torch.data.video_writer import video_file
from tests.helpers import noise, portrait, write_video

av = pytest.importorskip("av", reason="the video extra is not installed")

OPTIONS = {
    "libx264": {"bf": "2", "x264-params": "b-adapt=0:scenecut=0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none:bframes=0"},
    "mpeg2video": {"bf": "2"},
    "mpeg4": {"bf": "2"},
}
CONTAINERS = {"mjpg": "mjpeg", "264": "h264", "h265": "hevc"}
BT2020_LUMINANCE = np.array([0.2627, 0.678, 0.0593])
COLOURS = np.array([[200, 30, 40], [32, 192, 48], [40, 60, 210], [128, 128, 128], [20, 20, 20]])


def mean_difference(image, other):
    return (image.float() - other).abs().mean()


def clip(path, codec, rate=25, sound_seconds=0, container=None, **options):
    """Twelve frames of noise, with B-frames if the codec has them."""
    container = container or CONTAINERS.get(path.suffix[1:])
    with av.open(str(path), "w", container, options=options) as file:
        stream = file.add_stream(codec, rate, options=OPTIONS.get(codec, {}), width=64, height=64)
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if sound_seconds:
            sound = file.add_stream("aac", 8000)
            silence = np.zeros((2, 8000 * sound_seconds), np.float32)
            samples = av.AudioFrame.from_ndarray(silence, "fltp", "stereo")
            samples.sample_rate, samples.pts = 8000, 0
        for image in noise(12, 64, 64, 3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(image.numpy(), "rgb24")))
        file.mux(stream.encode())
        if sound_seconds:
            file.mux([*sound.encode(samples), *sound.encode()])
    return path


def times(path):
    return [frame.time for frame in read_frames(path)]


def steps(count, rate=25):
    return pytest.approx([number / rate for number in range(count)], abs=1e-3)


def packets(path):
    with av.open(str(path)) as file:
        return [(packet.pos, packet.size) for packet in file.demux(video=0) if packet.size]


def patches(path, colours, matrix, is_full=False, transfer=2):
    """A lossless 10-bit frame with a stripe for each R'G'B' colour in [0, 1]."""
    code, red, blue = matrix
    luma = colours @ [red, 1 - red - blue, blue]
    chroma = (colours[:, [2, 0]] - luma[:, None]).T / [[2 - 2 * blue], [2 - 2 * red]]
    planes = [1023 * luma, *(512 + 1023 * chroma)]
    if not is_full:
        planes = [64 + 876 * luma, *(512 + 896 * chroma)]
    stripes = np.round(planes).astype(np.uint16)[:, None].repeat(16, 1).repeat(16, 2)
    frame = av.VideoFrame(stripes.shape[2], 16, "yuv444p10le")
    for plane, values in zip(frame.planes, stripes, strict=True):
        np.frombuffer(plane, np.uint16).reshape(16, -1)[:, : frame.width] = values
    with av.open(str(path), "w") as file:
        stream = file.add_stream("ffv1", width=frame.width, height=16, pix_fmt="yuv444p10le")
        for tagged in stream.codec_context, frame:
            tagged.colorspace, tagged.color_range, tagged.color_trc = code, 1 + is_full, transfer
        file.mux([*stream.encode(frame), *stream.encode(frame), *stream.encode()])
    *_, last = read_frames(path)
    return last.image[:, 8, 8::16].T.numpy().astype(int)


@pytest.mark.parametrize(
    ("suffix", "codec", "rate"),
    [
        *((suffix, "libx264", 10) for suffix in ("avi", "asf", "flv", "ts", "m2ts", "h264", "264")),
        *((suffix, "mpeg2video", 25) for suffix in ("avi", "vob", "mxf", "m2v")),
        *((suffix, "libx265", 10) for suffix in ("h265", "ts")),
        ("avi", "mpeg4", Fraction(30000, 1001)),
        ("m1v", "mpeg1video", 50),
        ("mjpg", "mjpeg", 25),
    ],
)
def test_every_frame_comes_once_at_its_time(tmp_path, suffix, codec, rate):
    path = clip(tmp_path / f"a.{suffix}", codec, rate)
    assert is_video(path)
    assert times(path) == steps(12, float(rate))


def test_a_cameras_stream_of_jpegs_may_keep_its_http_headers(tmp_path):
    assert times(clip(tmp_path / "a.mjpg", "mjpeg", container="mpjpeg")) == steps(12)


@pytest.mark.parametrize(("suffix", "codec"), [("ts", "libx264"), ("mpg", "mpeg2video")])
def test_time_goes_on_through_a_join_of_two_recordings(tmp_path, suffix, codec):
    path = clip(tmp_path / f"a.{suffix}", codec)
    path.write_bytes(path.read_bytes() * 2)
    assert times(path) == steps(24)


def test_a_container_that_cannot_seek_gives_the_same_frames(tmp_path):
    content = io.BytesIO(clip(tmp_path / "a.ts", "libx264").read_bytes())
    with av.open(SimpleNamespace(read=content.read)) as container:
        assert [frame.time for frame in Video(container, "-").frames()] == steps(12)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "asf", "flv", "ts"])
def test_a_file_whose_sound_goes_on_is_whole(tmp_path, suffix):
    assert times(clip(tmp_path / f"a.{suffix}", "libx264", sound_seconds=3)) == steps(12)


@pytest.mark.parametrize(("suffix", "options"), [("avi", {}), ("mkv", {"live": "1"})])
def test_a_file_that_was_written_to_a_pipe_is_whole(tmp_path, suffix, options):
    path = clip(tmp_path / f"a.{suffix}", "libx264", **options)
    content = bytearray(path.read_bytes())
    if suffix == "avi":  # its length in bytes and in frames are left at these placeholders
        length = content.index(b"strh") + 40
        content[4:8], content[length : length + 4] = b"\xff" * 4, (2**30).to_bytes(4, "little")
    path.write_bytes(content)
    assert times(path) == steps(12)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_slow_video_of_a_still_scene_is_whole(tmp_path, suffix):
    """Its last frame starts long before its end, and its index is larger than its frames."""
    path = tmp_path / f"a.{suffix}"
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", Fraction(1, 2), width=16, height=16)
        for _ in range(400):
            file.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (16, 16)))))
        file.mux(stream.encode())
    assert times(path) == steps(400, rate=0.5)


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_a_recorders_notes_after_the_end_are_no_damage(tmp_path, suffix):
    path = clip(tmp_path / f"a.{suffix}", "mpeg4")
    path.write_bytes(path.read_bytes() + b"speed 50 km/h\n")
    assert times(path) == steps(12)


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        ("mp4", "libx264", {"movflags": "faststart"}),
        ("mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("mkv", "libx264", {"live": "1"}),
        *((suffix, "libx264", {}) for suffix in ("mkv", "avi", "flv", "asf", "ts", "m2ts", "h264")),
        *((suffix, "mpeg2video", {}) for suffix in ("mxf", "vob")),
        ("h265", "libx265", {}),
        ("mjpg", "mjpeg", {}),
        ("y4m", "rawvideo", {}),
    ],
)
def test_a_cut_within_the_last_frame_is_noticed(tmp_path, suffix, codec, options):
    path = clip(tmp_path / f"a.{suffix}", codec, **options)
    start, size = [packet for packet in packets(path) if packet[0]][-1]
    os.truncate(path, start + size // 2)
    with pytest.raises(CutOffError):
        times(path)


@pytest.mark.parametrize("suffix", ["mov", "mkv", "avi", "flv"])
def test_a_cut_between_two_frames_is_noticed(tmp_path, suffix):
    options = {"movflags": "faststart"} if suffix == "mov" else {}
    path = clip(tmp_path / f"a.{suffix}", "libx264", **options)
    os.truncate(path, packets(path)[-1][0])
    with pytest.raises(CutOffError, match="is cut off: 11 frames"):
        times(path)


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
def test_a_transport_stream_that_is_cut_between_two_of_its_packets(tmp_path, codec):
    path = clip(tmp_path / "a.ts", codec)
    os.truncate(path, packets(path)[-1][0] + 2 * 188)
    with pytest.raises(CutOffError):
        times(path)


def test_a_download_whose_end_was_never_filled_in(tmp_path):
    path = clip(tmp_path / "a.mkv", "libx264", rate=2)
    path.write_bytes(path.read_bytes()[: packets(path)[6][0]].ljust(path.stat().st_size, b"\0"))
    with pytest.raises(CutOffError):
        times(path)


@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("matrix", [(6, 0.299, 0.114), (1, 0.2126, 0.0722), (9, 0.2627, 0.0593)])
def test_colours_follow_the_tagged_matrix_and_range(tmp_path, matrix, is_full):
    assert abs(patches(tmp_path / "a.mkv", COLOURS / 255, matrix, is_full) - COLOURS).max() <= 2


def test_a_matrix_that_ffmpeg_cannot_undo_is_named(tmp_path):
    with pytest.raises(InputError, match="has colours that FFmpeg cannot"):
        patches(tmp_path / "a.mkv", COLOURS / 255, (13, 0.2627, 0.0593))


def pq(nits):
    power = (nits / 10_000) ** 0.1593017578
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg(nits):
    scene = nits / 1000 * (nits @ BT2020_LUMINANCE / 1000)[:, None] ** (-1 / 6)
    upper = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-6)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), upper)


@pytest.mark.parametrize(("transfer", "curve"), [(16, pq), (18, hlg)])
def test_hdr_gives_a_photos_colours_and_keeps_its_highlights(tmp_path, transfer, curve):
    to_bt2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
    nits = 203 * (COLOURS / 255) ** 2.2 @ np.transpose(to_bt2020)
    highlights = np.outer([203, 300, 900], [1, 1, 1])
    signal = curve(np.vstack([nits, highlights]))
    shown = patches(tmp_path / "a.mkv", signal, (9, 0.2627, 0.0593), transfer=transfer)
    assert abs(shown[:5] - COLOURS).max() <= 4
    assert 240 <= shown[5, 1] < shown[6, 1] < shown[7, 1]


def test_a_written_video_says_what_its_colours_are(tmp_path):
    with video_file(tmp_path / "a.mp4", "") as add:
        for number in range(5):
            add(Image.new("RGB", (33, 17), (32, 192, 48)), number / 10)
    with av.open(str(tmp_path / "a.mp4")) as file:
        assert file.duration == 500_000
        frame = next(file.decode())
    assert (frame.colorspace, frame.color_primaries, frame.color_trc) == (1, 1, 1)  # all BT.709
    assert frame.to_ndarray(format="rgb24")[-1, -1].tolist() == pytest.approx([32, 192, 48], abs=3)


def test_a_full_disk_names_the_video_and_leaves_nothing(tmp_path):
    resource = pytest.importorskip("resource")

    def write():
        with video_file(tmp_path / "a.mp4", "") as add:
            for number, image in enumerate(noise(20, 3, 256, 256)):
                add(to_pil(image), number / 10)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*a\.mp4"):
            write()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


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
