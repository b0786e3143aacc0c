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


def draw_counts(
    picture: Image.Image,
    tracked: Mapping[Any, int] | None,
    lines: Sequence[Report],
    zones: Sequence[Report],
) -> None:
    """Draw each line and zone in place, and list their counts over all classes in a corner."""
    banner = [f"So far: {listed_counts(tracked)}"] if tracked else []
    for number, line in enumerate(lines, start=1):
        drawing.draw_path(picture, line["points"], f"L{number}")
        ways = [f"{_ARROWS[way]} {sum(each.values())}" for way, each in line["crossings"].items()]
        banner.append(f"L{number}:  {'   '.join(ways)}")
    for number, zone in enumerate(zones, start=1):
        drawing.draw_path(picture, [*zone["points"], zone["points"][0]], f"Z{number}")
        longest = max(filter(None, zone["seconds"].values()), default=None)
        stay = f", for up to {longest:.1f} s" if longest else ""
        banner.append(f"Z{number}:  {sum(zone['inside'].values())} inside{stay}")
    if banner:
        drawing.with_banner(picture, *banner)
