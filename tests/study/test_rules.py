"""No sequence of commands records without consent, accepts two takes for one trial, or gets stuck."""

import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from rig.daemon import study_commands
from rig.daemon.messages import Request
from rig.errors import RigError
from rig.study import visits
from rig.study.disk import Disk
from rig.study.store import Store
from rig.study.verify import verify
from tests.support import records
from tests.support.running import new_study

people = st.sampled_from(["P001", "P002"])
tasks = st.sampled_from(["incision", "suturing"])
reasons = st.sampled_from(["", "[b]because[/]"])
picks = st.integers(0, 50)


class Study(RuleBasedStateMachine):
    @initialize()
    def open(self):
        self.folder = Path(tempfile.mkdtemp())
        self.store = Store(
            new_study(self.folder / "study", edit=records.NO_SYNC | {"repetitions = 3": "repetitions = 1"}), Disk()
        )
        records.seat(self.store)
        self.ask("enrol", group="trainee")
        # What each has last said, kept apart from the product's own record of it.
        self.agrees, self.erased = {"P001": True, "P002": False}, set()

    def ask(self, name, **arguments):
        command = Request.model_validate(
            {"id": "1", "operator": "tester", "command": {"name": name, **arguments}}
        ).command
        with suppress(RigError):
            study_commands.handle(self.store, command, "tester")
            return True
        return False

    def some_take(self, pick):
        takes = list(self.store.takes)
        return takes[pick % len(takes)] if takes else "none"

    @rule(who=people, agrees=st.booleans())
    def consent(self, who, agrees):
        assert self.ask("consent", participant=who, grant=["record"] * agrees) == (who not in self.erased)
        self.agrees[who] = agrees and who not in self.erased

    @rule(who=people, scopes=st.sampled_from([[], ["record"], ["public"]]))
    def withdraw(self, who, scopes):
        self.ask("withdraw", participant=who, scopes=scopes)
        self.agrees[who] &= scopes == ["public"]

    @rule(who=people, typed=people)
    def erase(self, who, typed):
        assert self.ask("erase", participant=who, confirm=typed) == (who == typed)
        if who == typed:
            self.agrees[who] = False
            self.erased.add(who)

    @rule(who=people, ending_first=st.booleans())
    def change_session(self, who, ending_first):
        if ending_first:
            self.ask("end-session")
        self.ask("start-session", participant=who)

    @rule(task=st.none() | tasks, practice=st.booleans(), later=st.booleans())
    def record(self, task, practice, later):
        with suppress(RigError):
            take = records.stop(self.store, records.start(self.store, task, task and 1, practice))
            assert self.agrees[take.participant]
            if not later:
                records.collect(self.store, take)

    @rule(name=st.sampled_from(["accept", "reject"]), pick=st.none() | picks, reason=reasons)
    def decide(self, name, pick, reason):
        self.ask(name, take=None if pick is None else self.some_take(pick), reason=reason)

    @rule(pick=picks, who=people, task=tasks)
    def move(self, pick, who, task):
        take = self.store.takes.get(name := self.some_take(pick))
        if self.ask("move", take=name, participant=who, task=task, run=1, reason="Misfiled."):
            assert who == take.participant or self.agrees[who]

    @rule(reason=reasons)
    def skip(self, reason):
        self.ask("skip", reason=reason)

    @rule()
    def restart(self):
        before, self.store = self.store, Store(self.store.root, Disk())
        assert (before.takes, before.sessions, before.participants) == (
            self.store.takes,
            self.store.sessions,
            self.store.participants,
        )

    @invariant()
    def one_accepted_take_per_trial_and_none_of_the_erased(self):
        takes = self.store.takes.values()
        accepted = Counter((take.participant, take.task, take.run) for take in takes if take.status == "accepted")
        assert set(accepted.values()) <= {1}
        assert all(run for _, _, run in accepted)
        assert not self.erased & {take.participant for take in takes}

    def teardown(self):
        """From wherever it has got to, everyone who agrees can still finish."""
        for take in [take for take in self.store.takes.values() if take.status == "uncollected"]:
            records.collect(self.store, take)
        for who in (who for who, agrees in self.agrees.items() if agrees):
            self.ask("end-session")
            assert self.ask("start-session", participant=who)
            while self.ask("accept") or visits.next_trial(self.store, who):
                if not visits.take_to_review(self.store, who) and visits.next_trial(self.store, who):
                    records.record(self.store)
            assert {row.state for row in visits.progress(self.store, who)} <= {"accepted", "skipped"}
        assert verify(self.store.root).problems == []
        shutil.rmtree(self.folder)


TestStudy = Study.TestCase
TestStudy.settings = settings(max_examples=max(20, settings().max_examples // 40), stateful_step_count=25)
