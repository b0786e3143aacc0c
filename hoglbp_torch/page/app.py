"""The page's routes. Images are named by number, so no request can name a file."""

import io
import json

from flask import Flask, Response, abort, request
from werkzeug.exceptions import RequestEntityTooLarge

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.core.settings import Share, check_setting
from hoglbp_torch.page.viewer import Json, Viewer

_MAX_MEGABYTES = 64


def create_app(viewer: Viewer) -> Flask:
    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = _MAX_MEGABYTES * 10**6
    # Checking the host stops another site from reaching this one by pointing its name here.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]

    def threshold() -> float | None:
        given = request.args.get("threshold", type=float)
        return None if given is None else check_setting("threshold", given, Share)

    @app.before_request
    def require_this_run() -> tuple[Json, int] | None:
        """A tab may outlive its server, and must not show another run under the old names."""
        if request.args.get("run", viewer.id) != viewer.id:
            return {"error": "hoglbp view has been started again.", "stale": True}, 409
        return None

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/run")
    def run() -> Json:
        return viewer.overview() | {"max_megabytes": _MAX_MEGABYTES}

    @app.get("/thumbnails/<int:index>")
    def thumbnail(index: int) -> Response:
        if index >= len(viewer.samples):
            abort(404)
        return Response(viewer.thumbnail(index), mimetype="image/jpeg")

    @app.get("/results/<key>")
    def result(key: str) -> Json:
        return viewer.show(key, threshold(), pictures=request.args.get("pictures") != "false")

    @app.put("/upload")  # unlike a POST, another site's page cannot send this unasked
    def upload() -> Json:
        file = io.BytesIO(request.get_data())
        file.name = request.args.get("name", "the file")
        return {"key": viewer.add_file(file)}

    @app.put("/test-all")
    def test_all() -> Response:
        lines = (json.dumps(update) + "\n" for update in viewer.test_all(threshold()))
        return Response(lines, mimetype="application/x-ndjson")

    @app.errorhandler(InputError)
    def refuse(error: InputError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    @app.errorhandler(RequestEntityTooLarge)
    def too_large(_: Exception) -> tuple[Json, int]:
        return {"error": f"That file is too large: the limit is {_MAX_MEGABYTES} MB."}, 413

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = (
            "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
        )
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Cache-Control"] = "no-cache"  # the next run has other images here
        return response

    return app
