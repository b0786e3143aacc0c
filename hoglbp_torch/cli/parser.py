"""Every command's options. Nothing here imports torch, so `--help` answers at once."""

import argparse
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from hoglbp_torch.classify.catalogue import FEATURES, LEARNERS
from hoglbp_torch.data.sources import may_be_live, message_without_secrets

_FEATURE_HELP = f"{', '.join(FEATURES)}, hoglbp, auto, or a join: fhog+lbp"

# The settings of a `Tracker` that `predict` takes: each one's type, placeholder and meaning.
TRACKER_OPTIONS = {
    "min_hits": (int, "N", "the frames in which an object must be found, to count"),
    "max_gap": (float, "SECONDS", "how long a hidden object is expected back"),
    "max_speed": (float, "SIZES", "how far a new object may move in a frame"),
    "delay": (float, "SECONDS", "how long a result may wait for a hidden object"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message_without_secrets(message)}; see {self.prog} --help\n")


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and the options that were given, under the names of the library's arguments."""
    parser = _Parser(prog="hoglbp", description="Classical visual recognition in PyTorch.")
    commands = parser.add_subparsers(dest="command", required=True)
    every = _label, _inspect, _train, _evaluate, _predict, _confirm, _features, _export, _view
    for add_options in every:
        name, summary = add_options.__name__.removeprefix("_"), add_options.__doc__
        command = commands.add_parser(name, help=summary, description=summary)
        add_options(command)
        if name not in ("inspect", "confirm", "export"):
            _add_device(command)

    options = vars(parser.parse_args(arguments))
    given = {name: value for name, value in options.items() if value is not None}
    if "settings" in given:
        given["settings"] = dict(given["settings"])
    return given.pop("command"), given


def _label(parser: argparse.ArgumentParser) -> None:
    """Draw boxes or sort photos in your browser, with a model that learns as you go."""
    add = parser.add_argument
    add("data", type=Path, metavar="DIR", help="your photos; their labels are saved there")
    add("--model", metavar="MODEL", help="start from the proposals of this run, or of face")
    add("--port", type=int, metavar="N", help="8766 by default; 0 takes a free one")


def _inspect(parser: argparse.ArgumentParser) -> None:
    """Show what training would read from a folder, and what it would leave out."""
    add = parser.add_argument
    add("data", type=Path, metavar="DIR", help="your images, or YOLO's data.yaml")
    add("--json", action="store_true", help="print one JSON object for each image")
    add("--draw", type=Path, metavar="DIR", help="save each image with its labels drawn on")
    add("--config", metavar="NAME|FILE", help="read the data as this config would")


def _train(parser: argparse.ArgumentParser) -> None:
    """Train a model, test it, and save the run."""
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="your images; by default a synthetic sample")
    add("--out", type=Path, metavar="DIR", help="the run folder; by default a new one in runs/")
    meaning = "go on from this detector's weights, in a fraction of the time"
    add("--from", dest="start", metavar="RUN", help=meaning)
    _add_config(parser)
    add("--feature", nargs="+", metavar="F", help=_FEATURE_HELP)
    add("--learner", nargs="+", metavar="L", help=", ".join(LEARNERS))
    add("--hidden", nargs="+", type=int, metavar="H", help="the perceptron's hidden units")
    add("--learning-rate", type=float, metavar="A", help="the perceptron's step")
    add("--tolerance", type=float, metavar="T", help="stop when the mean error changes by less")
    add("--max-epochs", type=int, metavar="N", help="stop after so many epochs at the latest")
    add("--positive", metavar="CLASS", help="of two classes, the one that a high score means")
    add("--test-share", type=float, metavar="X", help="share to hold out; 0 trains on everything")
    add("--split", choices=["random", "ordered"], help="ordered holds out the last files")
    add("--folds", type=int, metavar="K", help="cross-validate over all the images")
    meaning = "a regular expression; paths with the same match stay on one side of every split"
    add("--groups", metavar="PATTERN", help=meaning)
    add("--repeats", type=_count, metavar="N", help="repeat with so many seeds")
    add("--seed", type=int, metavar="N", help="for the split, the weights and the shuffling")
    add("--effort", type=float, metavar="X", help="train a detector X times as long, to do better")
    meaning = "never mirror a detector's images; by default the objects decide"
    add("--no-mirror", dest="mirror", action="store_false", default=None, help=meaning)
    _add_class(parser)
    _add_search(parser)
    parser.epilog = "Several features, learners or hidden sizes run every combination."


def _evaluate(parser: argparse.ArgumentParser) -> None:
    """Score a model, or a sweep's models, on its test images or on others."""
    add = parser.add_argument
    add("model", nargs="?", metavar="RUN", help="run folder or model; by default the newest run")
    add("--data", type=Path, metavar="DIR", help="labelled images to score instead")
    add("--json", action="store_true", help="print the figures as one JSON object")
    add("--include-seen", action="store_true", help="also score images that it was trained on")
    add("--csv", type=Path, metavar="FILE", help="save each image's outcome as a table")
    add("--draw", type=Path, metavar="DIR", help="save the charts and the worst mistakes")
    add("--threshold", type=_share, metavar="T", help="the least score that counts, from 0 to 1")
    _add_class(parser)
    _add_search(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    """Apply a model to images or videos."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, a model file, pedestrian or face")
    meaning = "images, videos or folders; or -, a named pipe, a stream's URL or camera:0"
    add("inputs", nargs="+", type=_input, metavar="INPUT", help=meaning)
    add("--json", action="store_true", help="print one JSON object for each image or frame")
    add("--draw", type=Path, metavar="DIR", help="save each input with its results drawn on")
    add("--crop", type=Path, metavar="DIR", help="save each object, in a folder for its class")
    add("--classify", metavar="RUN", help="name each box with this classifier")
    add("--classify-threshold", type=_share, metavar="T", help="a name's least score; 0 names all")
    add("--format", choices=["coco", "yolo", "voc", "labelme", "csv"], help="save label files")
    add("--out", type=Path, metavar="PATH", help="the file or folder for --format")
    add("--threshold", type=_share, metavar="T", help="the least score that counts, from 0 to 1")
    _add_counting(parser)
    _add_search(parser)


def _confirm(parser: argparse.ArgumentParser) -> None:
    """Say that you have checked a model's labels, and found nothing to change."""
    add = parser.add_argument
    add("data", type=Path, metavar="DIR", help="the folder of the images and their labels")
    meaning = "the images that you have checked, or folders of them; by default all"
    add("images", nargs="*", type=Path, metavar="IMAGE", help=meaning)


def _features(parser: argparse.ArgumentParser) -> None:
    """Write the feature vectors of images to a file."""
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or folders of them")
    add("--feature", metavar="F", help=_FEATURE_HELP)
    add("--out", type=Path, required=True, metavar="PATH", help=".npy, or .txt for a value a line")
    add("--draw", type=Path, metavar="DIR", help="save pictures of the magnitude and the HOG")
    add("--model", metavar="RUN", help="use a trained classifier's features, size and words")
    _add_config(parser)


def _export(parser: argparse.ArgumentParser) -> None:
    """Write a model as one ONNX file, which runs without PyTorch."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="a run folder, a model file, pedestrian or face")
    add("--out", type=Path, required=True, metavar="FILE.onnx", help="the file to write")
    add("--size", nargs=2, type=int, metavar=("HEIGHT", "WIDTH"), help="of a detector's images")
    add("--threshold", type=_share, metavar="T", help="the least score that a detector reports")
    _add_search(parser)


def _view(parser: argparse.ArgumentParser) -> None:
    """Try a model on a page in your browser, and see why it decides."""
    add = parser.add_argument
    add("model", nargs="?", metavar="RUN", help="run folder or model; by default the newest run")
    add("--data", type=Path, metavar="DIR", help="labelled images for the gallery instead")
    add("--port", type=int, metavar="N", help="8765 by default; 0 takes a free one")
    _add_search(parser)


def _add_device(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), cuda, cuda:N, mps or auto")
    meaning = "torch turns the features' compiled kernels off"
    add("--backend", choices=["auto", "torch"], default="auto", help=meaning)


def _add_class(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    meaning = "the classes of object to take; by default all"
    add("--class", dest="classes", nargs="+", action="extend", metavar="NAME", help=meaning)


def _add_counting(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("counting in a video").add_argument
    add("--track", action="store_true", help="count the objects; --json gives their ids")
    meaning = "count what crosses this line, in pixels; may be repeated"
    add("--line", dest="lines", action="append", metavar="X1,Y1,X2,Y2", help=meaning)
    meaning = "count and time what is in this polygon; may be repeated"
    add("--zone", dest="zones", action="append", metavar="X,Y,X,Y,X,Y...", help=meaning)
    add("--fps", type=float, metavar="X", help="frames a second, if its own times are wrong")
    for name, (kind, metavar, meaning) in TRACKER_OPTIONS.items():
        add(f"--{name.replace('_', '-')}", type=kind, metavar=metavar, help=meaning)


def _add_search(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("a detector's search").add_argument
    add("--smallest", type=int, metavar="PIXELS", help="the height of the smallest object")
    add("--largest", type=int, metavar="PIXELS", help="the height of the largest object")
    add("--step", type=int, metavar="CELLS", help="from one template's window to the next")
    add("--scale-step", type=float, metavar="X", help="from one pyramid level to the next, as 0.9")


def _add_config(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="NAME|FILE", help="the settings to start from")
    add("--size", nargs=2, type=int, metavar=("HEIGHT", "WIDTH"), help="resize images to this")
    meaning = "change any setting of the config, as in hog.cell=4"
    add("--set", dest="settings", type=_setting, action="append", metavar="KEY=VALUE", help=meaning)


def _input(text: str) -> str | Path:
    return text if may_be_live(text) else Path(text)  # a Path would spoil a URL


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = (piece.strip() for piece in text.partition("="))
    if not equals:
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a word needs no quotes
        return key, value


def _count(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 1000):
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to 1000, not {text!r}")
    return int(text)


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"give a number from 0 to 1, not {text!r}")
