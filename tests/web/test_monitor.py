"""The monitor, and a screen as the light, against the daemon and the simulated rig."""

import tomllib

import pytest

from rig.errors import RefusedError
from tests.support.browsers import caption_and_pictures, click, fetch, text_of, until
from tests.support.running import running_rig


def notes(browser):
    return [note.text for note in browser.find_elements("css selector", "figcaption span")]


@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
@pytest.mark.slow
def test_a_technician_aims_and_focuses_and_a_take_is_watched(tmp_path, browser):
    with running_rig(tmp_path, "--cameras", "1") as rig:
        browser.get(f"{rig.call('web-address')}monitor")
        until(browser, lambda: len(notes(browser)) == 2 and all("fps" in note for note in notes(browser)))
        assert all(picture.shape[1] >= 320 and picture.std() > 10 for picture in caption_and_pictures(browser)[1])
        click(browser, "Find the LED")
        checks = rig.until(lambda now: any(check["led"] for check in now["checks"]))["checks"]
        assert [check["device"] for check in checks if check["led"]] == ["C1", "endo"]
        until(browser, lambda: "sharpness" in notes(browser)[0])

        click(browser, "Zoom and focus")
        browser.find_element("name", "zoom_step").send_keys("3")
        click(browser, "Set and save")
        rig_file = rig.simulator_folder / "rig.toml"
        until(browser, lambda: tomllib.loads(rig_file.read_text())["cameras"][0]["zoom_step"] == 3)
        assert rig_file.read_text().startswith("#")

        rig.settle()
        rig.seat()
        rig.job("start-take")
        until(browser, lambda: text_of(browser, "#banner strong") in ("BEGIN", "0:02", "0:03", "0:04", "0:05"))
        until(browser, lambda: "rig selftest" in text_of(browser, ".problem"))
        with pytest.raises(RefusedError):
            rig.call("set-lens", source="C1", settings={"zoom_step": 1})
        take = rig.stop()
        assert [(stream.sync.verdict, stream.drops or 0) for stream in take.streams] == [("pass", 0)] * 2
        assert take.streams[0].settings["zoom_step"] == 3


@pytest.mark.slow
def test_a_page_flashes_the_code_and_its_server_has_nothing_else(tmp_path, browser):
    with running_rig(
        tmp_path, "--cameras", "0", edit_rig=lambda text: text.replace('light = "box"', 'light = "screen"')
    ) as rig:
        rig.until(lambda now: "page is not showing" in now["devices"][-1]["detail"])
        address = rig.call("light-address")
        assert [fetch(path)[0] for path in (f"{address}api/takes", f"{address[:-2]}/", address)] == [404, 403, 200]
        assert fetch(address, Origin="http://other.example")[0] == 403
        browser.get(address)
        rig.until(lambda now: now["devices"][-1]["state"] == "ready")
        size = browser.find_element("id", "patch").size
        assert size["width"] * size["height"] < 21_824
        rig.seat()
        take = rig.record()
        edges = (rig.study / take.folder / "flashes.csv").read_text().splitlines()[1:]
        times_s = [float(edge.split(",")[0]) for edge in edges]
        assert len(times_s) == 76 and times_s == sorted(set(times_s))
        assert take.started_s < times_s[0] < times_s[37] < take.cue_s + 0.05 < times_s[38]
        assert take.flash_error_s >= 0.002
