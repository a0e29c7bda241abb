"""Commands on simulated hardware."""

import signal
import sys
import threading
from pathlib import Path
from typing import Annotated

import typer

from rig.cli.common import OperatorOption, WithParentOption, print_table, say
from rig.study.home import DEFAULT_HOME, STUDY_FILE, login_name
lazy from rig.cli.children import simulated_rig
lazy from rig.cli.headless import record_participant
lazy from rig.daemon.client import Client
lazy from rig.errors import InputError, RefusedError
lazy from rig.processes import when_parent_ends
lazy from rig.sim.faults import FaultSwitches, faults_of, read_faults, set_fault
lazy from rig.sim.simulator import simulate
lazy from rig.study.base import read_json
lazy from rig.study.protocol import protocol_file
lazy from rig.study.records import StudyInfo
lazy from rig.study.store import create_study
lazy from rig.tui.app import RigApp
lazy from rig.tui.widgets.real_pictures import picture_maker

SeedOption = Annotated[int, typer.Option(min=0, help="Decides the lenses, clocks and quirks of a new simulated rig.")]
_MIXED_RIG = ["--cameras", "2", "--live", "1", "--hand-started", "1"]


def sim(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    seed: SeedOption = 0,
    cameras: Annotated[int, typer.Option(min=0, max=32, help="Canon cameras.")] = 5,
    live: Annotated[int, typer.Option(min=0, max=8, help="Network cameras.")] = 0,
    hand_started: Annotated[int, typer.Option(min=0, max=8, help="Cameras that are started by hand.")] = 0,
    endoscope: Annotated[bool, typer.Option(help="With or without an endoscope.")] = True,
    link_mb_per_s: Annotated[float | None, typer.Option(min=0.01, help="Limit each camera's download speed.")] = None,
    with_parent: WithParentOption = False,
) -> None:
    """Run simulated hardware until interrupted. DIR/rig.toml appears once it is ready."""
    if not (cameras or live or hand_started or endoscope):
        raise InputError("A rig needs a camera or an endoscope. Allow one of them.")
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())
    if with_parent:
        when_parent_ends(interrupted.set)
    link_bytes_per_s = link_mb_per_s and link_mb_per_s * 1e6
    with simulate(folder, seed, cameras, endoscope, link_bytes_per_s, live, hand_started) as simulator:
        say(f"The simulated rig is ready: {simulator.rig_file}")
        while not interrupted.wait(0.2):
            pass


def fault(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A simulator's folder.")],
    device: Annotated[str, typer.Argument(help="Such as C1, net1, gopro1, endo, box or bench.")],
    name: Annotated[str | None, typer.Argument(metavar="[FAULT]", help="Without one, lists them.")] = None,
    off: Annotated[bool, typer.Option("--off", help="Mend it.")] = False,
) -> None:
    """Cause or mend a fault in a running simulator."""
    if name:
        set_fault(folder, device, name, not off)
    else:
        active = read_faults(folder).get(device, [])
        print_table(
            ["fault", "now", ""],
            ([one, "on" if one in active else "", text] for one, text in faults_of(device).items()),
        )


def demo(
    study: Annotated[
        Path | None,
        typer.Option(envvar="RIG_STUDY", metavar="DIR", help="Default: sessions/demo, or sessions/demo-mixed."),
    ] = None,
    mixed: Annotated[
        bool, typer.Option("--mixed", help="Two Canons, a network camera, an endoscope and a hand-started camera.")
    ] = False,
    headless: Annotated[bool, typer.Option("--headless", help="Record one participant, with no screen.")] = False,
    seed: SeedOption = 0,
    operator: OperatorOption = None,
) -> None:
    """Try everything on a simulated rig: simulator, daemon and the operator's screen in one."""
    study = (study or DEFAULT_HOME / ("demo-mixed" if mixed else "demo")).resolve()
    operator = operator or login_name()
    if not (study / STUDY_FILE).exists():
        create_study(study, protocol_file("open-surgery"), operator)
    info = read_json(StudyInfo, study / STUDY_FILE)
    cards = study.with_name(f"{study.name}-simulator")
    # The demo invents a participant and their consent, which must never land among real ones.
    if info.simulated is False or (info.simulated is None and info.enrolled and not cards.exists()):
        raise RefusedError(f"{study} is a real study. Give the demo a folder of its own with --study.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    say("Starting the simulated rig...")
    with simulated_rig(study, cards, "--seed", str(seed), *_MIXED_RIG * mixed):
        if headless or not (sys.stdin.isatty() and sys.stdout.isatty()):
            with Client(study, operator) as client:
                record_participant(client, FaultSwitches(cards))
        else:
            RigApp(study, operator, faults=FaultSwitches(cards), make_picture=picture_maker()).run()
    say(f"The study is in {study}. Check it with: rig verify {study}")
