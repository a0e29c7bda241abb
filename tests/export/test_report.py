import cv2
import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from rig.study.store import open_store
from tests.support import studies
from tests.support.commands import rig
from tests.support.studies import PATIENT_TEXT, Filming, time_shown

HOSTILE = "</title><script>document.title='run'</script> & co"


@pytest.fixture
def browser(needs_tool):
    needs_tool("/usr/bin/chromedriver", "Debian's chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--window-size=1280,1000",
        "--no-proxy-server",
    ):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService("/usr/bin/chromedriver")) as browser:
        yield browser


def test_problems_come_first_and_the_player_steps_all_views_together(study, tmp_path, browser):
    protocol = study / "protocol.toml"
    protocol.write_text(protocol.read_text().replace("Open surgery skills", HOSTILE))
    with open_store(study) as store:
        studies.film(store, views=[*studies.VIEWS, Filming("C2", verdict="fail")])
    rig("mask", "endo", "--cover", ",".join(map(str, PATIENT_TEXT)), "--study", study)
    rig("report", study / "sub-P003" / "ses-01", "--out", tmp_path / "report")
    browser.get((tmp_path / "report" / "index.html").as_uri())
    assert browser.title == f"{HOSTILE}: session 1 of P003"
    assert browser.find_element("tag name", "h2").text == "Problems"
    assert len(browser.find_elements("css selector", "circle")) == 7
    browser.find_element("css selector", ".problems a").click()
    assert browser.find_element("tag name", "img").get_property("naturalWidth") > 0
    video, body = (browser.find_element("tag name", name) for name in ("video", "body"))
    WebDriverWait(browser, 20).until(lambda _: video.get_property("readyState") >= 2)
    for keys, frame in (([Keys.SHIFT, Keys.RIGHT], 25), ([Keys.RIGHT], 26), ([Keys.LEFT] * 3, 23)):
        body.send_keys(*keys)
        assert browser.find_element("id", "now").text.startswith(f"frame {frame} ")

        def shows_it(_, frame=frame):
            shot = cv2.imdecode(np.frombuffer(video.screenshot_as_png, np.uint8), cv2.IMREAD_GRAYSCALE)
            tiles = shot[:120, :160], shot[:120, 160:], shot[120:, :160]
            return all(abs(time_shown(tile) - frame / 25) < 0.0205 for tile in tiles) and tiles[2][25, 20] < 30

        WebDriverWait(browser, 20, 0.1).until(shows_it)
    assert browser.get_log("browser") == []
