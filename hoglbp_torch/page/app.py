"""The page's addresses. Images are named by number, so no request can name a file."""

import io
import json
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import RequestEntityTooLarge

from hoglbp_torch.core.errors import InputError
from hoglbp_torch.page.viewer import Viewer, encoded

_MOST_MEGABYTES = 64


def create_app(viewer: Viewer) -> Flask:
    app = Flask(__name__)
    # Checking the host stops another site from reaching this one by pointing its name here.
    app.config.update(
        MAX_CONTENT_LENGTH=_MOST_MEGABYTES * 10**6, TRUSTED_HOSTS=["127.0.0.1", "localhost"]
    )

    def known(index: int) -> int:
        return index if index < len(viewer.samples) else abort(404)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/run")
    def run() -> dict[str, Any]:
        return viewer.overview() | {"most_megabytes": _MOST_MEGABYTES}

    @app.get("/thumbnails/<int:index>")
    def thumbnail(index: int) -> Response:
        data, kind = encoded(viewer.thumbnail(known(index)))
        return Response(data, mimetype=kind)

    @app.get("/results/<int:index>")
    def result(index: int) -> dict[str, Any]:
        return viewer.test_one(known(index))

    @app.put("/upload")  # unlike a POST, another site's page cannot send this unasked
    def upload() -> dict[str, Any]:
        file = io.BytesIO(request.get_data())
        file.name = request.args.get("name", "the file")
        return viewer.try_file(file)

    @app.get("/again/<key>")
    def again(key: str) -> dict[str, Any]:
        return viewer.show_again(key, request.args.get("threshold", 0.5, type=float))

    @app.put("/test-all")
    def test_all() -> Response:
        lines = (json.dumps(update) + "\n" for update in viewer.test_all())
        return Response(lines, mimetype="application/x-ndjson")

    @app.errorhandler(InputError)
    def refuse(error: InputError) -> tuple[dict[str, str], int]:
        return {"error": str(error)}, 400

    @app.errorhandler(RequestEntityTooLarge)
    def too_large(_: Exception) -> tuple[dict[str, str], int]:
        return {"error": f"That file is too large: the limit is {_MOST_MEGABYTES} MB."}, 413

    @app.after_request
    def confine(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = (
            "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"
        )
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Cache-Control"] = "no-cache"  # the next run has other images here
        return response

    return app
