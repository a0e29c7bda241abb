import json
import os
import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path

import jsonschema
import pytest

from rig.daemon import study_commands
from rig.daemon.messages import Move
from rig.errors import InputError, RefusedError
from rig.schemas import write_schemas
from rig.study import consent, decisions, erasure, visits
from rig.study.disk import Disk, partial_of
from rig.study.protocol import Task
from rig.study.store import Store, open_store
from rig.study.verify import verify
from tests.support import records
from tests.support.running import new_study, read_rows

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"


def edited(store, old, new):
    path = store.root / "protocol.toml"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    return Store(store.root, Disk())


def test_a_changed_form_needs_a_new_version_which_says_whether_consent_still_holds(store):
    participant = records.seat(store)
    with pytest.raises(InputError, match=r"Raise consent\.version"):
        edited(store, "about 20 minutes", "about 30 minutes")
    assert consent.standing(edited(store, "\nversion = 1 ", "\nversion = 2 "), participant) == "given"
    stricter = edited(store, "oldest_valid_version = 1", "oldest_valid_version = 2")
    consent.withdraw_scopes(stricter, participant, ["public"], "tester")
    with pytest.raises(RefusedError, match="no longer valid"):
        records.start(stricter)
    assert len(list(store.root.glob("consent/forms/*.txt"))) == 2


def test_a_waiver_is_named_in_the_manifest_but_never_overrules_a_no(store):
    store = edited(
        store,
        '[[briefing]]\nid = "reference-video"',
        '[consent.waiver]\nreference = "EC 12"\nscopes = ["record"]\n[[briefing]]\nid = "v"',
    )
    participant = visits.enrol(store, "expert", {}, "tester")
    visits.start_session(store, participant, "tester")
    consent.withdraw_scopes(store, participant, ["public"], "tester")
    take = decisions.accept(store, records.record(store), None, "tester")
    assert (take.consent.kind, take.consent.reference) == ("waiver", "EC 12")
    consent.record_consent(store, participant, [], "paper", "tester")
    with pytest.raises(RefusedError, match="has not agreed"):
        records.start(store)
    (store.root / "consent" / "P001.json").write_text("{")
    with pytest.raises(RefusedError, match="not given consent"):
        records.start(Store(store.root, Disk()))


def test_real_and_simulated_takes_never_mix(store):
    records.seat(store)
    store.commit(store.info.changed(simulated=False))
    with pytest.raises(RefusedError, match="holds real takes"):
        records.start(store)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
def test_counterbalanced_orders_put_each_task_after_each_other_equally_often(store, count):
    protocol = store.protocol.changed(
        order="counterbalanced", tasks=[Task(id=f"t{n}", label="T") for n in range(count)]
    )
    pairs = Counter(pair for place in range(2 * count) for pair in pairwise(protocol.task_order(place)))
    assert (len(pairs), set(pairs.values())) == (count * (count - 1), {2})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "repetitions = 3",
            "repetitons = 3",
            r"protocol.toml: tasks\[1\]: unknown key 'repetitons'. Did you mean 'repetitions'\?",
        ),
        (
            'groups = ["trainee"]',
            'groups = ["trainees"]',
            r"briefing\[1\].groups: 'trainees' is unknown. Did you mean 'trainee'",
        ),
        (
            'order = "fixed"',
            'order = "counterbalance"',
            "order: 'counterbalance' is unknown. Did you mean 'counterbalanced'",
        ),
        ('id = "suturing"', 'id = "../x"', r"tasks\[2\].id: '../x' must be 1 to 32 letters"),
        ('id = "suturing"', 'id = "Incision"', "is used 2 times"),
        ('title = "Open surgery skills"', "title = “Open”", "not valid TOML.*line 4"),
        ("schema_version = 1", "schema_version = 2", "newer than this program"),
        ('form_id = "open-surgery"', "", "consent.form_id: this key is missing"),
    ],
)
def test_a_mistake_in_the_protocol_names_file_key_and_nearest_name(store, old, new, message):
    with pytest.raises(InputError, match=message):
        edited(store, old, new)


def test_a_protocol_saved_on_windows_is_the_same_protocol(store):
    path = store.root / "protocol.toml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert Store(store.root, Disk()).protocol_sha256 == store.protocol_sha256


def test_moving_renames_every_file_and_keeps_the_video(store):
    second = records.seat(store)
    records.seat(store)
    take = decisions.accept(store, records.record(store), None, "tester")
    video = (store.folder_of(take) / take.streams[0].file).read_bytes()
    moved = decisions.move(store, take, second, store.protocol.trial("suturing", 3), "Wrong person.", "tester")
    assert moved.streams[0].file == "sub-P001_ses-01_task-suturing_run-03_take-01_recording-C1_video.mov"
    assert (moved.status, moved.consent.reference) == ("accepted", "P001-1")
    assert (store.folder_of(moved) / moved.streams[0].file).read_bytes() == video
    assert not store.folder_of(take).exists()
    assert verify(store.root).problems == []


def test_erasure_leaves_no_words_lists_exports_and_retires_the_pseudonym(store):
    participant = records.seat(store)
    take = records.collect(store, records.stop(store, records.start(store), note="secret note"))
    decisions.reject(store, take, "secret reason", "tester")
    visits.override(store, "C1", "secret override", "tester")
    export = {
        "destination": "partner-drive",
        "purpose": "partners",
        "created_utc": "2027-01-01T00:00:00Z",
        "participants": ["P001"],
    }
    (store.root / "exports.jsonl").write_text(json.dumps(export) + "\n")
    receipt = erasure.erase(store, participant, " p001", "tester")
    assert (receipt.take_ids, receipt.exports_to_recall, len(receipt.clips_on_cards)) == (
        [take.take_id],
        ["partner-drive"],
        1,
    )
    assert not any(b"secret" in path.read_bytes() for path in store.root.rglob("*") if path.is_file())
    assert verify(store.root).problems == []
    shutil.rmtree(store.root / "sub-P001")
    assert visits.enrol(Store(store.root, Disk()), "expert", {}, "tester").id == "P002"


def test_a_damaged_take_neither_blocks_nor_is_overwritten_by_the_next(store):
    records.seat(store)
    (store.folder_of(records.record(store)) / "manifest.json").write_text("")
    store = Store(store.root, Disk())
    assert len(store.damage) == 1
    assert records.record(store).take == 2


@pytest.mark.parametrize("note", ["=cmd|' /C calc'!A0", "+1", '@SUM("a,b")'])
def test_a_note_stays_text_in_a_spreadsheet(store, note):
    records.seat(store)
    take = records.stop(store, records.start(store), note)
    assert read_rows(store.folder_of(take) / "events.csv")[0]["note"] == f"'{note}"


@pytest.mark.parametrize("path", ["../outside", "/etc/outside", "sub-P001/../../outside", "C:/outside"])
def test_no_path_in_a_journal_or_manifest_leaves_the_study(store, path):
    records.seat(store)
    take = records.record(store)
    manifest = store.folder_of(take) / "manifest.json"
    manifest.write_text(manifest.read_text().replace(take.streams[0].file, path))
    assert "streams[1].file" in verify(store.root).problems[0]
    (store.root / "journal.json").write_text(json.dumps({"steps": [{"action": "remove", "path": path}]}))
    with pytest.raises(InputError, match=r"journal\.json"):
        Store(store.root, Disk())


def test_files_are_private_and_there_is_one_writer(tmp_path):
    os.umask(0o022)
    with open_store(new_study(tmp_path / "study", edit=records.NO_SYNC)) as store:
        records.seat(store)
        records.record(store)
        assert [path for path in [store.root, *store.root.rglob("*")] if path.stat().st_mode & 0o077] == []
        with pytest.raises(RefusedError, match="another daemon"), open_store(store.root):
            pass


def test_the_published_schemas_are_current_and_accept_real_documents(store, tmp_path):
    write_schemas(tmp_path / "schemas")
    current = {path.name: json.loads(path.read_text()) for path in (tmp_path / "schemas").iterdir()}
    assert {path.name: json.loads(path.read_text()) for path in SCHEMAS.iterdir()}.items() >= current.items()
    records.seat(store)
    records.record(store)
    for name, pattern in {
        "manifest": "manifest.json",
        "session": "session.json",
        "consent": "P001.json",
        "study": "study.json",
    }.items():
        document = json.loads(next(store.root.rglob(pattern)).read_text())
        schema = current[f"{name}-v{document['schema_version']}.json"]
        jsonschema.validate(document, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(document | {"extra": 1}, schema)


def test_a_moved_practice_take_stays_practice_and_its_reasons_follow_it_into_erasure(store):
    right = records.seat(store)
    records.seat(store)
    take = decisions.reject(store, records.record(store, practice=True), "secret reason", "tester")
    moved = study_commands.handle(
        store, Move(name="move", take=take.take_id, participant=right.id, reason="Misfiled."), "tester"
    )
    assert (moved.participant, moved.status, moved.run) == (right.id, "practice", 0)
    decisions.move(store, moved, store.participant("P002"), store.protocol.trial("incision", 1), "secret", "tester")
    decisions.move(store, store.takes[take.take_id], right, store.protocol.trial("incision", 1), "secret", "tester")
    erasure.erase(store, right, right.id, "tester")
    assert not any(b"secret" in path.read_bytes() for path in store.root.rglob("*") if path.is_file())


@pytest.mark.parametrize("name", ["events.csv", "flashes.csv", "manifest.json", "SHA256SUMS"])
def test_a_file_that_a_kill_left_half_written_is_gone_once_the_take_is_closed(store, name):
    records.seat(store)
    take = records.start(store)
    (store.folder_of(take) / "flashes.csv").write_text("time_s,level\n")
    partial_of(store.folder_of(take) / name).write_text("half")
    records.stop(store, take)
    assert verify(store.root).problems == []
