"""Pipes, a server on loopback, and a mock of a camera."""

import csv
import io
import json
import os
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
import torch

import hoglbp_torch as hl
from hoglbp_torch.data import live
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.live import read_stream
from hoglbp_torch.data.marks import read_mark
from hoglbp_torch.data.sources import without_secrets
from hoglbp_torch.data.video import read_frames
from tests.helpers import noise, portrait, write_video

PARTS = b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=next\r\n\r\n"


@pytest.fixture(autouse=True)
def _quick_and_direct(monkeypatch):
    monkeypatch.setattr(live, "_RETRY_INTERVAL", 0.02)
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Twelve frames in which a face moves from x = 145 to x = 222."""
    path = tmp_path_factory.mktemp("live") / "clip.mkv"
    return write_video(path, [portrait(7 * k) for k in range(12)])


@contextmanager
def served(*answers):
    """An address at which each connection in turn gets the pieces of one answer."""
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for pieces in answers:
                with suppress(OSError), server.accept()[0] as connection:
                    connection.recv(4096)
                    for piece in pieces:
                        connection.sendall(piece)

        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{server.getsockname()[1]}"


def motion_jpeg(images, interval=0.0):
    """As a web camera sends it."""
    yield PARTS
    for image in images:
        file = io.BytesIO()
        to_pil(image).save(file, "JPEG")
        header = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n\r\n"
        yield header.encode() + file.getvalue() + b"\r\n"
        time.sleep(interval)


@contextmanager
def piped(path, content, stays_open=False):
    os.mkfifo(path)
    is_done = threading.Event()

    def write():
        with suppress(BrokenPipeError), Path(path).open("wb", buffering=0) as pipe:
            pipe.write(content)
            if stays_open:
                is_done.wait()

    threading.Thread(target=write, daemon=True).start()
    yield path
    is_done.set()
    Path(path).unlink()


def test_a_pipe_gives_what_its_file_gives_and_replaces_no_result(hoglbp, clip):
    options = (
        "--line",
        "180,0,180,200",
        "--json",
        "--format",
        "csv",
        "--out",
        "a.csv",
        "--draw",
        ".",
    )
    expected = hoglbp("predict", "face", clip, *options[:3]).out
    for _ in range(2):
        with piped("feed", clip.read_bytes()):
            outcome = hoglbp("predict", "face", "feed", *options)
        assert outcome.out == expected.replace(str(clip), "feed")
    assert "feed: line 1: going left, nothing; going right, face 1" in outcome.err
    assert sorted(path.name for path in Path().iterdir()) == [
        *("a-2-events.csv", "a-2.csv", "a-events.csv", "a.csv", "feed-2.mp4", "feed.mp4")
    ]
    assert len(list(read_frames("feed.mp4"))) == 12
    assert read_mark("feed.mp4").kind == "drawing"


def test_standard_input_is_read(clip):
    saved = os.dup(0)
    try:
        with clip.open("rb") as file:
            os.dup2(file.fileno(), 0)
        assert [frame.number for frame in read_stream("-")] == list(range(12))
    finally:
        os.dup2(saved, 0)
        os.close(saved)


def test_a_pipe_and_a_served_recording_wait_for_a_slow_reader(monkeypatch, tmp_path, clip):
    monkeypatch.setattr(live, "_MOST_WAITING", 2)
    monkeypatch.setattr(live, "_MAX_LAG", 0)
    content = clip.read_bytes()
    answer = f"HTTP/1.0 200 OK\r\nContent-Length: {len(content)}\r\n\r\n".encode(), content
    with served(answer) as address, piped(tmp_path / "feed", content) as pipe:
        for source in f"http://{address}/clip.mkv", str(pipe):
            frames = [time.sleep(0.01) or frame for frame in read_stream(source)]
            assert [(frame.number, frame.live) for frame in frames] == [
                (k, None) for k in range(12)
            ]


def test_results_come_while_a_pipe_is_open_and_its_silence_holds_nothing_up(tmp_path, clip):
    with piped(tmp_path / "feed", clip.read_bytes(), stays_open=True) as pipe:
        table = tmp_path / "a.csv"
        with closing(hl.predict_files("face", pipe, format="csv", out=table)) as results:
            assert len(list(islice(results, 5))) == 5
            assert len(table.read_text().splitlines()) == 6
    assert len(table.read_text().splitlines()) == 6


def test_a_live_source_drops_frames_and_says_how_many(monkeypatch, caplog):
    monkeypatch.setattr(live, "_MOST_WAITING", 3)
    answer = motion_jpeg([noise(3, 32, 32)] * 1000, 0.005)
    with served(answer) as address, closing(read_stream(f"http://{address}/")) as frames:
        taken = [time.sleep(0.1) or frame for frame in islice(frames, 4)]
    assert taken[-1].number > 6
    assert taken[-1].live.dropped == taken[-1].number - 3
    assert "to keep up" in caplog.text


def test_a_live_source_reconnects_and_its_times_go_on(caplog):
    dark, light = (torch.full((3, 32, 32), level, dtype=torch.uint8) for level in (0, 255))
    answers = motion_jpeg([dark] * 4), [b"HTTP/1.0 503 Busy\r\n\r\n"], motion_jpeg([light] * 4)
    with served(*answers) as address, closing(read_stream(f"http://{address}/")) as frames:
        taken = list(islice(frames, 8))
    assert [frame.image.max() > 128 for frame in taken] == [False] * 4 + [True] * 4
    assert [frame.number for frame in taken] == list(range(8))
    assert taken[4].time >= taken[3].time + 0.04
    assert "Reconnecting" in caplog.text


def test_a_server_that_falls_silent_counts_as_broken(monkeypatch):
    monkeypatch.setattr(live, "_SILENCE", 0.3)
    images = [noise(3, 32, 32)] * 4

    def stalling():
        yield from motion_jpeg(images)
        time.sleep(0.45)

    with served(stalling(), motion_jpeg(images)) as address:
        frames = read_stream(f"http://{address}/")
        assert len(list(islice(frames, 6))) == 6
        frames.close()


def test_ctrl_c_gives_the_counts_and_whole_files_without_the_password(hoglbp, monkeypatch):
    images = [portrait(7 * k) for k in range(12)]
    given = []

    def interrupted(source, scale):
        with closing(read_stream(source, scale)) as frames:
            for frame in islice(frames, 12):
                given.append(frame)
                yield frame
        raise KeyboardInterrupt

    monkeypatch.setattr("hoglbp_torch.data.items.read_stream", interrupted)
    monkeypatch.setattr(live, "_MAX_LAG", 60)
    options = "--zone", "0,0,320,0,320,200,0,200", "--draw", "out", "--crop", "out", "--json"
    with served(motion_jpeg(images, 0.03)) as address:
        url = f"http://ann:hunter2@{address}/video?size=1&token=hunter2"
        table = "--format", "csv", "--out", "out/a.csv"
        outcome = hoglbp("predict", "face", url, *options, *table, fails="Interrupted")
    assert f"http://ann:***@{address}/video?size=1&token=***: counted face 1" in outcome.err
    assert "dropped 0 of 12 frames" in outcome.err
    assert [json.loads(line)["clock"] for line in outcome.out.splitlines()] == [
        frame.live.clock for frame in given
    ]
    [video] = Path("out").glob("*.mp4")
    assert len(list(read_frames(video))) == 12
    events = csv.DictReader(Path("out/a-events.csv").read_text("utf-8-sig").splitlines())
    assert [row["event"] for row in events] == ["enter", "stay"]
    files = [path for path in Path("out").rglob("*") if path.is_file()]
    assert len(files) == 3 + 12
    assert not any(b"hunter2" in bytes(path) + path.read_bytes() for path in files)
    assert "hunter2" not in outcome.out + outcome.err


def test_ctrl_c_while_a_file_is_drawn_keeps_what_was_counted(clip, tmp_path):
    def progress(task, done, total):
        if done == 8:
            raise KeyboardInterrupt

    results = []
    options = {"zones": ["0,0,320,0,320,200,0,200"], "format": "csv", "out": tmp_path / "a.csv"}
    with pytest.raises(KeyboardInterrupt):
        results.extend(hl.predict_files("face", clip, draw=tmp_path, progress=progress, **options))
    assert [result.frame for result in results] == list(range(9))
    assert len(list(read_frames(tmp_path / "clip.mp4"))) == 9
    assert ",stay," in (tmp_path / "a-events.csv").read_text()


def test_mistakes_get_one_line_without_the_password(hoglbp):
    with served([b"HTTP/1.0 403 Forbidden\r\n\r\n"]) as address:
        url = f"http://ann:hunter2@{address}/"
        table = "--format", "csv", "--out", "a.csv"
        outcomes = [
            hoglbp("predict", "face", url, *table, fails="403 Forbidden"),
            hoglbp("predict", url, "face", fails="error"),
            hoglbp("predict", "face", "a.mp4", "--json", url, fails="unrecognized"),
            hoglbp("predict", "face", url, url, fails="may never end"),
            hoglbp("predict", "face", url, "--format", "voc", "--out", "a", fails="--format csv"),
            hoglbp("predict", "face", url.replace("http", "ftp"), fails="or a URL of rtsp"),
        ]
    with piped("feed", b"no video" * 99):
        outcomes.append(hoglbp("predict", "face", "feed", fails="MPEG-TS or Matroska"))
    assert all(len(each.err.splitlines()) == 1 and "hunter2" not in each.err for each in outcomes)
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://ann:p@ss/w:rd@cam:554/1", "rtsp://ann:***@cam:554/1"),
        ("rtsp:/ann:hunter2@cam/1", "rtsp:/ann:***@cam/1"),
        ("http://cam:80/a?usr=ann&pwd=x&channel=2", "http://cam:80/a?usr=ann&pwd=***&channel=2"),
        ("rtsp://cam/user=ann_password=x_channel=1", "rtsp://cam/user=ann_password=***"),
        ("srt://cam:9?passphrase=a b", "srt://cam:9?passphrase=***"),
        ("photos/key=1.jpg", "photos/key=1.jpg"),
    ],
)
def test_secrets_are_hidden(source, shown):
    assert without_secrets(source) == without_secrets(shown) == shown


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("linux", ("/dev/video1", "v4l2")),
        ("darwin", ("1:none", "avfoundation")),
        ("win32", ("video=Back", "dshow")),
    ],
)
def test_a_camera_is_opened_as_its_system_needs(monkeypatch, clip, platform, expected):
    opened, open_file = [], av.open

    def open_camera(name, format, **_):
        opened.append((name, format))
        return open_file(clip)

    kinds = {"Front": "video", "Microphone": "audio", "Back": "video"}
    devices = [av.device.DeviceInfo(name, "", False, [kind]) for name, kind in kinds.items()]
    monkeypatch.setattr(av, "open", open_camera)
    monkeypatch.setattr(av, "enumerate_input_devices", lambda _: devices)
    monkeypatch.setattr(live, "sys", type("System", (), {"platform": platform}))
    with closing(read_stream("camera:1")) as frames:
        assert next(frames).live
    assert opened[0] == expected


def test_any_iterable_of_frames_is_a_video():
    arrays = [np.array(to_pil(portrait(7 * k))) for k in range(6)]
    face, taken = hl.load("face"), []

    def camera():
        buffer = np.empty_like(arrays[0])
        for array in arrays:
            buffer[:] = array
            taken.append(array)
            yield buffer

    results = face.stream(camera(), track=True, fps=5)
    assert (next(results)["ids"].tolist(), len(taken)) == ([1], 3)
    assert [result.time for result in results] == [0.2, 0.4, 0.6, 0.8, 1.0]
    times = [0, 0.1, 0.15, 0.3, 0.7, 0.8]
    results = face.predict(zip(arrays, times, strict=True), track=hl.Tracker(min_hits=7))
    assert [(result.time, result.tracked) for result in results] == [(each, {}) for each in times]
    assert face.predict(arrays, track=True)[-1].tracked == {"face": 1}
    with pytest.raises(hl.InputError, match=r"frame 1: .* rising times"):
        face.predict(zip(arrays, times[::-1], strict=True))
