"""An operator in a few lines: one participant through the whole protocol."""

import time
from pathlib import Path
from typing import Any

from rig.cli.common import say, show_progress
from rig.cli.takes import print_take
from rig.daemon.client import Client
from rig.errors import RigError
from rig.sim.faults import FaultSwitches

_WORK_S = 1.5
_MOST_RETAKES = 6


def record_participant(client: Client, hands: FaultSwitches) -> None:
    """Carries on with whoever was interrupted, if anyone."""
    participant = _unfinished_participant(client) or client.call_when_free("enrol", group=_last_group(client))["id"]
    if client.call("participant", participant=participant)["consent"] == "not asked":
        client.call_when_free("consent", participant=participant, grant=["record", "training"])
    client.call_when_free("start-session", participant=participant)
    say(f"Recording {participant}.")
    by_hand = [device["name"] for device in client.status()["devices"] if device["delivery"] == "import"]
    hands.press_record(by_hand, True)
    retakes = 0
    while (session := client.wait_until(_is_idle)["session"])["next_step"] != "close":
        if session["next_step"] == "review":
            if print_take(session["review"], as_json=False):
                client.call_when_free("accept")
            elif (retakes := retakes + 1) <= _MOST_RETAKES:
                client.call_when_free("reject", reason="The take was not whole and in sync.")
            else:
                raise RigError("Take after take has failed, for the reasons above. Is this computer overloaded?")
        elif session["next_step"] == "collect":
            client.run_job("collect", show_progress)
        else:
            client.run_job("start-take", show_progress)
            time.sleep(_WORK_S)
            client.run_job("stop-take", show_progress)
    client.call_when_free("end-session")
    hands.press_record(by_hand, False)
    for camera in by_hand:
        say(f"Importing the card of {camera}.")
        for clip in client.run_job("import", show_progress, source=str(hands.card_of(camera)))["imported"]:
            print(Path(clip["clip"]).name, clip["outcome"], clip["detail"], sep="  ")


def _is_idle(snapshot: dict[str, Any]) -> bool:
    return bool(snapshot["phase"] == "idle")


def _last_group(client: Client) -> str:
    return str(client.call("protocol")["groups"][-1]["id"])


def _unfinished_participant(client: Client) -> str | None:
    if session := client.status()["session"]:
        return str(session["participant"])
    rows = client.call("overview")["participants"]
    return next((row["id"] for row in rows if row["has_more_to_do"] and row["consent"] in ("given", "not asked")), None)
