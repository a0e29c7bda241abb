"""Downloads, and then the verdict on each view while the participant is still at the bench."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from rig.checks import UNKNOWN_READOUT
from rig.daemon.views import Snapshot, TransferView
from rig.study.manifest import Manifest, Stream
from rig.tui import words
from rig.tui.dialogs import Pick, reason_form
from rig.tui.screens.base import action
from rig.tui.screens.session import SessionScreen
from rig.tui.widgets.gallery import Gallery

_STOP_BY_HAND = "Stop {} by hand now, or leave it running for the next take."


class VerdictScreen(SessionScreen):
    STEP = "Verdict"
    HELP = (
        "Pass means that the camera is in step with the others. Coarse means that it is only roughly in step, and fail "
        "that it could not be timed at all. If anything is wrong, retake now, while the participant is here; nothing "
        "is deleted. Began is when each camera started. Within is how exactly it is timed; any figure beside a pass is "
        "good. " + UNKNOWN_READOUT
    )
    BINDINGS = [Binding("r", "retake", "Retake"), Binding("a", "accept", "Accept"), Binding("c", "collect", "Collect")]

    def __init__(self) -> None:
        super().__init__()
        self._pictured: object = None

    def compose_body(self) -> ComposeResult:
        yield Static(id="title", classes="heading")
        yield VerticalScroll(Static(id="views"), classes="report")
        yield Gallery(self.rig.make_picture)

    def on_mount(self) -> None:
        self.repeat(self._picture_new_take, 0.15)

    @property
    def _take(self) -> Manifest | None:
        session = self.rig.snapshot.session
        return session.review if session and self.is_idle else None

    @property
    def take_id(self) -> str | None:
        return self._take.take_id if self._take else None

    @property
    def _rival(self) -> int | None:
        session = self.rig.snapshot.session
        return session.review_rival if session else None

    async def _picture_new_take(self) -> None:
        gallery = self.query_one(Gallery)
        if (take := self._take) and gallery.size.height and (take, gallery.picture_width_px) != self._pictured:
            self._pictured = take, gallery.picture_width_px
            await self.fetch_pictures(take.take_id)

    def show(self, snapshot: Snapshot) -> None:
        take, gallery = self._take, self.query_one(Gallery)
        gallery.display = take is not None
        if take is None:
            self.put("title", words.text(snapshot.take.title if snapshot.take else ""))
            self.put("views", words.columns([_transfer_row(transfer) for transfer in snapshot.transfers]))
            self.offer_to_wait()
            return
        outcome = _outcome(take)
        title = snapshot.session.review_title if snapshot.session else ""
        self.put("title", outcome + words.text(f" · {title} · take {take.take}"))
        header = [words.muted(label) for label in ("View", "Verdict", "Frames", "Began", "Within", "")]
        table = words.columns([header, *(_stream_row(take, stream) for stream in take.streams)])
        problems = [words.text(complaint, "bold $text-error") for complaint in take.complaints]
        remedy = " Press b to refit it." * self._has_moved_camera
        warnings = [words.signed("warning", warning + remedy) for warning in take.warnings]
        by_hand = [words.signed("current", _STOP_BY_HAND.format(view)) for view in take.awaited_views]
        if rival := self._rival:
            warnings.append(words.signed("warning", f"Take {rival} of this trial is accepted. Only one can count."))
        self.put("views", words.lines([*problems, *warnings, *by_hand, table]))
        gallery.show({stream.view: stream.view for stream in take.streams if stream.state != "awaited"})
        if take.is_practice:
            self.offer("Put the practice take aside", self.action_accept)
        elif unplugged := self._unplugged(take):
            self.offer(f"Plug {' and '.join(unplugged)} back in. The take is probably good")
        elif take.complaints:
            self.offer("Retake…", self.action_retake)
        elif rival:
            self.offer("Choose which take counts…", self.action_choose)
        else:
            self.offer("Accept the take", self.action_accept)

    def _unplugged(self, take: Manifest) -> list[str]:
        """The cameras that are away with their clip, if nothing else is wrong with the take."""
        away = {device.name for device in self.rig.snapshot.devices if device.state == "away"}
        faulty = [stream for stream in take.streams if stream.complaint]
        is_all = not take.interruption and all(one.is_on_card and one.state == "pending" for one in faulty)
        return [stream.view for stream in faulty if stream.view in away] if is_all else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        take = self._take
        if action == "collect":
            return take is not None and any(stream.state == "pending" for stream in take.streams)
        if action in ("accept", "retake"):
            return take is not None and not take.is_practice and (action == "retake" or bool(take.complaints))
        return action != "end_session" and super().check_action(action, parameters)

    @action
    async def action_accept(self) -> None:
        if (take := self._take) is None:
            return
        step, reason = self.rig.snapshot.step, None
        if take.complaints and not take.is_practice:
            form = reason_form(
                "Accept a take that has faults",
                "It stays flagged, with your reason." + f" Take {self._rival} is rejected." * bool(self._rival),
                "Accept all the same",
                " ".join(take.overrides.values()),
            )
            if not (answers := await self.app.push_screen_wait(form)):
                return
            step, reason = self.rig.snapshot.step, answers["reason"]
        await self.rig.command("accept", step, take=take.take_id, reason=reason)

    @action
    async def action_choose(self) -> None:
        if (take := self._take) and (rival := self._rival):
            options = {"k": f"Keep take {rival}", "u": f"Use this one, take {take.take}"}
            text = "The other take is kept too, and marked as rejected."
            if answer := await self.app.push_screen_wait(Pick("Which take counts?", text, options)):
                decision, chosen = ("reject", rival) if answer == "k" else ("accept", take.take)
                await self.rig.command(decision, take=take.take_id, reason=f"The operator chose take {chosen}.")

    @action
    async def action_retake(self) -> None:
        if take := self._take:
            suggestion = take.complaints[0].partition(". ")[0] if take.complaints else ""
            form = reason_form(
                "Retake", "This take is kept, and marked as rejected.", "Reject it and retake", suggestion
            )
            if answers := await self.app.push_screen_wait(form):
                await self.rig.command("reject", take=take.take_id, reason=answers["reason"])


def _outcome(take: Manifest) -> Content:
    if take.complaints:
        return words.signed("failure", "Not all is well")
    if take.absent_views:
        return words.signed("warning", f"Recorded without {', '.join(take.absent_views)}")
    return words.signed("ok", "All is well so far" if take.awaited_views else "All is well")


def _transfer_row(transfer: TransferView) -> list[Content]:
    share = transfer.done_bytes / transfer.size_bytes if transfer.size_bytes else float(transfer.stage != "waiting")
    amount = f"{transfer.done_bytes / 1e6:.0f} of {transfer.size_bytes / 1e6:.0f} MB" if transfer.size_bytes else ""
    return [
        words.signed(transfer.stage, transfer.name),
        words.bar(share, 30),
        words.text(transfer.stage),
        words.muted(amount),
    ]


def _stream_row(take: Manifest, stream: Stream) -> list[Content]:
    sync, is_saved = stream.sync, stream.state == "saved"
    verdict = (
        sync.verdict if is_saved else {"pending": "on card", "awaited": "to import"}.get(stream.state, stream.state)
    )
    level = "failure" if not is_saved else "warning" if stream.problem else sync.verdict
    notes = {
        f"overridden: {take.overrides.get(stream.view)}": stream.view in take.overrides,
        f"{stream.drops} dropped": stream.drops,
        f"{stream.repeats} repeated": stream.repeats,
    }
    return [
        words.text(stream.name, "bold"),
        words.signed("idle" if stream.state == "awaited" else level, verdict),
        words.text("-" if stream.frames is None else str(stream.frames)),
        words.text("-" if sync.offset_s is None else f"{sync.offset_s - take.started_s:+.4f} s"),
        words.text("-" if sync.error_bound_s is None else f"±{sync.error_bound_s * 1e3:.1f} ms"),
        words.muted(", ".join(note for note, applies in notes.items() if applies)),
    ]
