"""The pages in real browsers, on footage whose pictures carry their own time."""

import json
from urllib.parse import urlsplit

import pytest
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.expected_conditions import alert_is_present

from rig.dataset import open_study
from rig.dataset.labels import read_labels
from rig.study.verify import verify
from tests.support.browsers import caption_and_pictures, click, press, serving, text_of, until, wait_for_frame
from tests.support.commands import rig
from tests.support.records import example_forms
from tests.support.studies import time_shown

HOSTILE = "<img src=x onerror=document.title=1> & co"


def assert_caption_is_true(browser):
    caption, pictures = caption_and_pictures(browser)
    frame = int(caption.split()[1])
    assert [time_shown(picture) for picture in pictures] == pytest.approx([frame / 25] * 3, abs=0.0205)
    return frame


def frames_of(labels):
    return [(one.label, round(one.start_s * 25), round(one.end_s * 25)) for one in labels.stored.intervals]


def open_take(browser, address, study, extra=""):
    take = open_study(study).takes()[0]
    browser.get(f"{address}take?take={take.manifest.take_id}{extra}")
    wait_for_frame(browser, 0)
    return take.manifest.take_id


def test_the_caption_is_always_that_of_the_pictures(study, browser):
    protocol = study / "protocol.toml"
    protocol.write_text(protocol.read_text().replace("Open surgery skills", HOSTILE).replace('"cut"', f'"{HOSTILE}"'))
    (table := study.with_name("sub-P001_ses-01_task-incision_run-01_take-01.csv")).write_text(
        "label,start_s,end_s\nI4,1,2\n"
    )
    rig("labels", "import", table, "--study", study)
    with serving(study) as address:
        browser.get(address)
        until(browser, lambda: browser.find_elements("css selector", "input"))[0].send_keys("p001")
        assert (browser.title, text_of(browser, "[role=status]")) == (HOSTILE, "1 of 3 takes")
        browser.find_element("css selector", "td a").click()
        wait_for_frame(browser, 0)
        for keys, frame in (
            ("]]", 25),
            (Keys.LEFT, 24),
            (Keys.END, 74),
            (Keys.LEFT * 20, 54),
            ("[", 50),
            (Keys.LEFT, 49),
        ):
            press(browser, keys)
            assert_caption_is_true(browser)  # Perhaps still an earlier frame, but never a wrong one.
            wait_for_frame(browser, frame)
            assert_caption_is_true(browser)
            assert (HOSTILE in text_of(browser, "#now")) == (25 <= frame < 50)
        press(browser, Keys.HOME, Keys.DOWN, " ")
        until(browser, lambda: assert_caption_is_true(browser) == 74)
        press(browser, Keys.PAGE_DOWN)
        until(browser, lambda: text_of(browser, "h1").startswith("P002"))
        browser.back()
        until(browser, lambda: text_of(browser, "h1").startswith("P001") and text_of(browser, "#now"))
        assert_caption_is_true(browser)
        assert not browser.find_elements("tag name", "img")


def test_one_pass_of_keys_labels_a_take_as_an_import_would(study, browser):
    with serving(study) as address:
        take_id = open_take(browser, address, study, "&mode=label&rater=ab")
        # Typed ahead of the pictures.
        press(browser, Keys.RIGHT * 5, "1", Keys.RIGHT * 10, "y", "4", Keys.RIGHT * 4, "y", Keys.RIGHT * 11, "x", "..")
        wait_for_frame(browser, 32)
        press(browser, Keys.RIGHT * 9, "2")
        press(browser, "z", holding=Keys.CONTROL)
        press(browser, Keys.ENTER, holding=Keys.CONTROL)
        until(browser, lambda: "finished" in text_of(browser, "#saved"))
        expected = [("idle", 0, 5), ("I1", 5, 15), ("I4", 15, 32), ("idle", 32, 75), ("II1", 15, 20)]
        assert frames_of(read_labels(study, take_id)) == frames_of(read_labels(study, take_id, rater="ab")) == expected

        handle, strip = (browser.find_element("css selector", own) for own in (".handle.start_s", ".strip"))
        ActionChains(browser).drag_and_drop_by_offset(handle, round(strip.size["width"] * 4 / 75), 0).perform()
        until(browser, lambda: frames_of(read_labels(study, take_id))[1] == ("I1", 9, 15))
    assert verify(study).problems == []


@pytest.mark.slow
def test_work_survives_a_dead_server_and_never_overwrites_another_tab(study, browser):
    with serving(study) as address:
        take_id = open_take(browser, address, study, "&mode=label&rater=ab")
    press(browser, "1")
    until(browser, lambda: "Not saved yet" in text_of(browser, "#saved"))
    browser.execute_script("addEventListener('beforeunload', (event) => event.stopImmediatePropagation(), true)")
    browser.get("about:blank")  # As abrupt as a crash.
    with serving(study, urlsplit(address).port) as address:
        open_take(browser, address, study, "&mode=label&rater=ab")
        until(browser, lambda: "Saved as version 1" in text_of(browser, "#saved"))
        assert frames_of(read_labels(study, take_id)) == [("I1", 0, 75)]

        (table := study.with_name("labels.csv")).write_text("label,start_s,end_s\nI4,1,2\n")
        rig("labels", "import", table, "--take", take_id, "--rater", "AB", "--study", study)
        press(browser, "2")
        until(browser, lambda: "changed elsewhere" in text_of(browser, "#saved"))
        assert ("I4", 25, 50) in frames_of(read_labels(study, take_id))
        click(browser, "Keep mine")
        until(browser, lambda: "Saved as version 3" in text_of(browser, "#saved"))
        assert frames_of(read_labels(study, take_id)) == [("I2", 0, 75)]

        rig("labels", "import", table, "--take", take_id, "--rater", "ab", "--study", study)
        press(browser, "3")
        click(browser, "Load those")
        until(browser, lambda: "Saved as version 6" in text_of(browser, "#saved"))
        assert frames_of(read_labels(study, take_id, 5, "ab")) == [("I3", 0, 75)]
        wait_for_frame(browser, 0)
        press(browser, "5")
        press(browser, "z", holding=Keys.CONTROL)
        until(browser, lambda: "finished" in text_of(browser, "#saved"))
        assert ("I4", 25, 50) in frames_of(read_labels(study, take_id))


def test_a_blind_rater_works_through_a_queue_and_a_reviewer_settles_the_differences(study, browser):
    takes = open_study(study).takes()
    for take in takes:
        (table := study.with_name("labels.csv")).write_text("label,start_s,end_s\nI1,0,1\nI4,1,3\n")
        rig("labels", "import", table, "--take", take.name, "--rater", "ab", "--study", study)
    with serving(study) as address:
        browser.get(f"{address}queue")
        until(browser, lambda: browser.find_elements("name", "rater"))[0].send_keys("CD", Keys.ENTER)
        for left in (3, 2, 1):
            until(browser, lambda left=left: f"takes left: {left}" in text_of(browser, "header"))
            wait_for_frame(browser, 0)
            assert not any(word in text_of(browser, "body") for word in ("P00", "expert", "by ab"))
            assert not browser.find_elements("css selector", ".lane:first-child .block")
            press(browser, "1", Keys.RIGHT * 30, "4")
            press(browser, Keys.ENTER, holding=Keys.CONTROL)
        until(browser, lambda: "No take is waiting" in text_of(browser, "main"))
        browser.get(f"{address}agreement")
        assert until(browser, lambda: text_of(browser, "tbody tr")).startswith("ab and cd30.86")

        take_id = open_take(browser, address, study, "&mode=review&rater=ef")
        press(browser, "n")
        wait_for_frame(browser, 25)
        click(browser, "Follow cd here")
        click(browser, "Mark as verified")
        until(browser, lambda: "verified" in text_of(browser, "#saved"))
    assert frames_of(read_labels(study, take_id)) == [("I1", 0, 30), ("I4", 30, 75)]
    rows = rig("ls", "--study", study, "--json").json
    assert [(row["rater"], row["verified"]) for row in rows] == [("ef", True), ("ab", False), ("ab", False)]


def test_a_rater_who_only_rates_leaves_the_labels_to_others(study, browser):
    (study / "protocol.toml").write_text((study / "protocol.toml").read_text() + example_forms())
    with serving(study) as address:
        open_take(browser, address, study, "&mode=label&rater=ab")
        press(browser, Keys.ENTER, holding=Keys.CONTROL)
        until(browser, lambda: browser.find_elements("name", "handling"))[0].send_keys("4")
        click(browser, "Save")
        until(browser, lambda: "finished" in text_of(browser, "#saved"))
    take = open_study(study).takes()[0]
    assert (take.answers(), take.labels) == ({"skill.handling.ab": 4}, None)


def test_a_drawn_mask_and_a_cut_reach_the_reader(study, browser):
    with serving(study) as address:
        open_take(browser, address, study)
        press(browser, "m")
        picture = browser.find_elements("css selector", ".picture")[2]
        width, height = picture.size["width"], picture.size["height"]
        drag = ActionChains(browser).move_to_element(picture).click_and_hold()
        drag.move_by_offset(round(width / 4), round(-height / 4)).release().perform()
        until(browser, lambda: alert_is_present()(browser)).accept()
        until(browser, lambda: caption_and_pictures(browser)[1][2][35:55, 85:115].max() < 20)
        (box,) = json.loads((study / "masks.json").read_text())["views"]["endo"][0]["covers"]
        assert box == pytest.approx([80, 30, 40, 30], abs=2)
        press(browser, Keys.RIGHT * 10, "c", Keys.RIGHT * 4, "c", Keys.LEFT * 2)
        until(browser, lambda: text_of(browser, ".problem") == "Cut")
    instants = list(open_study(study).takes()[0].instants(end_s=0.8))
    assert [number for number, one in enumerate(instants) if not one.views["C4"].image.any()] == [*range(10, 16)]
