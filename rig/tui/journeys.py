"""Ways through several dialogs that more than one screen leads into."""

import asyncio
import subprocess
import sys
from pathlib import Path

lazy import psutil

from rig.capture.states import Phase
from rig.daemon.views import ParticipantView, StudyView, TrialView
from rig.errors import InputError, RefusedError, RigError
from rig.study.records import Erasure, Withdrawal
from rig.tui.dialogs import Form, Pick
from rig.tui.screens.consent import ConsentScreen
from rig.tui.widgets.questions import Question
lazy from rig.tui.app import RigApp

_GROUP = "their group"  # No covariate can have this id.


async def enrol(rig: RigApp) -> None:
    protocol = rig.protocol
    groups = {group.id: group.label for group in protocol.groups}
    covariates = [
        Question(one.id, one.label, {choice: choice for choice in one.choices}) for one in protocol.covariates
    ]
    questions = [Question(_GROUP, "Group", groups, next(iter(groups)) if len(groups) == 1 else ""), *covariates]
    text = "They get a pseudonym. Enter no name here. Press a number to answer; only the group is required."
    form = Form("Enrol a participant", text, questions, "Enrol", optional=[one.id for one in protocol.covariates])
    if answers := await rig.push_screen_wait(form):
        participant = await rig.command("enrol", group=answers.pop(_GROUP), covariates=answers)
        await resume(rig, participant["id"])


async def take_consent(rig: RigApp, participant: str) -> ParticipantView:
    protocol, is_outdated = rig.protocol, (await _view(rig, participant)).consent == "outdated"
    language: str | None = protocol.consent.language
    if protocol.translations:
        question = Question("language", "Language", {name: name for name in protocol.languages})
        text = "The consent form, the briefing and the instructions will be in this language."
        answers = await rig.push_screen_wait(
            Form(f"Which language does {participant} read?", text, [question], "Go on")
        )
        language = answers["language"] if answers else None
    if language is not None:
        await rig.push_screen_wait(ConsentScreen(participant, is_outdated, protocol.in_language(language).consent))
    return await _view(rig, participant)


async def resume(rig: RigApp, participant: str) -> None:
    view, rig.last_participant = await _view(rig, participant), participant
    if view.consent in ("not asked", "outdated"):
        view = await take_consent(rig, participant)
    if view.consent == "declined":
        rig.tell(f"{participant} has declined, so nothing will be recorded.")
    elif view.consent not in ("not asked", "outdated"):
        await open_session(rig, participant)


async def open_session(rig: RigApp, participant: str, trial: TrialView | None = None) -> None:
    if (other := rig.snapshot.session) and other.participant != participant:
        question = Pick(
            f"{other.participant}'s session is still open",
            "They can carry on another time.",
            {"y": f"End it, and go on with {participant}"},
        )
        if not await rig.push_screen_wait(question):
            return
        await rig.command("end-session")
    await rig.command("start-session", participant=participant, task=trial and trial.task, run=trial and trial.run)
    rig.follow_session()


async def tend_cards(rig: RigApp) -> None:
    study = StudyView.model_validate(await rig.ask("overview"))
    options = (
        {"g": f"Collect the clips that are not saved yet ({study.clips_to_collect})"} if study.clips_to_collect else {}
    )
    if backed_up := study.clips_to_clear - study.clips_without_backup:
        options["y"] = f"Clear the clips that a backup holds too ({backed_up})"
    if study.clips_without_backup:
        options["a"] = f"Clear all saved clips, although {study.clips_without_backup} are in no backup"
    options |= {"i": f"Import a hand-started camera's card ({owed_cards(study)})"} if study.cards_owed else {}
    text = "A clip is deleted only after a second read has matched our copy. That takes as long as downloading it did."
    today, accepted = sum(study.takes_today.values()), study.takes_today.get("accepted", 0)
    lines = [
        f"Takes recorded today: {today}, of which accepted: {accepted}.",
        f"Takes in no backup: {study.takes_without_backup}.",
        text if study.clips_to_clear else "" if options else "No take of this study is on the cards.",
    ]
    options = {"b": f"Back up to {study.backups[-1]}" if study.backups else "Make a backup…"} | options
    match await rig.push_screen_wait(Pick("Backup and cards", "\n".join(lines).strip(), options)):
        case "b":
            await back_up(rig, study.backups[-1] if study.backups else None)
        case "i":
            await import_card(rig, study)
        case "g":
            await rig.command("collect")
        case "y" | "a" as answer:
            await rig.command("clear-cards", without_backup=answer == "a")


async def back_up(rig: RigApp, folder: str | None) -> None:
    """By the command, in a process of its own, since it can take an hour. Then come the cards."""
    if rig.is_watching or not rig.link.study.is_dir():
        raise RefusedError("This window cannot make a backup. Use the operator's window on the rig's own computer.")
    if folder is None:
        text = "Plug in the backup disk, and name a new folder on it."
        if not (
            answers := await rig.push_screen_wait(Form("Back up", text, [Question("folder", "Folder")], "Back up"))
        ):
            return
        folder = str(Path(answers["folder"].strip("'\"")).expanduser().absolute())
    command = [sys.executable, "-P", "-m", "rig", "backup", "--quick", "--study", str(rig.link.study), "--", folder]
    rig.push_screen(waiting := Pick("Backing up…", f"To {folder}. Leave the disk plugged in.", {}, cancel="Hide"))
    done = await asyncio.to_thread(
        subprocess.run, command, capture_output=True, stdin=subprocess.DEVNULL, encoding="utf-8"
    )
    is_still_waiting = rig.screen is waiting
    if is_still_waiting:
        await waiting.dismiss(None)
    if done.returncode:
        raise RigError(f"The backup is not complete. {(done.stdout or done.stderr).strip()[-600:]}")
    rig.tell("The backup is complete, and has been checked.")
    if is_still_waiting:
        await tend_cards(rig)


def owed_cards(study: StudyView) -> str:
    return ", ".join(f"{camera}: {takes} take{'s' * (takes > 1)}" for camera, takes in study.cards_owed.items())


async def import_card(rig: RigApp, study: StudyView) -> None:
    first = next(iter(study.cards_owed))
    if rig.faults:
        await asyncio.to_thread(rig.faults.press_record, study.cards_owed, False)
    cameras = {name: name for name in study.cards_owed}
    which = [Question("camera", "Camera", cameras)] if len(cameras) > 1 else []
    folder = Question("folder", "Folder", answer=str(rig.faults.card_of(first)) if rig.faults else _mounted_card())
    text = "Stop the camera, and put its card in a reader. Only this study's takes are copied, and without sound."

    async def send(answers: dict[str, str]) -> None:
        source = Path(answers["folder"].strip("'\"")).expanduser().absolute()
        if not source.exists():
            raise InputError(f"{source} does not exist. Check that the card is in the reader.")
        await rig.command("import", source=str(source), camera=answers.get("camera", first))
        while rig.snapshot.phase == Phase.IMPORTING:
            await asyncio.sleep(0.1)
        if not rig.snapshot.failure:
            await rig.push_screen_wait(
                Pick("The import has finished", _report(rig.snapshot.imported), {}, cancel="Close")
            )

    await rig.submit(Form(f"Import the card of {' or '.join(cameras)}", text, [*which, folder], "Import"), send)


def _mounted_card() -> str:
    folders = (disk.mountpoint for disk in psutil.disk_partitions())
    return next((folder for folder in folders if any(Path(folder).glob("DCIM/*"))), "")


def _report(imported: list[dict[str, str]]) -> str:
    lines = [
        f"{Path(clip['clip']).name} ({clip['outcome']}): {detail}"
        for clip in imported
        if clip["outcome"] in ("imported", "refused")
        for detail in clip["detail"].split("; ")
    ]
    return "\n".join(lines) or "None of its files shows a take that lacks this camera. Check that it is the right card."


async def withdraw(rig: RigApp, view: ParticipantView) -> None:
    participant = view.participant.id
    options = {
        "s": "Stop recording, and keep what there is",
        "d": "Drop one scope of their consent…",
        "x": "Erase everything…",
    }
    options = {key: label for key, label in options.items() if key != "d" or view.granted}
    answer = await rig.push_screen_wait(Pick(f"What does {participant} ask for?", "", options))
    if answer == "s":
        await rig.command("withdraw", participant=participant)
    elif answer == "d":
        labels = {scope.id: scope.label for scope in rig.protocol.consent.scopes}
        scope = Question("scope", "No longer", {scope: labels.get(scope, scope) for scope in view.granted})
        if answers := await rig.push_screen_wait(Form("Drop a scope", "", [scope], "Drop it")):
            reply = await rig.command("withdraw", participant=participant, scopes=[answers["scope"]])
            summary = Withdrawal.model_validate(reply).summary()
            await rig.push_screen_wait(Pick("The withdrawal is recorded", summary, {}, cancel="Close"))
    elif answer == "x":
        preview = Erasure.model_validate(await rig.ask("erase", participant=participant))
        form = Form(
            f"Erase {participant}? This cannot be undone",
            preview.summary(False),
            [Question("typed", f"Type {participant}")],
            "Erase",
        )
        await rig.submit(form, lambda answers: rig.command("erase", participant=participant, confirm=answers["typed"]))


async def _view(rig: RigApp, participant: str) -> ParticipantView:
    return ParticipantView.model_validate(await rig.ask("participant", participant=participant))
