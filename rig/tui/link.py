"""The TUI's line to the daemon. Each kind of traffic has its own thread, so that none waits for another."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from rig.daemon.client import Client
from rig.daemon.views import Snapshot, Thumbnail
from rig.errors import RigError


class _Lane:
    def __init__(self, study: Path) -> None:
        self._client, self._thread = Client(study), ThreadPoolExecutor(1)

    async def run(self, action: Callable[[Client], Any]) -> Any:
        return await asyncio.wrap_future(self._thread.submit(action, self._client))

    def close(self) -> None:
        self._thread.submit(self._client.close)
        self._thread.shutdown(wait=False)


class Link:
    def __init__(self, study: Path, operator: str) -> None:
        self.study, self.operator = study, operator
        self._status, self._commands, self._pictures = _Lane(study), _Lane(study), _Lane(study)

    async def snapshots(self) -> AsyncIterator[Snapshot | None]:
        """None while no daemon answers."""
        number = None
        while True:
            try:
                reply = await self._status.run(partial(Client.status, after=number))
            except RigError:
                number = None
                for lane in (self._commands, self._pictures):  # The next daemon will have another address.
                    await lane.run(Client.close)
                yield None
                await asyncio.sleep(0.3)
                continue
            number = reply["number"]
            yield Snapshot.model_validate(reply)

    async def call(self, name: str, step: str, arguments: dict[str, object]) -> Any:
        def send(client: Client) -> Any:
            client.operator = self.operator
            return client.call(name, step, **arguments)

        return await self._commands.run(send)

    async def views(self, take_id: str | None, width_px: int) -> dict[str, Thumbnail]:
        reply = await self._pictures.run(lambda client: client.call("views", "", take=take_id, width_px=width_px))
        return {name: Thumbnail.model_validate(picture) for name, picture in reply.items()}

    def close(self) -> None:
        for lane in (self._status, self._commands, self._pictures):
            lane.close()
