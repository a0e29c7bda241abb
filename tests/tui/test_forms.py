import asyncio

import pytest

from rig.dataset import open_study
from tests.support.operator import operator_at
from tests.support.records import example_forms
from tests.support.running import running_rig, wait_for


@pytest.mark.slow
def test_forms_come_on_the_blue_button_and_can_be_put_off_and_changed(tmp_path):
    async def journey(rig):
        async with operator_at(rig) as operator:
            await operator.does("Fill in: Tissue sample")
            await operator.sees("Sample number", "Weight in grams")
            await operator.press(*"pig[b]", "enter", "enter")
            await operator.does("I see no face")
            await operator.does("Start the take")
            await operator.does("Stop the take")
            await operator.sees("Keep recording")
            await operator.press("y")
            await operator.does("Fill in: How was that trial?")
            await operator.sees("Did you feel rushed?")
            await operator.press("escape")
            await operator.does("Accept the take")
            await operator.opens("i", "Tissue sample: change")
            await operator.opens("2", "pig[b]")
            await operator.press("enter", "7", "enter")
            await operator.sees("Start the take")
            await operator.opens("i", "Tissue sample: change")
            await operator.opens("1", "○ 0   ○ 1")
            await operator.press("3", "1", "enter")
            await operator.sees("Start the take")

    forms = example_forms().replace('tasks = ["suturing"]', "").replace("[1, 7]", "[0, 7]")
    with running_rig(
        tmp_path, "--cameras", 0, "--live", 1, "--no-endoscope", edit={"[consent]": forms + "[consent]"}
    ) as rig:
        rig.seat()
        asyncio.run(journey(rig))
        assert rig.call("answer", form="tissue")["free_text"] == {"sample": "pig[b]"}
        answers = {"tissue.weight_g": 7, "workload.effort": 3, "workload.rushed": "no"}
        wait_for(lambda: open_study(rig.study).takes()[0].answers() == answers)
