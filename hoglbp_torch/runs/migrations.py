"""Bring a model file's contents from any earlier format to the present one."""

from typing import Any

from torch import Tensor
from torch.nn import functional

from hoglbp_torch.core.settings import flattened
from hoglbp_torch.data.pixel_range import BIT_DEPTH

FORMAT = 5

Table = dict[str, Any]
Tensors = dict[str, Tensor]
Renames = dict[str, str]  # from the start of a tensor's name in format 1 to its start in format 2

# Format 1 wrote 0 or "" for these settings when they were left open.
_OPTIONAL = "folds", "fold", "positive", "shrinkage", "rbf-svm.gamma", "largest", "scoring.aspect"

# Release 0.2 let a template detector hold any value for these settings, which it never used.
_UNUSED = "caution", "augment.stretch", "augment.paste", "augment.perspective", "augment.recolour"


def migrated(header: Table, tensors: Tensors) -> tuple[Table, Tensors]:
    if header["format"] == 1:
        header, tensors = _from_format_1(header, tensors)
    if header["format"] == 2:
        header = _from_format_2(header)
    if header["format"] == 3:
        header = _from_format_3(header)
    if header["format"] == 4:
        header, tensors = _from_format_4(header, tensors)
    settings = header["config"]
    if settings["kind"] == "detector" and settings["method"] == "template":
        header = header | {"config": {key: settings[key] for key in settings if key not in _UNUSED}}
    return header, tensors


def _from_format_4(header: Table, tensors: Tensors) -> tuple[Table, Tensors]:
    """No classifier kept exemplars, and a detector gave an object only one class."""
    settings, facts = header["config"], header["facts"]
    if settings["kind"] == "classifier":
        facts = facts | {"exemplars": None, "has_kinds": False}
        facts["has_probabilities"] = settings["learner"] == "ridge"
    if settings["kind"] == "detector":
        facts = facts | {"rival_groups": [0] * len(facts["classes"])}
        if settings["method"] == "network":
            facts, tensors = _widen_network(settings, facts, tensors)
    return header | {"format": 5, "config": settings, "facts": facts}, tensors


def _widen_network(settings: Table, facts: Table, tensors: Tensors) -> tuple[Table, Tensors]:
    """Every network knew one range of sizes, had no size prior, and saw no contrast channels."""
    if settings["network.features"] == "hog":
        first = "network.perceptron.fine.0.filters"
        tensors = tensors | {first: functional.pad(tensors[first], (0, 0, 0, 8))}
    return facts | {"scales": facts["scales"] | {"span": 2.2}, "size_prior": {}}, tensors


def _from_format_3(header: Table) -> Table:
    """It did not say whether it had learnt from 16-bit images, or what a locator's object is."""
    settings, facts = header["config"], header["facts"]
    if settings["kind"] == "locator":
        facts = facts | {"classes": ["+".join(settings.get("classes") or ["object"])]}
    return header | {"format": 4, "facts": facts, "pixel_range": BIT_DEPTH}


def _from_format_2(header: Table) -> Table:
    """Its locators took each photo's light as it came."""
    settings, facts = header["config"], header["facts"]
    if settings["kind"] == "locator":
        settings = settings | {"colour.tint": 0.0, "colour.balance": False}
        facts = {"ranker": facts, "balances": False}
    return {"format": 3, "config": settings, "facts": facts}


def _from_format_1(header: Table, tensors: Tensors) -> tuple[Table, Tensors]:
    """Its config also held the values that training chose, which are now facts."""
    settings = flattened(header["config"])
    facts = dict(header["facts"])
    for key in _OPTIONAL:
        if not settings.get(key):
            settings.pop(key, None)
    if settings["kind"] == "classifier":
        renames = _convert_classifier(settings, facts, tensors)
    elif settings["kind"] == "locator":
        renames = _convert_locator(settings, facts)
    else:
        renames = _convert_detector(settings, facts)
    renamed = {
        name.replace(old, new, 1): tensor
        for name, tensor in tensors.items()
        for old, new in renames.items()
        if name.startswith(old)
    }
    return {"format": 2, "config": settings, "facts": facts}, renamed


def _convert_classifier(settings: Table, facts: Table, tensors: Tensors) -> Renames:
    first_weights = "steps.0.mean", "learner.0.weight", "learner.weight", "learner.support"
    facts["inputs"] = next(tensors[name].shape[-1] for name in first_weights if name in tensors)
    facts["outputs"] = 1 if facts["positive"] else len(facts["classes"])
    facts |= {"size": settings["size"], "ingredients": [], "is_shifted": False}
    return {"": "network."}


def _convert_locator(settings: Table, facts: Table) -> Renames:
    settings["colour.thresholds"] = settings.pop("colour.limits")
    facts |= {"ratio": settings["shape.ratio"], "threshold": settings["threshold"]}
    return {"palette.": "network."}


def _convert_detector(settings: Table, facts: Table) -> Renames:
    """It had one class, found by templates, and perhaps a verifier as a second stage."""
    cell = settings["template.cell"]
    bank = {"shapes": facts.pop("shapes"), "cell": cell, "smallest": settings["smallest"]}
    bank["offset"] = 0.0
    keys = [key for key in settings if key.startswith("verifier.")]
    verifier = {key.removeprefix("verifier."): settings.pop(key) for key in keys}
    if verifier["hidden"]:
        used = "hidden", "local", "zoom", "margin", "colour", "template_weight", "proposals"
        bank["verifier"] = {key: verifier[key] for key in used}
        bank["verifier"]["cell"] = verifier["cell"] or cell
    facts |= {"classes": [settings.pop("label") or "object"], "banks": [bank]}

    settings["method"] = "template"
    for key in "validation_share", "refit":
        settings[f"template.{key}"] = settings.pop(key)
    if not all(settings["template.size"]):
        del settings["template.size"]
    return {"templates.": "network.0.", "verifier.network.": "network.0.verifier."}
