import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
from selenium.webdriver.common.keys import Keys

from rig.study.store import open_store
from tests.support import studies
from tests.support.browsers import press, text_of, until, wait_for_frame
from tests.support.commands import rig
from tests.support.studies import PATIENT_TEXT, Filming, time_shown

HOSTILE = "</title><script>document.title='run'</script> & co"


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
    for keys, frame in (("", 0), (Keys.RIGHT * 26, 26), (Keys.LEFT * 3, 23), (Keys.END, 74)):
        press(browser, keys)
        wait_for_frame(browser, frame)
        assert_shows_what_it_says(browser)
    browser.find_element("css selector", "p a").click()
    browser.back()
    until(browser, lambda: text_of(browser, "#now"))
    assert_shows_what_it_says(browser)


def assert_shows_what_it_says(browser):
    frame = int(text_of(browser, "#now").split()[1])
    shots = (canvas.screenshot_as_png for canvas in browser.find_elements("css selector", ".picture canvas"))
    tiles = [cv2.imdecode(np.frombuffer(shot, np.uint8), cv2.IMREAD_GRAYSCALE) for shot in shots]
    assert [abs(time_shown(tile) - frame / 25) < 0.0205 for tile in tiles] == [True] * 3


def test_it_plays_from_a_server_without_ranges_and_names_a_missing_video(study, tmp_path, browser):
    rig("report", study / "sub-P003" / "ses-01", "--out", tmp_path := tmp_path / "report")
    assert "1 of 6 trials are done" in (tmp_path / "index.html").read_text()
    (video,) = tmp_path.glob("*/views.mp4")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.get(f"http://127.0.0.1:{server.server_port}/{video.parent.name}/index.html")
        for keys, frame in ((Keys.RIGHT * 40, 40), (" ", 74)):
            press(browser, keys)
            wait_for_frame(browser, frame)
            assert_shows_what_it_says(browser)
        press(browser, Keys.HOME, Keys.DOWN * 2, " ")
        until(browser, lambda: 5 < int((text_of(browser, "#now").split() or [0, 0])[1]) < 74)
        press(browser, " ")
        until(browser, lambda: not text_of(browser, "#waiting"))
        assert_shows_what_it_says(browser)
        server.shutdown()
    video.unlink()
    browser.get(video.with_name("index.html").as_uri())
    until(browser, lambda: "views.mp4 is missing" in text_of(browser, "#waiting"))
