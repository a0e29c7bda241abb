"""Who may be served: a browser on this computer that knows the secret, on behalf of no other site."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    # Pictures of participants must not outlive an erasure in a browser's cache.
    "Cache-Control": "no-store",
}


class Guard:
    """The secret is the first part of every path. A cookie would be sent to every other port of this computer too."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app, self._secret = app, secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        if scope["type"] == "lifespan" or self._is_allowed(scope):
            await self._app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            refusal = PlainTextResponse("Open the whole address that `rig web` printed, on the same computer.", 403)
            await refusal(scope, receive, send_with_headers)

    def _is_allowed(self, scope: Scope) -> bool:
        headers, given = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")[0]
        host = headers.get("host", "")
        return (
            secrets.compare_digest(given.encode(errors="replace"), self._secret.encode())
            and host.partition(":")[0] in _LOOPBACK_NAMES
            and headers.get("origin", f"http://{host}") == f"http://{host}"
        )
