"""Serving the page: loopback only, behind a token, and refusing foreign hosts."""

import secrets
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from ef_cli.terminal import counted, when
from ef_cli.web import views
from ef_query import Reader
from ef_store import EfError, InvalidInput, NotFound

_FOLDER = Path(__file__).parent
_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(reader: Reader, port: int, announce: Callable[[str], None]) -> None:
    token = secrets.token_urlsafe(24)
    with socket.create_server((_HOSTS[0], port)) as listener:
        announce(f"http://{_HOSTS[0]}:{listener.getsockname()[1]}/?token={token}")
        config = uvicorn.Config(make_app(reader, token), log_level="warning", lifespan="off")
        uvicorn.Server(config).run([listener])


def make_app(reader: Reader, token: str) -> Starlette:
    """The token goes in every link. A cookie would also be sent to every other port of this machine."""

    def url(path: str, **parameters: object) -> str:
        given = {name: value for name, value in parameters.items() if value not in (None, "")}
        return f"{path}?{urlencode({**given, 'token': token})}"

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(url=url, token=token, when=when, counted=counted, marked=views.marked)

    def render(name: str, status: int, values: dict[str, Any]) -> Response:
        page = templates.get_template(f"{name}.html").render(values)
        return HTMLResponse(page.encode(errors="replace"), status)

    def page(name: str, view: views.View) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            try:
                values = view(reader, request.query_params)
            except (EfError, OSError) as error:
                status = (
                    404 if isinstance(error, NotFound) else 400 if isinstance(error, InvalidInput) else 500
                )
                return render("error", status, {"error": error})
            return render(name, 400 if values.get("error") else 200, values)

        return respond

    def guarded(respond: Callable[[Request], Response]) -> Callable[[Request], Response]:
        def checked(request: Request) -> Response:
            if request.headers.get("host", "").partition(":")[0] not in _HOSTS:  # DNS rebinding
                response: Response = PlainTextResponse("This page answers only to localhost.", 403)
            elif not secrets.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
                response = PlainTextResponse("Open the address that `ef serve` printed, with its token.", 403)
            else:
                response = respond(request)
            response.headers.update(_HEADERS)
            return response

        return checked

    style = (_FOLDER / "style.css").read_bytes()
    endpoints = {
        "/": page("search", views.search),
        "/session": page("session", views.session),
        "/row": page("row", views.row),
        "/status": page("status", views.status),
        "/style.css": lambda request: Response(style, media_type="text/css"),
    }
    return Starlette(routes=[Route(path, guarded(respond)) for path, respond in endpoints.items()])
