"""What the screens of an open session share."""

from collections.abc import Callable

from textual.binding import Binding
from textual.content import Content

from rig.capture.states import TAKE_PHASES
from rig.daemon.views import FormView, SessionView
from rig.tui import words
from rig.tui.dialogs import Form, Pick
from rig.tui.screens.base import RigScreen, action
from rig.tui.screens.calibration import CalibrationScreen
from rig.tui.widgets.questions import Question


class SessionScreen(RigScreen):
    AUTO_FOCUS = ""
    BINDINGS = [
        Binding("e", "end_session", "End"),
        Binding("b", "refit", "Refit"),
        Binding("i", "forms", "Forms"),
        Binding("escape", "overview", "Study"),
    ]

    @property
    def _has_moved_camera(self) -> bool:
        snapshot = self.rig.snapshot
        review, current = snapshot.session and snapshot.session.review, snapshot.calibration.current
        if review and current and review.warnings and review.calibration_id == current.id:
            return True
        return any(check.subject in ("pose", "calibration") and check.level != "ok" for check in snapshot.checks)

    @property
    def _forms(self) -> list[FormView]:
        snapshot = self.rig.snapshot
        return snapshot.session.forms if snapshot.session and snapshot.phase not in TAKE_PHASES else []

    def offer(self, label: str, step: Callable[[], None] | None = None) -> None:
        """A form that is due comes first, so that it is filled in while the clips download."""
        due = [form for form in self._forms if not form.version and form not in self.rig.forms_put_off]
        if due and not self.rig.is_watching:
            label, step = f"Fill in: {due[0].title}", lambda: self.rig.run_action_steps(self._fill_in(due[0]))
        super().offer(label, step)

    async def _fill_in(self, due: FormView) -> None:
        form, given = self.rig.protocol.form(due.form, "operator"), {}
        if stored := await self.rig.ask("answer", form=due.form, take=due.take):
            values = (stored["values"] | stored["free_text"]).items()
            given = {name: value if isinstance(value, str) else f"{value:.15g}" for name, value in values}
        questions = [
            Question(
                one.id, one.label, {own: own for own in one.options if len(one.options) < 10}, given.get(one.id, "")
            )
            for one in form.questions
        ]
        optional = [question.id for question in form.questions if question.optional]
        self.rig.forms_put_off.append(due)
        await self.rig.submit(
            Form(due.title, "Write no names. Esc puts it off, and i brings it back.", questions, "Save", optional),
            lambda answers: self.rig.command("answer", form=due.form, take=due.take, answers=answers),
        )
        self.update_all()

    @action
    async def action_forms(self) -> None:
        newest_first = self._forms[::-1]
        forms = sorted(newest_first, key=lambda form: bool(form.version))[:9]
        options = {str(key): form.title + ": change" * bool(form.version) for key, form in enumerate(forms, start=1)}
        if key := await self.app.push_screen_wait(Pick("Forms", "", options)):
            await self._fill_in(forms[int(key) - 1])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "forms":
            return bool(self._forms)
        if action == "refit":
            return self.is_idle and self._has_moved_camera
        return self.is_idle if action in ("end_session", "overview") else True

    def action_refit(self) -> None:
        self.app.push_screen(CalibrationScreen(has_moved_camera=True))

    def action_overview(self) -> None:
        self.rig.leave_session()

    @action
    async def action_collect(self) -> None:
        await self.rig.command("collect")

    def action_end_session(self) -> None:
        self.rig.detour_to("close")


def trial_list(session: SessionView, most: int | None = None) -> Content:
    """If there are more than `most`, those around the one that is due."""
    due, trials = session.next_trial, session.trials
    if most and due:
        first = max(0, min(trials.index(due) - most // 2, len(trials) - most))
        trials = trials[first : first + most]
    return words.columns(
        [
            [
                words.signed(
                    "current" if trial == due else "warning" if trial.is_flagged else trial.state, trial.title
                ),
                words.muted("" if trial.state == "to do" else trial.state + ", flagged" * trial.is_flagged),
            ]
            for trial in trials
        ]
    )
