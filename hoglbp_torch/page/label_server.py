"""The routes of `hoglbp label`."""

import errno
import math
import secrets
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import msgspec
from flask import Flask, Response, abort, request

from hoglbp_torch.core.devices import Device
from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Backend
from hoglbp_torch.data.editing.shapes import Labels, Shape
from hoglbp_torch.labelling.session import Session
from hoglbp_torch.labelling.store import Job
from hoglbp_torch.page import label_views as views
from hoglbp_torch.page.serving import Json, listen, local_app, serve
from hoglbp_torch.runs.device_choice import device_for
from hoglbp_torch.runs.model_files import ModelSource, open_model

T = TypeVar("T")

_MAX_MEGABYTES = 32


class _Edit(msgspec.Struct):
    photo: str  # by name, since an edit may wait in the browser until the server is started again
    base: list[Shape]
    labels: Labels


class _JobChoice(msgspec.Struct):
    job: Job


class _Desk:
    """Holds the session, which is replaced if the user chooses the other job."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.lock = threading.Lock()  # for the requests that start or stop threads

    def change_job(self, job: Job) -> None:
        old = self.session
        if not old.can_change_job:
            raise InputError("This folder already has labels of the other kind.")
        self.session = Session(old.folder, None, job, old.device, old.backend)
        old.close()

    def close(self) -> None:
        with self.lock:
            self.session.close()


def label(
    data: str | Path,
    model: ModelSource | None = None,
    *,
    port: int = 8766,
    on_ready: Callable[[str], None] = print,
    device: Device = "cpu",
    backend: Backend = "auto",
) -> None:
    """Do what `hoglbp label` does: serve a page for labelling a folder, until Ctrl-C.

    Args:
        data: the folder of photos. Labels are saved in it.
        model: a detector or a classifier that proposes labels from the start.
        port: the port to listen on. 0 takes a free one.
        on_ready: is called with the page's address, which holds the key to the folder.
    """
    with listen(port) as listener:
        place = device_for(device, work=math.inf)
        given = None if model is None else open_model(model, place, backend)
        key = secrets.token_urlsafe(16)
        with closing(_Desk(Session(data, given, None, place, backend))) as desk:
            app = _create_app(desk, key)
            serve(app, listener, f"label {data}", lambda address: on_ready(f"{address}?key={key}"))


def _create_app(desk: _Desk, key: str) -> Flask:
    """A request can name only a photo that is on the session's list, and never a file."""
    app = local_app(_MAX_MEGABYTES)

    def photo_at(number: int) -> str:
        photos = desk.session.store.photos
        return photos[number] if number < len(photos) else abort(404)

    def body(kind: type[T]) -> T:
        try:
            return msgspec.convert(request.get_json(), kind)
        except msgspec.ValidationError as error:
            raise InputError(f"That request cannot be understood: {error}") from None

    @app.before_request
    def require_own_tab() -> tuple[Json, int] | None:
        """Other sites, and other users of this computer, do not know the key."""
        if request.endpoint in ("page", "static"):
            return None
        is_own_origin = request.origin in (None, request.host_url.rstrip("/"))
        if is_own_origin and secrets.compare_digest(
            request.args.get("key", "").encode(), key.encode()
        ):
            return None
        return {"error": "Open the address that hoglbp label printed in the terminal."}, 403

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("label/index.html")

    @app.get("/status")
    def status() -> Json:
        if (number := request.args.get("photo", type=int)) is not None:
            desk.session.look_ahead(photo_at(number))
        return views.status(desk.session)

    @app.get("/photos")
    def photos() -> Json:
        return views.listing(
            desk.session, request.args.get("search", ""), request.args.get("state", "")
        )

    @app.get("/next")
    def next_photo() -> Json:
        after = request.args.get("after", type=int)
        photo = desk.session.next_photo(None if after is None else photo_at(after))
        return {"number": None if photo is None else desk.session.store.numbers[photo]}

    @app.get("/photos/<int:number>")
    def photo(number: int) -> Json:
        return views.photo(desk.session, photo_at(number), afresh="afresh" in request.args)

    @app.get("/pictures/<int:number>")
    def picture(number: int) -> Response:
        jpeg = desk.session.picture(photo_at(number), is_whole="whole" in request.args)
        return Response(jpeg, mimetype="image/jpeg")

    @app.put("/labels")
    def save() -> Json:
        edit = body(_Edit)
        if edit.photo not in desk.session.store.numbers:
            raise InputError(f"{edit.photo} is no longer in the folder.")
        labels, is_merged = desk.session.save(edit.photo, edit.base, edit.labels)
        return {"labels": views.as_json(labels), "is_merged": is_merged}

    @app.put("/job")
    def change_job() -> Json:
        with desk.lock:
            desk.change_job(body(_JobChoice).job)
        return {}

    @app.put("/finish")
    def finish() -> Json:
        with desk.lock:
            desk.session.finish()
        return {}

    @app.errorhandler(OSError)
    def report(error: OSError) -> tuple[Json, int]:
        """The page keeps an edit that gets a 503, and sends it again."""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            return {"error": "The disk is full: make room."}, 503
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
        return {"error": message}, 503 if isinstance(error, BlockingIOError) else 400

    return app
