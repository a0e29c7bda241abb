"""Whole journeys with Textual's pilot, against the real daemon and simulator.

The main screens are compared with tests/tui/screens/. To accept a change: RIG_UPDATE_SCREENS=1 pytest tests/tui
"""

import asyncio

import pytest
from textual import events

from rig.sim.faults import FaultSwitches
from rig.study.verify import verify
from tests.support.operator import operator_at
from tests.support.running import read_rows, running_rig

HOSTILE = "[/dev/tty] [b]é漢 $x \x1b[31m\x07=1"
TAMED = "[/dev/tty] [b]é漢 $x [31m=1"
EDITS = {
    "repetitions = 3": "repetitions = 1",
    'label = "Suturing"': 'label = "Suturing [/x]"',
    'choices = ["under 1", "1-4", "5-9", "10 or more"]': "",
}


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with running_rig(tmp_path_factory.mktemp("tui"), "--cameras", 2, edit=EDITS) as rig:
        yield rig
        assert verify(rig.study).problems == []


def journey(test):
    def run(rig):
        asyncio.run(test(rig))

    return run


@journey
async def test_a_trainee_from_enrolment_to_a_closed_session_with_a_retake(rig):
    async with operator_at(rig, faults=FaultSwitches(rig.simulator_folder)) as operator:
        await operator.sees("Nothing needs attention", "✓ C1", "✓ C2", "✓ box")
        await operator.matches("overview")
        await operator.does("Enrol")
        await operator.opens("enter", "Still needed: Group")
        await operator.press("2", "1")
        await operator.types(HOSTILE)
        await operator.opens("enter", "Consent of P001")
        await operator.matches("consent")
        await operator.press("enter")
        for key in "ynynnnnn":  # In one burst, as over a slow link.
            operator.app.post_message(events.Key(key, key))
        await operator.does("Save their consent")
        await operator.sees("Brief the participant")
        await operator.matches("briefing")
        await operator.opens("v", "The video is not there")
        operator.app.clear_notifications()
        await operator.does("Step 1 is done")
        await operator.does("Step 2 is done")
        await operator.sees("I see no face", "▀")
        await operator.matches("preflight")
        await operator.does("I see no face")
        await operator.does("Start the take")
        await operator.sees("RECORDING")

        await operator.press(
            "enter", "enter", "escape", "q", "q", "escape", "space", "y", "e", "k", "ctrl+q", "enter", "escape"
        )
        await operator.opens("n", "timed from when")
        await operator.types(HOSTILE)
        await operator.opens("enter", "marks: 1")
        assert rig.client.status()["phase"] == "recording"
        await operator.opens("f", "Cover the LED")
        await operator.press("1")

    async with (
        operator_at(rig, faults=FaultSwitches(rig.simulator_folder)) as operator,
        operator_at(rig, (160, 50), is_watching=True) as watcher,
    ):
        await watcher.sees("RECORDING", "WATCHING")
        await watcher.opens("m", "only watches")
        await operator.does("Stop the take")
        await operator.sees("Keep recording")
        await operator.press("y")
        await operator.sees("C2: Closing burst hidden", "▀")
        await operator.matches("verdict")
        await watcher.sees("Not all is well")
        rig.mend_all()
        await operator.does("Retake")
        await operator.sees("Reject it")
        await operator.press("enter")
        await operator.does("Start the take")
        await operator.sees("take 2", "RECORDING")
        await operator.does("Stop the take")
        await operator.sees("Keep recording")
        await operator.pilot.click(operator.app.screen.query("Button")[1])
        await operator.sees("Suturing [/x]", "waiting to be collected")
        await operator.matches("ready")
        await operator.opens("k", "Skip this trial")
        await operator.types(HOSTILE)
        await operator.press("enter")
        await operator.does("Collect the clips")
        await operator.does("Accept the take")
        await operator.sees("P001 has finished", "still on the cards: 4")
        await operator.matches("close")
        await operator.opens("c", "although 4 are in no backup")
        await operator.opens("b", "Plug in the backup disk")
        await operator.types(str(rig.study.with_name("backup")))
        await operator.opens("enter", "Clear the clips that a backup holds too (4)")
        await operator.opens("y", "No take of this study is on the cards")
        await operator.does("End the session")
        await operator.sees("1/2 1 skipped")

    view = rig.call("participant", participant="P001")
    assert (view["granted"], view["participant"]["covariates"]["experience"]) == (["record", "training"], TAMED)
    assert [(take["status"], take["unconfirmed_steps"]) for take in view["takes"]] == [
        ("rejected", []),
        ("accepted", []),
    ]
    first = rig.take(view["takes"][0]["take_id"])
    assert [row["note"] for row in read_rows(rig.study / first.folder / "events.csv") if row["event"] == "mark"] == [
        TAMED
    ]


@pytest.mark.slow
@journey
async def test_an_expert_with_an_override_a_practice_take_a_move_and_an_erasure(rig):
    other = rig.seat()
    participant = rig.seat()
    rig.fault("C1", "unplugged")
    async with operator_at(rig, (160, 50)) as operator:
        await operator.sees("once C1 is fixed", "Check its cable")
        await operator.opens("x", "Override C1")
        await operator.types(HOSTILE)
        await operator.opens("enter", f"Overridden: {TAMED}")
        await operator.does("I see no face")
        await operator.sees("Start the take")
        await operator.opens("p", "stays out of the data set")
        await operator.opens("y", "RECORDING")
        await operator.does("Stop the take")
        await operator.sees("Keep recording")
        await operator.press("y")
        await operator.does("Put the practice take aside")
        await operator.sees("Incision", "Start the take")
        await operator.opens("e", "can return another day")
        await operator.does("End the session")
        await operator.sees("Enrol a new participant")
        rig.mend_all()

        await operator.opens("o", "Who is operating?")
        await operator.types(HOSTILE)
        await operator.opens("enter", TAMED)
        await operator.press("slash")
        await operator.types(HOSTILE)
        await operator.press("ctrl+u", *participant.lower(), "down")
        await operator.opens("d", "practice")
        await operator.opens("m", "Move this take")
        await operator.types(other)
        await operator.press("tab", "2")
        await operator.types(HOSTILE)
        await operator.opens("enter", f"It is now {other}")
        await operator.opens("escape", "Carry on")
        await operator.press("slash", *other, "down")
        await operator.opens("d", "incomplete")
        await operator.opens("a", "Accept take 1 of suturing 1")
        await operator.types(HOSTILE)
        await operator.opens("enter", "accepted, flagged")
        await operator.opens("question_mark", "only erasure")
        await operator.opens("escape", "Back to the study")
        await operator.opens("g", "Record a trial again")
        await operator.press("2")
        await operator.opens("enter", "I see no face")  # Not straight into a take.
        await operator.does("I see no face")
        await operator.sees("Suturing [/x]", "Start the take")
        await operator.opens("escape", "Search by")
        await operator.press("slash", *other, "down")
        await operator.opens("d", "accepted, flagged")
        await operator.opens("w", "Erase everything")
        await operator.opens("x", "cannot be undone")
        for typed, outcome in ((HOSTILE, "Nothing was erased"), (other, "Deleted from cards: 1")):
            await operator.types(typed)
            await operator.opens("enter", outcome)


@journey
async def test_declining_takes_two_keys_and_a_lost_daemon_is_announced(rig):
    async with operator_at(rig, restart_daemon=rig.start_daemon) as operator:
        await operator.sees("Enrol a new participant")
        await operator.opens("n", "They get a pseudonym")
        await operator.press("1")
        await operator.opens("enter", "Consent of")
        await operator.press("n")
        await operator.does("Save: they decline")
        await operator.sees("has declined")
        rig.kill_daemon()
        await operator.sees("The daemon does not answer")
        await operator.press("ctrl+r")
        while "does not answer" in operator.screen:
            await asyncio.sleep(0.1)
        await operator.sees("declined")


@pytest.mark.slow
@journey
async def test_enter_alone_never_puts_a_moved_take_in_an_accepted_ones_place(rig):
    participant = rig.seat(grant=("record", "training"))
    rig.settle()
    good = rig.record()
    rig.call("accept")
    rig.call("move", take=rig.record().take_id, task=good.task, run=good.run, reason="Wrong task.")
    async with operator_at(rig) as operator:
        await operator.sees("Take 1 of this trial is accepted")
        await operator.does("Choose which take counts")
        await operator.sees("Keep take 1")
        await operator.press("enter", "enter", "k")
        await operator.sees("I see no face")
        takes = rig.call("participant", participant=participant)["takes"]
        assert [take["status"] for take in takes] == ["accepted", "rejected"]
        await operator.opens("escape", "Takes in no backup")
        await operator.press("slash", *participant, "down")
        await operator.opens("d", "Allowed: record, training")
        await operator.opens("w", "Drop one scope")
        await operator.opens("d", "No longer")
        await operator.press("2")
        await operator.opens("enter", "Exports to recall: none")
