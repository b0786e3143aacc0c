"""What the labelling page shows, as plain JSON values."""

from itertools import islice

import msgspec

from hoglbp_torch.data.editing.shapes import Labels
from hoglbp_torch.data.images import stored_shape
from hoglbp_torch.labelling.session import Session
from hoglbp_torch.page.serving import Json
from hoglbp_torch.pictures.drawing import class_colour

_LISTED, _DISPUTES, _CURVE = 50, 30, 60  # the most photos, disputes and points that are shown
_COLOURS = 64


def status(session: Session) -> Json:
    store, assistant = session.store, session.assistant
    with session.lock:
        finished = list(store.log.finished.values())[-_CURVE:]
        disputes = [
            {"number": store.numbers[each.photo], **each._asdict()}
            for each in assistant.disputes[:_DISPUTES]
        ]
        return {
            "folder": str(store.root),
            "job": store.job,
            "can_change_job": session.can_change_job,
            "format": store.format,
            "photos": len(store.photos),
            "done": len(store.done),
            "classes": list(dict.fromkeys(store.classes + session.given_classes)),
            "colours": [class_colour(number) for number in range(_COLOURS)],
            "activity": assistant.activity,
            "has_model": assistant.proposer is not None,
            "unlearnt": len(assistant.unlearnt),
            "trouble": assistant.trouble,
            "curve": [[each.corrections, each.objects] for each in finished],
            "disputes": disputes,
            "final_run": session.final_run.state if session.final_run else None,
        }


def listing(session: Session, search: str, state: str) -> Json:
    """The photos whose paths hold a text. `state` is "done", "open" or, for both, ""."""
    store = session.store
    with session.lock:
        found = [each for each in store.photos if search.casefold() in each.casefold()]
        if state:
            found = [each for each in found if (each in store.done) == (state == "done")]
        rows = [
            {"number": store.numbers[each], "name": each, "is_done": each in store.done}
            for each in islice(found, _LISTED)
        ]
    return {"photos": rows, "total": len(found)}


def photo(session: Session, name: str, afresh: bool) -> Json:
    width, height = stored_shape(session.store.path(name)).upright_size
    labels = session.open(name, afresh)
    return {
        "name": name,
        "width": width,
        "height": height,
        "why_locked": session.store.why_locked(name),
        "labels": as_json(labels),
    }


def as_json(labels: Labels) -> Json:
    return msgspec.to_builtins(labels)
