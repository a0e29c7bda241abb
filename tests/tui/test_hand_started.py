import asyncio

import pytest

from rig.sim.faults import FaultSwitches
from tests.support.operator import operator_at
from tests.support.running import running_rig


@pytest.mark.slow
def test_the_operator_starts_a_camera_by_hand_and_imports_its_card(tmp_path):
    async def journey(rig):
        async with operator_at(rig, faults=FaultSwitches(rig.simulator_folder)) as operator:
            await operator.does("I see no face")
            await operator.does("Start the take")
            await operator.sees("Start gopro1 by hand", "Press its record button")
            await operator.opens("y", "RECORDING")
            await operator.does("Stop the take")
            await operator.sees("Keep recording")
            await operator.opens("y", "All is well so far")
            await operator.does("Accept the take")
            await operator.sees("repetition 2 of 3", "Start the take")
            await operator.opens("e", "Cards to import: gopro1: 1 take")
            await operator.opens("c", "Import a hand-started camera's card")
            await operator.opens("i", "Import the card of gopro1")
            await operator.opens("enter", "gopro1: pass")
            await operator.press("enter")
            await operator.does("End the session")
            await operator.sees("Takes in no backup: 1")
            assert "to import" not in operator.screen

    with running_rig(tmp_path, "--cameras", 0, "--live", 1, "--hand-started", 1, "--no-endoscope") as rig:
        rig.seat()
        asyncio.run(journey(rig))
        assert [stream.sync.verdict for stream in rig.take().streams] == ["pass", "pass"]
