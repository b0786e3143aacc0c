"""Write reference.md from the docstrings: `python docs/make_reference.py`."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

import hoglbp_torch as hl
from hoglbp_torch.classify.adapters import parameters_of
from hoglbp_torch.classify.catalogue import listed_class
from hoglbp_torch.compat import sklearn
from hoglbp_torch.core.settings import Settings
from hoglbp_torch.runs.tasks import task_of

GROUPS = {
    "Jobs": ("runs", "page", "data", "core"),
    "Models and their results": ("task", "classify", "detect", "locate", "defects"),
    "Layers": ("features",),
    "Learners": ("learners",),
    "scikit-learn": ("compat",),
}
# Public in Python's eyes, but only there for a subclass or the package to call.
PLUMBING = {
    "add_remarks", "answer", "as_table", "but", "draw_on", "facts", "find", "find_objects",
    "fit_annotated", "fit_crops", "forward", "missing_data", "move_to", "of", "outcomes", "prepare",
    "require_fitted", "restore", "save", "box_classes", "compact", "default_threshold", "marked",
    "can_search_parts", "counts_as_json", "search_heights", "searching_from", "shown_scores",
}  # fmt: skip
# Only the bases explain these, for those who write a subclass.
HOOKS = {"build", "check_count", "fit_with", "raw_scores", "settings"}
NOT_CONSTRUCTED = {"Run", "Sweep", "Report", "Review", "Comparison", "Dataset", "Joined"}
NOT_CONSTRUCTED |= {"Model", "BoxModel", "Feature", "Learner"}

INTRODUCTION = """# Reference

Every public name, as in `import hoglbp_torch as hl`, and every [setting](#settings) with its
default. `python docs/make_reference.py` makes this page from the docstrings.

`FEATURES` and `LEARNERS` are the dictionaries of the classes that a config can name.
`FeatureTransformer` and `ImageClassifier` are in `hoglbp_torch.compat.sklearn`.
[Moving here](migrate.md) has the rest of `compat`.
"""


def parsed(thing: Any) -> tuple[str, dict[str, str]]:
    """A docstring's prose, and the meaning of each argument or attribute that it lists."""
    prose, meanings = inspect.cleandoc(thing.__doc__ or ""), {}
    section = re.compile(r"\n\n(?:Args|Attributes):\n((?:    .*\n?)+)")
    for block in section.findall(prose):
        for name, meaning in re.findall(r"^    (\w[\w, ]*): (.*(?:\n        .*)*)", block, re.M):
            meanings[name] = " ".join(meaning.split())
    return re.split(r"\n\n(?:Args|Attributes):", prose)[0], meanings


def signature(name: str, function: Any) -> str:
    """Without annotations, which say less than the docstrings."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return re.sub(r"<\w+ (?:function )?(\w+).*?>", r"\1", f"{name}{inspect.Signature(parameters)}")


def described(thing: Any) -> Iterator[str]:
    prose, meanings = parsed(thing)
    yield from [prose] if prose else []
    if meanings:
        yield "\n".join(f"- `{name}`: {meaning}" for name, meaning in meanings.items())


def members(kind: type) -> dict[str, Any]:
    """Its documented methods and properties, with those of any base that is not public itself."""
    found = {}
    for base in reversed(kind.__mro__):
        if base is kind or (
            base.__module__.startswith("hoglbp") and base.__name__ not in hl.__all__
        ):
            found |= {k: v for k, v in vars(base).items() if k not in found or v.__doc__}
    hidden = PLUMBING if kind in (hl.Feature, hl.Learner) else PLUMBING | HOOKS
    found = {name: getattr(member, "__func__", member) for name, member in found.items()}
    return {
        name: member
        for name, member in found.items()
        if not name.startswith("_") and name not in hidden
        if inspect.isfunction(member) or hasattr(member, "fget") or hasattr(member, "func")
        if member.__doc__ or name in ("fit", "transform", "predict")
    }


def entry(name: str, thing: Any) -> Iterator[str]:
    is_made_for_you = name in NOT_CONSTRUCTED
    is_built = inspect.isfunction(thing) or inspect.isfunction(thing.__init__)
    yield f"### {name}"
    if is_built and not is_made_for_you:
        has_own = inspect.isfunction(thing) or "__init__" in vars(thing)
        yield f"```text\n{signature(name, thing) if has_own else f'{name}()'}\n```"
    yield from described(thing)
    for key, member in members(thing).items() if inspect.isclass(thing) else ():
        yield f"**`.{signature(key, member) if inspect.isfunction(member) else key}`**"
        yield from described(member)


def setting_rows(table: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    meanings = {k: v for base in table.__mro__[:2] for k, v in parsed(base)[1].items()}
    for field in msgspec.structs.fields(table):
        if isinstance(field.default, Settings):
            yield from setting_rows(field.type, f"{field.name}.")
        elif field.name != "tables":
            yield prefix + field.name, field.default, meanings.get(field.name, "")


def part_rows() -> Iterator[tuple[str, Any, str]]:
    for name in hl.FEATURES | hl.LEARNERS:
        part = listed_class(name)
        meanings = parsed(part)[1] | (parsed(part.fit)[1] if name in hl.LEARNERS else {})
        for key, parameter in parameters_of(name).items():
            yield f"{name}.{key}", parameter.default, meanings.get(key, "")


def settings() -> Iterator[str]:
    yield "## Settings"
    yield "These are the defaults for what a config file leaves out. `--set KEY=VALUE` changes any."
    common = list(setting_rows(task_of("classifier").config.__base__))
    tables = {"Every model": common}
    for kind in "classifier", "detector", "locator", "defect-finder":
        rows = [row for row in setting_rows(task_of(kind).config) if row not in common]
        tables[f"A {kind.replace('-', ' ')}"] = rows + list(
            part_rows() if kind == "classifier" else ()
        )
    for title, rows in tables.items():
        lines = [
            f"| `{key}` | {'none' if default is None else f'`{json.dumps(default)}`'} | {meaning} |"
            for key, default, meaning in rows
        ]
        yield f"### {title}"
        yield "\n".join(["| Setting | Default | Meaning |", "| --- | --- | --- |", *lines])


def reference() -> str:
    public = {
        name: getattr(hl, name) for name in hl.__all__ if name not in ("FEATURES", "LEARNERS")
    }
    public |= {name: getattr(sklearn, name) for name in ("FeatureTransformer", "ImageClassifier")}
    pieces = [INTRODUCTION.strip()]
    for title, packages in GROUPS.items():
        pieces.append(f"## {title}")
        for package in packages:
            for name, thing in sorted(
                public.items(), key=lambda item: (item[0][0].isupper(), item[0])
            ):
                if thing.__module__.split(".")[1] == package:
                    pieces += entry(name, thing)
    return "\n\n".join([*pieces, *settings()]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
