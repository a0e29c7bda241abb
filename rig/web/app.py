"""The routes. Each call takes a JSON document, and gives one or a bundle of pictures."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from rig.capture.concurrency import in_background
from rig.errors import InputError, RigError, StaleError
from rig.player import STATIC_FOLDER
from rig.player.description import Document
from rig.study.base import MAX_DOCUMENT_BYTES, Model, describe
from rig.web import monitor, takes
from rig.web.access import Guard
from rig.web.library import Library

type Handler = Callable[[Library, Any], Document | bytes]

# By path, the script that makes each page.
_PAGES = {"": "list", "take": "take", "queue": "queue", "agreement": "agreement", "monitor": "monitor"}
_CALLS: dict[str, tuple[type[Model], Handler]] = {
    "takes": (takes.Nothing, takes.list_takes),
    "take": (takes.TakeQuery, takes.show_take),
    "instant": (takes.InstantQuery, takes.show_instant),
    "queue": (takes.QueueQuery, takes.show_queue),
    "agreement": (takes.Nothing, takes.show_agreement),
    "labels": (takes.LabelsEdit, takes.save_labels),
    "rating": (takes.RatingEdit, takes.save_rating),
    "cut": (takes.CutEdit, takes.save_cut),
    "mask": (takes.MaskEdit, takes.save_mask),
    "bench": (monitor.BenchOrder, monitor.order_bench),
}


def make_app(library: Library, secret: str) -> ASGIApp:
    template = Environment(loader=PackageLoader("rig.web"), autoescape=True, undefined=StrictUndefined).get_template(
        "page.html"
    )

    def page(script: str, _: Request) -> Response:
        return HTMLResponse(template.render(script=script, title=library.title))

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async def let_files_go() -> None:
            while True:
                await asyncio.sleep(0.5)
                library.let_go_if_unused()

        async with in_background(let_files_go()):
            yield

    routes: list[BaseRoute] = [
        *(Route(f"/{path}", partial(page, script)) for path, script in _PAGES.items()),
        *(Route(f"/api/{name}", partial(_answer, library, *call), methods=["POST"]) for name, call in _CALLS.items()),
        WebSocketRoute("/live/status", partial(monitor.stream_status, root=library.root)),
        WebSocketRoute("/live/pictures/{source}", partial(monitor.stream_pictures, root=library.root)),
        Mount("/player", StaticFiles(directory=STATIC_FOLDER)),
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
    ]
    return Guard(Starlette(routes=[Mount(f"/{secret}", routes=routes)], lifespan=lifespan), secret)


async def _answer(library: Library, model: type[Model], handler: Handler, request: Request) -> Response:
    try:
        if not 0 < int(request.headers.get("content-length", 0)) <= MAX_DOCUMENT_BYTES:
            raise InputError(f"A request must be a JSON document of up to {MAX_DOCUMENT_BYTES // 2**20} MiB.")
        answer = await run_in_threadpool(handler, library, model.model_validate_json(await request.body()))
    except ValidationError as error:
        return JSONResponse({"problem": describe(error)}, 400)
    except RigError as error:
        return JSONResponse({"problem": str(error)}, 409 if isinstance(error, StaleError) else 400)
    except OSError as error:
        return JSONResponse({"problem": f"{error.strerror}. Check the study's disk and its permissions."}, 507)
    return (
        Response(answer, media_type="application/octet-stream") if isinstance(answer, bytes) else JSONResponse(answer)
    )
