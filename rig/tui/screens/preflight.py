"""Every device at once, and a look through every view."""

import asyncio
from itertools import groupby
from pathlib import Path

import typer
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static
lazy import cv2
lazy import numpy as np

from rig.checks import Check, failures
from rig.daemon.views import Snapshot, Thumbnail
from rig.errors import RigError
from rig.study.protocol import PRIVACY_STEP
from rig.tui import words
from rig.tui.dialogs import Form
from rig.tui.screens.base import action
from rig.tui.screens.session import SessionScreen
from rig.tui.widgets.gallery import Gallery
from rig.tui.widgets.questions import Question


class PreflightScreen(SessionScreen):
    STEP = "Preflight"
    HELP = (
        "Each line marked ✗ says how to fix it; then check again. If a device cannot be fixed, override it: the "
        "session goes on, and its takes note your reason. Look at every picture before you go on. "
        "Only hands and forearms may show, and no patient's details on the endoscope."
    )
    BINDINGS = [
        Binding("r", "check", "Recheck"),
        Binding("x", "override", "Override"),
        Binding("v", "enlarge", "Enlarge"),
    ]

    def compose_body(self) -> ComposeResult:
        yield VerticalScroll(Static(id="checks"), classes="report")
        yield Gallery(self.rig.make_picture)

    def on_mount(self) -> None:
        self.repeat(self.fetch_pictures, 0.7)
        if self.is_idle and not self._failures and not self.rig.is_watching:
            self.action_check()

    def on_unmount(self) -> None:
        self._sheet.unlink(missing_ok=True)  # It shows the participant, and erasure could not reach it.

    @property
    def _sheet(self) -> Path:
        return self.rig.scratch_folder / "views.png"

    @property
    def _failures(self) -> list[str]:
        snapshot = self.rig.snapshot
        overrides = snapshot.session.overrides if snapshot.session else {}
        return list(dict.fromkeys(check.device for check in failures(snapshot.checks, overrides)))

    def show(self, snapshot: Snapshot) -> None:
        overrides = snapshot.session.overrides if snapshot.session else {}
        order = [device.name for device in snapshot.devices]
        checks = sorted(
            snapshot.checks,
            key=lambda check: (order.index(check.device) if check.device in order else len(order), check.device),
        )
        rows = [
            _row(device, list(group), overrides.get(device))
            for device, group in groupby(checks, lambda check: check.device)
        ]
        self.put(
            "checks",
            words.columns(
                rows
                or [
                    [words.signed("idle", name), words.muted("not checked yet" if self.is_idle else "checking…")]
                    for name in order
                ]
            ),
        )
        views = [device.name for device in snapshot.devices if device.has_preview]
        self.query_one(Gallery).show({name: name for name in views})
        if not self.is_idle:
            self.offer("Checking every device. Keep hands clear of the LEDs…")
        elif self._failures:
            self.offer(
                f"Check again, once {', '.join(self._failures)} {'is' if len(self._failures) == 1 else 'are'} fixed",
                self.action_check,
            )
        elif not snapshot.checks:
            self.offer("Check every device", self.action_check)
        elif unseen := [name for name in views if name not in overrides and not self.query_one(Gallery).has(name)]:
            self.offer(f"Waiting for a picture from {', '.join(unseen)}…")
        else:
            self.offer("I see no face and no patient text in any view", self.action_confirm)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "override":
            return self.is_idle and bool(self._failures)
        return self.is_idle if action in ("check", "enlarge") else super().check_action(action, parameters)

    @action
    async def action_check(self) -> None:
        await self.rig.command("preflight")

    @action
    async def action_confirm(self) -> None:
        await self.rig.command("confirm", step=PRIVACY_STEP)
        self.rig.detour_to(None)

    @action
    async def action_override(self) -> None:
        devices = self._failures
        which = [Question("device", "Device", {name: name for name in devices})] if len(devices) > 1 else []
        text = "The session goes on without it if need be. Takes note your reason, and are flagged if it fails."
        form = Form(f"Override {' or '.join(devices)}", text, [*which, Question("reason", "Reason")], "Override")
        if answers := await self.app.push_screen_wait(form):
            await self.rig.command("override", device=answers.get("device", devices[0]), reason=answers["reason"])

    @action
    async def action_enlarge(self) -> None:
        """Small print cannot be read in a terminal's pixels."""
        if not (pictures := await self.rig.link.views(None, 480)):
            raise RigError("No view has a picture just now. Fix the devices first.")
        path = self._sheet
        await asyncio.to_thread(path.write_bytes, _contact_sheet(list(pictures.values())))
        if await asyncio.to_thread(typer.launch, str(path)):
            raise RigError(f"No picture viewer could be started here. Open {path} by hand.")


def _row(device: str, checks: list[Check], override: str | None) -> list[Content]:
    problems = [check for check in checks if check.level != "ok"]
    is_failing = any(check.level == "failure" for check in problems)
    if is_failing and override:
        return [words.signed("warning", device), words.text(f"Overridden: {override}", "$text-warning")]
    if problems:
        style = "bold $text-error" if is_failing else "$text-warning"
        return [
            words.signed("failure" if is_failing else "warning", device),
            words.text(" ".join(check.text for check in problems), style),
        ]
    return [words.signed("ok", device), words.muted(" · ".join(check.text for check in checks))]


def _contact_sheet(pictures: list[Thumbnail], across: int = 3) -> bytes:
    width, height = pictures[0].width, max(picture.height for picture in pictures)
    sheet = np.zeros((-(-len(pictures) // across) * height, min(across, len(pictures)) * width, 3), np.uint8)
    for place, picture in enumerate(pictures):
        top, left = place // across * height, place % across * width
        sheet[top : top + picture.height, left : left + width] = np.frombuffer(picture.rgb, np.uint8).reshape(
            -1, width, 3
        )
    return cv2.imencode(".png", sheet[..., ::-1])[1].tobytes()
