"""The technician's way from a printed board to a stored calibration."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widgets import Static

from rig.calibration_workflow.progress import Coverage, Progress, Step
from rig.daemon.views import Snapshot
from rig.tui import words
from rig.tui.dialogs import Form, Pick
from rig.tui.screens.base import RigScreen, action
from rig.tui.widgets.big_text import BigText
from rig.tui.widgets.gallery import Gallery
from rig.tui.widgets.questions import Question

_OFFERS: dict[Step, tuple[str, str]] = {
    "record": ("Film a round", "At MOVE, take the board slowly through every view, tilted this way and that."),
    "fit": ("Fit lenses and poses", "That is enough to fit."),
    "origin": ("Set the origin", "Lay the board on the bench, face up, where the tissue will be."),
    "save": ("Save the calibration", "Take the board away, and set the bench as for a take."),
    "refit": ("Refit the changed cameras", "At MOVE, show the board to each moved or new camera and its neighbours."),
}
_CUES = {"wait": "Keep clear of the LEDs.", "move": "Move the board slowly, and tilt it.", "working": ""}
_CELLS = {"#": ("██", "$text-success"), ".": ("░░", "$foreground 40%"), " ": ("  ", "")}


class CalibrationScreen(RigScreen):
    HELP = (
        "Print the board with `rig calibrate board`, and glue it to something flat. Film rounds of it until nothing "
        "is lacking; the squares show where in each picture it has been. Then fit, set the origin and save. After a "
        "camera was bumped or swapped, Refit needs one round only."
    )
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("r", "step('record')", "Round"),
        Binding("t", "step('fit')", "Fit"),
        Binding("b", "step('refit')", "Refit"),
        Binding("o", "board", "Other board"),
        Binding("x", "discard", "Discard"),
        Binding("escape", "dismiss", "Back"),
    ]

    def __init__(self, has_moved_camera: bool = False) -> None:
        super().__init__()
        self._board: str | None = None
        self._wants_refit = has_moved_camera
        self._before = ""

    def compose_body(self) -> ComposeResult:
        yield Static(id="title", classes="heading")
        yield BigText()
        yield VerticalScroll(Static(id="progress"), classes="report")
        yield Gallery(self.rig.make_picture)

    def on_mount(self) -> None:
        self._before = _saved(self.rig.snapshot.calibration)
        self.repeat(self._look, 1.0)

    async def _look(self) -> None:
        if self.is_idle:
            await self.fetch_pictures()

    def show(self, snapshot: Snapshot) -> None:
        progress, big = snapshot.calibration, self.query_one(BigText)
        self.put("title", words.text(f"Calibration · board {self._board or progress.board}"))
        big.display = progress.running is not None and progress.cue != "working"
        gallery = self.query_one(Gallery)
        gallery.display = not big.display and (not progress.coverage or self.size.height >= 40)
        gallery.show({one.name: one.name for one in snapshot.devices if one.has_preview})
        if big.display:
            big.words = f"MOVE {max(0, progress.seconds_left)}" if progress.cue == "move" else "WAIT"
            big.set_classes("-go" if progress.cue == "move" else "-wait")
            advice = progress.advice[:2] if progress.cue == "move" else []
            self.put("progress", words.lines(words.text(line, "bold") for line in [_CUES[progress.cue], *advice]))
            self.offer("Filming…")
            return
        is_fresh = not progress.rounds and not progress.draft
        step = "refit" if is_fresh and self._wants_refit else progress.next_step
        is_done = is_fresh and _saved(progress) != self._before
        label, instruction = _OFFERS[step]
        parts = [*_state(progress), *([] if is_done else [words.signed("current", instruction)])]
        parts += [words.signed("warning", line) for line in progress.advice[:3] if not progress.draft]
        if progress.coverage:
            parts += [Content(""), _coverage(list(progress.coverage), self.size.width - 8)]
        self.put("progress", words.lines(parts))
        if not self.is_idle:
            self.offer_to_wait()
        elif is_done:
            self.offer("Done", self.go_back)
        else:
            self.offer(label, lambda: self.action_step(step))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        progress = self.rig.snapshot.calibration
        is_fresh = not progress.rounds and not progress.draft
        if action not in ("step", "board", "discard"):
            return True
        possible = {
            "record": True,
            "fit": bool(progress.rounds) and not progress.draft,
            "refit": is_fresh and progress.current is not None,
            "board": is_fresh,
            "discard": not is_fresh,
        }
        return self.is_idle and possible[str(parameters[0]) if parameters else action]

    @action
    async def action_step(self, step: Step) -> None:
        await self.rig.command("calibrate", step=step, board=self._board)

    @action
    async def action_board(self) -> None:
        question = Question("board", "Spec", answer=self._board or self.rig.snapshot.calibration.board)
        if answers := await self.app.push_screen_wait(Form("Which board?", "It is printed on it.", [question], "Use")):
            self._board = answers["board"]
            self.update_all()

    @action
    async def action_discard(self) -> None:
        text = "The calibration in use stays as it is."
        if await self.app.push_screen_wait(Pick("Discard the rounds and the fit?", text, {"y": "Discard them"})):
            await self.rig.command("calibrate", step="discard")


def _saved(progress: Progress) -> str:
    return progress.current.id if progress.current else ""


def _state(progress: Progress) -> list[Content]:
    if not (fit := progress.draft or (None if progress.rounds else progress.current)):
        return [words.muted(f"Rounds so far: {progress.rounds}" if progress.rounds else "No calibration is in use.")]
    what = f"In use: {_saved(progress)}"
    if draft := progress.draft:
        what = f"Refitted {', '.join(draft.refitted)}" if draft.refitted else "Fitted"
    on_board = f", {fit.held_out_mm:.2f} mm" if fit.held_out_mm else ""
    summary = (
        f"{what}{', with origin' * fit.has_origin}. Error on held-out pictures: {fit.held_out_px:.2f} px{on_board}"
    )
    return [words.signed("ok", summary), *(words.signed("warning", line) for line in fit.warnings)]


def _coverage(rows: list[Coverage], width: int) -> Content:
    across, maps = max(1, width // 18), []
    for first in range(0, len(rows), across):
        group = rows[first : first + across]
        lines = zip(*(one.cells for one in group), strict=True)
        cells = [[Content.assemble(*(_CELLS[cell] for cell in row)) for row in line] for line in lines]
        maps.append(words.columns([[words.text(f"{one.name} {one.share:.0%}", "bold") for one in group], *cells]))
    cameras = [one for one in rows if one.shared_views]
    pairs = [
        [words.text(one.name, "bold"), *(words.text(str(one.shared_views.get(other.name, "·"))) for other in cameras)]
        for one in cameras
    ]
    header = [words.muted("Shared views"), *(words.text(one.name, "bold") for one in cameras)]
    maps.append(words.muted("Filled squares are where each view has seen the board."))
    return words.lines([*maps, *([Content(""), words.columns([header, *pairs])] if cameras else [])])
