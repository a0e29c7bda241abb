"""SQLite's way: break a whole session at each write, sync and rename in turn, reopen, and check the promises."""

import errno
import io
import itertools
import os
import shutil
import stat
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from rig.errors import RigError
from rig.study import consent, decisions, erasure, visits
from rig.study.disk import Disk
from rig.study.store import Store, open_store
from rig.study.verify import verify
from tests.support import records
from tests.support.running import new_study

# Set RIG_EVERY_CRASH=1 to leave none out.
STRIDE = 1 if os.environ.get("RIG_EVERY_CRASH") else 7


def session(store):
    """Yields after each step that an operator would be told is done."""
    people = []
    for _ in range(2):
        people.append(visits.enrol(store, "expert", {}, "tester"))
        yield
        consent.record_consent(store, people[-1], ["record"], "paper", "tester")
        yield
    visits.start_session(store, people[0], "tester")
    yield
    for _ in range(2):
        take = records.start(store, "incision", 1)
        yield
        take = records.stop(store, take)
        yield
        take = records.collect(store, take)
        yield
        take = decisions.accept(store, take, None, "tester")
        yield
    decisions.move(store, take, people[1], store.protocol.trial("suturing", 2), "Wrong person.", "tester")
    yield
    erasure.erase(store, people[0], people[0].id, "tester")
    yield


def state_of(store):
    assert store.damage == []
    return (
        {one.id: (one.state, consent.standing(store, one)) for one in store.participants.values()},
        sorted(store.sessions),
        {str(take.folder): (take.status, take.streams[0].sha256) for take in store.takes.values()},
        (store.root / "audit.jsonl").read_bytes().count(b"\n"),
    )


def check_reopened(root, allowed_states):
    with open_store(root) as store:
        assert state_of(store) in allowed_states
        assert verify(root).problems == []
        visits.enrol(store, "trainee", {}, "tester")


@contextmanager
def watching_disk(before):
    """Calls `before(name, *arguments)` ahead of every call that changes a disk."""
    with pytest.MonkeyPatch.context() as patch:
        is_inside = False

        def wrap(owner, name, counts=lambda *_: True):
            real = getattr(owner, name)

            def wrapper(*arguments, **options):
                nonlocal is_inside
                if not is_inside and counts(*arguments):
                    is_inside = True
                    try:
                        before(name, *arguments)
                    finally:
                        is_inside = False
                return real(*arguments, **options)

            patch.setattr(owner, name, wrapper)

        for name in ("fsync", "replace", "unlink", "mkdir", "rmdir"):
            wrap(os, name)
        wrap(io, "open", lambda _, mode="r", *__: mode not in ("r", "rb"))
        yield


class Platter:
    """What is on the disk itself: a file's bytes, and a folder's entries, as of their last fsync."""

    def __init__(self, root):
        self.root, self.contents, self.entries, self.held, self.renames = root, {}, {}, [], []
        for path in [root, *root.rglob("*")]:
            self.sync(path)

    def sync(self, path):
        if not path.is_dir():
            self.contents[self.hold(path)] = path.read_bytes()
            return
        # A rename is atomic, so it reaches both of its folders at once.
        for folder in {path}.union(*(pair for pair in self.renames if path in pair)):
            self.entries[self.hold(folder)] = {one.name: (self.hold(one), one.is_dir()) for one in folder.iterdir()}
        self.renames = [pair for pair in self.renames if path not in pair]

    def hold(self, path):
        """Open files keep their numbers from being used again."""
        inode = path.stat().st_ino
        if inode not in (number for number, _ in self.held):
            self.held.append((inode, os.open(path, os.O_RDONLY)))
        return inode

    def note(self, name, *arguments):
        if name == "replace":
            self.renames.append({Path(path).parent for path in arguments})
        elif name == "fsync":
            synced = os.fstat(arguments[0])
            paths = [self.root, *self.root.rglob("*")]
            self.sync(
                next(
                    one
                    for one in paths
                    if one.stat().st_ino == synced.st_ino and one.is_dir() == stat.S_ISDIR(synced.st_mode)
                )
            )

    def restore(self, target, inode=None):
        """Nothing that was not synced survives."""
        target.mkdir()
        for name, (child, is_folder) in self.entries.get(inode or self.root.stat().st_ino, {}).items():
            if is_folder:
                self.restore(target / name, child)
            else:
                (target / name).write_bytes(self.contents.get(child, b"\0garbage"))

    def restore_names_only(self, target):
        """Every name reached the disk early, but unsynced bytes did not."""
        shutil.copytree(
            self.root,
            target,
            copy_function=lambda source, copy: Path(copy).write_bytes(
                self.contents.get(Path(source).stat().st_ino, b"")
            ),
        )


def fresh_store(folder):
    return Store(new_study(folder, edit=records.NO_SYNC), Disk())


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    store = fresh_store(tmp_path_factory.mktemp("whole") / "study")
    return [state_of(store), *(state_of(store) for _ in session(store))]


def test_a_power_cut_at_any_moment_keeps_all_that_was_acknowledged(tmp_path, states):
    store = fresh_store(tmp_path / "study")
    platter, calls, cuts, acknowledged = Platter(store.root), itertools.count(), [], 0

    def cut_power(name, *arguments):
        if (number := next(calls)) % STRIDE == 0:
            for restore in (platter.restore, platter.restore_names_only):
                restore(image := tmp_path / f"{number}-{restore.__name__}")
                cuts.append((image, acknowledged))
        platter.note(name, *arguments)

    with watching_disk(cut_power):
        for _ in session(store):
            acknowledged += 1
    for _, descriptor in platter.held:
        os.close(descriptor)
    assert len(cuts) > 500 / STRIDE
    print(f"{len(cuts)} power cuts")
    for image, steps_done in cuts:
        check_reopened(image, states[steps_done : steps_done + 2])


@pytest.mark.parametrize("is_lasting", [False, True], ids=["once", "from then on"])
def test_a_failing_disk_at_any_moment_keeps_all_that_was_acknowledged(tmp_path, states, is_lasting):
    for doomed in itertools.count(int(is_lasting), STRIDE * 3 - 2):
        store, calls, acknowledged = fresh_store(tmp_path / str(doomed)), itertools.count(), 0

        def fail(*_, calls=calls, doomed=doomed):
            if (number := next(calls)) == doomed or (is_lasting and number > doomed):
                raise OSError(errno.ENOSPC, "No space left on device")

        with watching_disk(fail):
            try:
                for _ in session(store):
                    acknowledged += 1
            except RigError, OSError:
                with suppress(OSError):  # Recovery meets the same disk.
                    Store(store.root, Disk())
        check_reopened(store.root, states[acknowledged : acknowledged + 2])
        if next(calls) <= doomed:
            print(f"{doomed} calls")
            break
