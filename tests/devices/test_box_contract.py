"""One contract, through the real driver, for the firmware in simavr and for the simulator's box."""

import subprocess
import threading
import time

import numpy as np
import pytest

from rig.devices.box.driver import TriggerBox
from rig.devices.box.lines import LineReader, encode_line
from rig.devices.box.ports import open_port
from rig.devices.firmware import firmware_folder
from rig.errors import DeviceError
from rig.sim.faults import set_fault
from rig.sim.simulator import simulate
from rig.sync.code import burst_code
from tests.support.running import wait_for

SHORT_CODE = [50_000, 61_000, 72_004]


class Firmware:
    def __init__(self, process):
        self.process, self.changes = process, []
        self.port = next(line for line in process.stdout if line.startswith("port ")).split()[1]
        self.reader = threading.Thread(target=lambda: self.changes.extend(map(str.split, process.stdout)))
        self.reader.start()

    def edges_s(self, output):
        return np.array([float(at_us) / 1e6 for name, _, at_us in list(self.changes) if name == output])

    def tell(self, letter):
        self.process.stdin.write(letter)
        self.process.stdin.flush()

    def pedal(self, is_down):
        self.tell("p" if is_down else "u")

    def reset(self):
        self.tell("r")


class Simulated:
    def __init__(self, simulator):
        self.simulator, self.port = simulator, simulator.config.box.port

    def edges_s(self, output):
        box = self.simulator.box
        return np.array([box.box_us(at_s) / 1e6 for at_s in box.edges_s[output] if at_s <= time.monotonic()])

    def pedal(self, is_down):
        set_fault(self.simulator.world.folder, "box", "pedal", is_down)

    def reset(self):
        set_fault(self.simulator.world.folder, "box", "reset", True)


@pytest.fixture(scope="module")
def built(tmp_path_factory, needs_tool, request):
    needs_tool("avr-gcc", "Debian's gcc-avr and avr-libc")
    needs_tool("/usr/include/simavr/sim_avr.h", "Debian's libsimavr-dev and libelf-dev")
    folder = tmp_path_factory.mktemp("firmware")
    subprocess.run(["make", "-s", "-C", firmware_folder() / "trigger_box", f"OUT={folder}"], check=True)
    harness = request.path.with_name("simavr_box.c")
    subprocess.run(["cc", "-O2", harness, "-o", folder / "simavr_box", "-lsimavr", "-lelf", "-lutil"], check=True)
    return folder


@pytest.fixture(params=["firmware", "simulator"])
def hardware(request, tmp_path):
    if request.param == "simulator":
        with simulate(tmp_path, cameras=0) as simulator:
            yield Simulated(simulator)
        return
    folder = request.getfixturevalue("built")
    command = [folder / "simavr_box", folder / "trigger_box.elf"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        firmware = Firmware(process)
        yield firmware
        process.stdin.close()
        firmware.reader.join()
        assert not len(firmware.edges_s("d13"))


@pytest.fixture
def box(hardware):
    box = TriggerBox(hardware.port)
    box.check()
    yield box
    box.close()


def test_nothing_is_switched_on_by_starting(hardware, box):
    assert [len(hardware.edges_s(output)) for output in ("led", "buzzer", "cut")] == [0, 0, 0]
    assert box.resets == 0


@pytest.mark.parametrize(
    "code", [burst_code("a take", 0), [5000, 250_000, 5000, 249_996, 131_072]], ids=["own", "extremes"]
)
def test_edges_are_within_20_us_of_their_report_and_follow_the_code(hardware, box, code):
    burst = box.play(code)
    wait_for(lambda: len(hardware.edges_s("led")) == len(code) + 1)
    assert np.abs(hardware.edges_s("led") - burst.own_times_s).max() < 20e-6
    assert np.diff(burst.own_times_s) * 1e6 == pytest.approx(code, abs=0.01)


@pytest.mark.parametrize(("action", "output"), [("light", "led"), ("beep", "buzzer"), ("drop_5v", "cut")])
def test_outputs_end_by_themselves(hardware, box, action, output):
    getattr(box, action)(0.1)
    wait_for(lambda: len(hardware.edges_s(output)) == 2)
    assert np.ptp(hardware.edges_s(output)) == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("code", [[4000], [250_004], [50_002], [50_000] * 2, [5000] * 129])
def test_a_code_that_cannot_be_played_exactly_is_refused(hardware, box, code):
    with pytest.raises(DeviceError, match="refused"):
        box.play(code)
    assert not len(hardware.edges_s("led"))
    assert len(box.play(SHORT_CODE).times_s) == 4


def test_the_pedal_is_reported_once_per_press(hardware, box):
    presses = []
    box.on_pedal = lambda: presses.append(True)
    hardware.pedal(True)
    wait_for(lambda: presses)
    hardware.pedal(False)
    box.play(SHORT_CODE)
    assert presses == [True]


def test_a_reset_in_a_burst_is_noticed_and_survived(hardware, box):
    threading.Timer(0.3, hardware.reset).start()
    with pytest.raises(DeviceError):
        box.play([200_000] * 21)
    wait_for(lambda: box.resets == 1)
    assert len(box.play(SHORT_CODE).times_s) == 4


def test_damaged_lines_are_ignored_and_a_repeated_one_is_obeyed_once(hardware):
    reader, heard = LineReader(), []
    with open_port(hardware.port, baudrate=115_200, timeout=0.05) as port:

        def answer_to(line):
            def ask():
                port.write(line)
                heard.extend(reader.feed(port.read(999)))
                return [words[1:] for words in heard if words[0] == line.split()[0].decode()]

            heard.clear()
            return wait_for(ask)[0]

        assert answer_to(encode_line(1, "HELLO")) == ["OK", "1"]
        port.write(encode_line(2, "BEEP", 500).replace(b"500", b"501") + b"\xff" * 200 + b"\n")
        assert answer_to(encode_line(3, "DANCE", 1)) == ["ERR", "verb"]
        assert answer_to(encode_line(4, "LOAD", 0, 5000)) == ["OK"]
        assert answer_to(encode_line(5, "PLAY", 1)) == ["OK"]
        wait_for(lambda: len(hardware.edges_s("led")) == 2)
        assert answer_to(encode_line(5, "PLAY", 1)) == ["OK"]
        time.sleep(0.2)
    assert [len(hardware.edges_s(output)) for output in ("led", "buzzer")] == [2, 0]
