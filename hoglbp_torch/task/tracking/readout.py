"""A video's counts as text, and drawn on its frames. They come as a result's plain JSON values."""

from collections.abc import Mapping, Sequence
from typing import Any

from PIL import Image

from hoglbp_torch.core.text import listed_counts
from hoglbp_torch.pictures import drawing

Report = Mapping[str, Any]  # of one event, line or zone

_ARROWS = {"left": "←", "right": "→", "up": "↑", "down": "↓"}
_VERBS = {"cross": "crossed", "enter": "entered", "leave": "left", "stay": "is still in"}


def event_text(event: Report) -> str:
    place = f"line {event['line']}" if "line" in event else f"zone {event['zone']}"
    text = f"#{event['id']} {event['class']} {_VERBS[event['event']]} {place}"
    if "direction" in event:
        return f"{text}, going {event['direction']}"
    return text if event.get("seconds") is None else f"{text} after {event['seconds']:.1f} s"


def line_text(line: Report) -> str:
    ways = line["crossings"].items()
    return "; ".join(f"going {direction}, {listed_counts(counts)}" for direction, counts in ways)


def zone_text(zone: Report) -> str:
    visits = []
    for name, count in zone["visitors"].items():
        seconds = zone["mean_seconds"][name]
        mean = "" if seconds is None else f" for {seconds:.1f} s on average"
        visits.append(f"{name} {count:,}{mean}")
    return f"visited by {', '.join(visits) or 'nothing'}; inside, {listed_counts(zone['inside'])}"


def draw_places(picture: Image.Image, lines: Sequence[Report], zones: Sequence[Report]) -> None:
    """Draw each line and zone in place, with its counts over all classes."""
    outlines, tags = [], []
    for number, line in enumerate(lines, start=1):
        ways = [f"{_ARROWS[way]} {sum(each.values())}" for way, each in line["crossings"].items()]
        outlines.append(line["points"])
        tags.append(f"Line {number}:  {'   '.join(ways)}")
    for number, zone in enumerate(zones, start=1):
        outlines.append([*zone["points"], zone["points"][0]])
        tags.append(f"Zone {number}: {sum(zone['inside'].values())} inside")
    drawing.draw_paths(picture, outlines, tags)
