"""Run `predict --track` on video: frames a second, and memory as the video grows."""

import json
import tempfile
from pathlib import Path

import av

from benchmarks.timing import hoglbp, print_table

_REPEATS = 26  # the video has 139 seconds, so this makes an hour


def run(data: Path) -> None:
    video = data / "video/six-people.mp4"
    with tempfile.TemporaryDirectory() as folder:
        hour = _repeated(video, Path(folder, "hour.mp4"))
        rows = [
            ["`crossing.mp4`", *_measured(data / "video/crossing.mp4", repeats=3)],
            ["`six-people.mp4`", *_measured(video, repeats=3)],
            ["The same, with `--draw`", *_measured(video, "--draw", "drawn")],
            ["An hour of the same", *_measured(hour)],
        ]
    print_table("Video", ["Video", "Counted", "Frames a second", "Memory"], rows)


def _measured(*arguments: object, repeats: int = 1) -> list[str]:
    """The number of people counted, the frames a second, and the peak memory."""
    done = hoglbp("predict", "pedestrian", *arguments, "--track", "--json", repeats=repeats)
    frames = list(map(json.loads, done.output.splitlines()))
    people = {number for frame in frames for number in frame["ids"]}
    return [str(len(people)), f"{len(frames) / done.seconds:.0f}", f"{done.gigabytes:.2f} GB"]


def _repeated(video: Path, out: Path) -> Path:
    """Repeat a video by copying its packets, which is much faster than encoding it again."""
    with av.open(video) as source, av.open(out, "w") as target:
        stream = source.streams.video[0]
        copy = target.add_stream_from_template(stream)
        for repeat in range(_REPEATS):
            source.seek(0)
            for packet in source.demux(stream):
                if packet.size:  # the last packet is empty, and only marks the end
                    packet.pts += repeat * stream.duration
                    packet.dts += repeat * stream.duration
                    packet.stream = copy
                    target.mux(packet)
    return out
