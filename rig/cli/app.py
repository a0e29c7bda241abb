"""The tree of commands."""

from collections.abc import Callable

import typer

from rig.cli import (
    calibrate,
    daemon,
    export,
    motion,
    participants,
    research,
    setup,
    simulation,
    sync,
    takes,
    upkeep,
    web,
)


def _group(summary: str, commands: dict[str, Callable[..., None]]) -> typer.Typer:
    group = typer.Typer(
        description=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for name, command in commands.items():
        group.command(name)(command)
    return group


app = _group(
    "Record a bench from several cameras, with sync measured in every take. New here? Try `rig demo`.",
    {
        "demo": simulation.demo,
        "tui": daemon.tui,
        "web": web.web,
        "setup": setup.setup,
        "selftest": setup.selftest,
        "init": participants.init,
        "daemon": daemon.daemon,
        "status": daemon.status,
        "stop": daemon.stop,
        "overview": participants.overview,
        "enrol": participants.enrol,
        "consent": participants.consent,
        "withdraw": participants.withdraw,
        "erase": participants.erase,
        "preflight": takes.preflight,
        "sync": sync.sync,
        "triangulate": motion.triangulate,
        "verify": upkeep.verify,
        "ls": research.ls,
        "stats": research.stats,
        "mask": research.mask,
        "split": research.split,
        "report": export.report,
        "backup": upkeep.backup,
        "import": upkeep.import_card,
        "doctor": upkeep.doctor,
        "schemas": upkeep.schemas,
        "sim": simulation.sim,
        "fault": simulation.fault,
    },
)
_session = _group(
    "One visit by one participant.",
    {
        "start": participants.start_session,
        "confirm": participants.confirm,
        "override": participants.override,
        "skip": participants.skip,
        "end": participants.end_session,
    },
)
_take = _group(
    "Record a take and decide on it.",
    {
        "start": takes.start,
        "mark": takes.mark,
        "stop": takes.stop,
        "collect": takes.collect,
        "accept": takes.accept,
        "reject": takes.reject,
        "show": takes.show,
        "move": takes.move,
    },
)
app.add_typer(_session, name="session")
app.add_typer(_take, name="take")
_calibrate = _group(
    "Lenses and poses, from a board. With the rig: record, fit, origin, save.",
    {
        "board": calibrate.board,
        "solve": calibrate.solve,
        "record": calibrate.step_command("record", "Film one round of the moving board, and say what is lacking."),
        "fit": calibrate.step_command("fit", "Fit lenses and poses to the rounds so far."),
        "origin": calibrate.step_command("origin", "Put the world's origin on the board, as it lies on the bench."),
        "save": calibrate.step_command("save", "With the board gone, picture the bench and keep the calibration."),
        "refit": calibrate.step_command("refit", "Film one round, and fit only the cameras that have moved."),
        "discard": calibrate.step_command("discard", "Forget the rounds and any fit that was not saved."),
        "show": calibrate.show,
        "use": calibrate.use,
    },
)
_exports = {
    kind.__name__: export.command(kind) for kind in (export.aligned, export.elan, export.clips, export.sessions)
}
app.add_typer(_group("Video and data sets, of those whose consent covers the purpose.", _exports), name="export")
app.add_typer(
    _group(
        "Gestures and errors.",
        {"import": research.import_labels, "show": research.show_labels, "agreement": research.show_agreement},
    ),
    name="labels",
)
app.add_typer(_calibrate, name="calibrate")
app.add_typer(
    _group("The cameras' memory cards.", {"clear": upkeep.clear_cards, "forget": upkeep.forget_cards}), name="cards"
)
app.add_typer(
    _group("Who may control the daemon from elsewhere.", {"grant": daemon.grant, "revoke": daemon.revoke}),
    name="remote",
)
