"""Lets pages from the origins that the operator lists call the API."""

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from serve.config import Cors

_EXPOSED = ("x-request-id", "request-id", "x-ignored-fields", "retry-after")


def with_cors(app: ASGIApp, cors: Cors) -> ASGIApp:
    """Around the whole app, since Starlette answers a crash outside the middleware that it has."""
    if not cors.origins:
        return app
    return CORSMiddleware(
        app,
        allow_origins=cors.origins,
        allow_methods=cors.methods,
        allow_headers=cors.headers,
        allow_credentials=cors.credentials,
        expose_headers=_EXPOSED,
    )
