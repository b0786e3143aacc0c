"""Bring a model file's contents from any earlier format to the present one."""

from typing import Any

from torch import Tensor

from hoglbp_torch.core.settings import flattened

FORMAT = 3

Contents = tuple[dict[str, Any], dict[str, Tensor]]  # the header, and the tensors


def migrated(header: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    if header["format"] == 1:
        header, tensors = _from_format_1(header, tensors)
    if header["format"] == 2:
        header = _from_format_2(header)
    return header, tensors


def _from_format_2(header: dict[str, Any]) -> dict[str, Any]:
    """Its locators took each photo's light as it came."""
    settings, facts = header["config"], header["facts"]
    if settings["kind"] == "locator":
        settings = settings | {"colour.tint": 0.0, "colour.balance": False}
        facts = {"ranker": facts, "balances": False}
    return {"format": 3, "config": settings, "facts": facts}


def _from_format_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    """Its config held fitted values too, and wrote 0 or "" for a value that was left open."""
    settings, facts = flattened(header["config"]), dict(header["facts"])
    for key in (
        "folds",
        "fold",
        "positive",
        "shrinkage",
        "rbf-svm.gamma",
        "largest",
        "scoring.aspect",
    ):
        if not settings.get(key):
            settings.pop(key, None)
    convert = {"classifier": _classifier, "detector": _detector, "locator": _locator}
    renames = convert[settings["kind"]](settings, facts, tensors)
    renamed = {
        name.replace(old, new, 1): tensor
        for name, tensor in tensors.items()
        for old, new in renames.items()
        if name.startswith(old)
    }
    return {"format": 2, "config": settings, "facts": facts}, renamed


def _classifier(settings: dict, facts: dict, tensors: dict[str, Tensor]) -> dict[str, str]:
    first = "steps.0.mean", "learner.0.weight", "learner.weight", "learner.support"
    facts["inputs"] = next(tensors[name].shape[-1] for name in first if name in tensors)
    facts["outputs"] = 1 if facts["positive"] else len(facts["classes"])
    facts |= {"size": settings["size"], "ingredients": [], "is_shifted": False}
    return {"": "network."}


def _locator(settings: dict, facts: dict, tensors: dict[str, Tensor]) -> dict[str, str]:
    settings["colour.thresholds"] = settings.pop("colour.limits")
    facts |= {"ratio": settings["shape.ratio"], "threshold": settings["threshold"]}
    return {"palette.": "network."}


def _detector(settings: dict, facts: dict, tensors: dict[str, Tensor]) -> dict[str, str]:
    """One class, found by templates, and perhaps checked by a second stage."""
    verifier = {
        key.removeprefix("verifier."): settings.pop(key)
        for key in list(settings)
        if key.startswith("verifier.")
    }
    bank = {"shapes": facts.pop("shapes"), "cell": settings["template.cell"], "offset": 0.0}
    bank["smallest"] = settings["smallest"]
    if verifier["hidden"]:
        used = "hidden", "local", "zoom", "margin", "colour", "template_weight", "proposals"
        bank["verifier"] = {key: verifier[key] for key in used} | {
            "cell": verifier["cell"] or bank["cell"]
        }
    facts |= {"classes": [settings.pop("label") or "object"], "banks": [bank]}

    settings["method"] = "template"
    for key in "validation_share", "refit":
        settings[f"template.{key}"] = settings.pop(key)
    if not all(settings["template.size"]):
        del settings["template.size"]
    return {"templates.": "network.0.", "verifier.network.": "network.0.verifier."}
