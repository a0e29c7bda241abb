"""Paper forms from another day, other languages, and a protocol that is edited while the rig runs."""

import os
from datetime import date, timedelta
from unittest.mock import patch

import pytest

from rig.dates import date_in
from rig.errors import InputError, RefusedError
from rig.study.protocol import protocol_file, read_protocol
from rig.study.verify import verify
from tests.support.commands import rig
from tests.support.running import new_study, running_rig

SCOPES = ", ".join(
    f'{scope} = "de {scope}"' for scope in read_protocol(protocol_file("open-surgery")).consent.scope_ids
)
GERMAN = f"""
[translations.de]
text = "Wir filmen Ihre Hände."
scopes = {{ {SCOPES} }}
briefing = {{ spoken-guidance = "Ablauf erklären." }}
instructions = {{ incision = "Gerade schneiden." }}
"""


@pytest.mark.parametrize(
    "text", ["2026-03-14", "14.3.2026", "14/03/2026", "3/14/2026", "14 Mar 2026", "March 14, 2026"]
)
def test_dates_as_people_write_them(text):
    assert date_in(text) == date(2026, 3, 14)


@pytest.mark.parametrize(("text", "words"), [("4/3/2026", "2026-03-04 or 2026-04-03"), ("14.3.26", "no date")])
def test_a_date_is_never_guessed(text, words):
    with pytest.raises(InputError, match=words):
        date_in(text)


def test_a_paper_form_keeps_its_details_and_cannot_overrule_a_later_withdrawal(tmp_path):
    study, last_week = ["--study", new_study(tmp_path / "study")], date.today() - timedelta(7)
    rig("enrol", "--group", "expert", *study)
    consent = ["consent", "P001", "--grant", "record,training", *study]
    assert "future" in rig(*consent, "--signed-on", date.today() + timedelta(2), expect=2).err
    rig(*consent, "--signed-on", last_week, "--form-number", "A-017", "--witness", "A nurse")
    (event,) = rig("overview", "P001", "--json", *study).json["events"]
    assert (event["signed_on"], event["form_number"], event["witness"]) == (str(last_week), "A-017", "A nurse")
    rig("withdraw", "P001", "--scope", "training", *study)
    assert "cannot overrule" in rig(*consent, "--signed-on", last_week, expect=1).err


def test_a_translation_is_picked_up_between_sessions_and_follows_its_participant(tmp_path):
    with running_rig(tmp_path, "--cameras", "0") as running:
        protocol, first = running.study / "protocol.toml", running.client.status()["protocol_sha256"]
        original = protocol.read_text()
        running.seat()
        protocol.write_text(original + GERMAN)
        assert running.client.status()["protocol_sha256"] == first
        running.call("end-session")
        running.until(lambda now: now["protocol_sha256"] != first)

        running.call("enrol", group="trainee")
        with pytest.raises(RefusedError, match="changed while"):
            running.call("consent", participant="P002", grant=["record"], signing={"form_sha256": "0" * 64})
        event = running.call("consent", participant="P002", grant=["record", "public"], signing={"language": "DE"})
        assert (running.study / "consent" / "forms" / f"{event['form_sha256']}.txt").read_text().startswith("Wir")
        running.call("withdraw", participant="P002", scopes=["public"])
        running.call("start-session", participant="P002")
        session = running.client.status()["session"]
        texts = session["briefing"][1]["text"], session["next_trial"]["instructions"]
        assert texts == ("Ablauf erklären.", "Gerade schneiden.")
        running.call("end-session")

        for edit, words in ((GERMAN.replace("Hände", "Arme"), "Raise consent.version"), ("[", "not valid TOML")):
            protocol.write_text(original + edit)
            running.until(lambda now, words=words: words in (now["protocol_problem"] or ""))
        protocol.write_text(original + GERMAN)
        running.until(lambda now: now["protocol_problem"] is None)
    assert verify(running.study).problems == []


def test_a_read_only_study_can_be_looked_at_and_says_why_it_cannot_be_changed(study):
    with patch("os.access", lambda _, mode: mode != os.W_OK):  # Permissions would not bind root.
        assert len(rig("overview", "--study", study, "--json").json["participants"]) == 3
        assert "read-only" in rig("enrol", "--group", "expert", "--study", study, expect=1).err
