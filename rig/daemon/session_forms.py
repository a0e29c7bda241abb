"""The forms that the operator answers in the open session."""

from collections.abc import Iterator, Mapping

from rig.daemon.views import FormView
from rig.errors import InputError
from rig.study import visits
from rig.study.answers import Answers, newest_versions, read_answers, save_answers
from rig.study.consent import refuse_if_erased
from rig.study.decisions import find_take
from rig.study.manifest import session_folder
from rig.study.records import Session
from rig.study.store import Store


def form_views(store: Store, session: Session, is_ending: bool) -> Iterator[FormView]:
    """Those that can be answered by now, in the order in which they came up."""
    forms = [form for form in store.protocol.forms if form.answered_by == "operator"]
    answered = newest_versions(store.root, session.participant) if forms else {}

    def of_the_visit(when: str) -> Iterator[FormView]:
        for form in (form for form in forms if form.about != "take" and form.when == when):
            series = Answers(form=form.id, session=session.number if form.about == "session" else None).series
            yield FormView(form=form.id, title=form.title, version=answered.get(series, 0))

    yield from of_the_visit("before")
    for take in store.takes_of(session.participant) if forms else []:
        if take.session == session.number and take.status not in ("recording", "rejected") and not take.is_practice:
            versions = newest_versions(store.root, take.take_id)
            for form in (form for form in forms if form.is_for(take.task)):
                title = f"{form.title} ({take.task} {take.run})"
                yield FormView(form=form.id, title=title, take=take.take_id, version=versions.get(form.id, 0))
    yield from of_the_visit("after") if is_ending else ()


def answer_form(store: Store, name: str, take_name: str | None, texts: Mapping[str, str] | None) -> Answers | None:
    """Without `texts`, it only gives the answers so far."""
    form, number = store.protocol.form(name, "operator"), None
    if (form.about == "take") != (take_name is not None):
        raise InputError(f"{form.title} is about a {form.about}. Name a take for a form about one, and for no other.")
    if take_name is not None:
        take = find_take(store, take_name)
        subject, home = take.take_id, store.folder_of(take)
    else:
        session = visits.current_session(store)
        refuse_if_erased(store.participant(session.participant))
        subject, home = session.participant, store.root / session_folder(session.participant, session.number)
        number = session.number if form.about == "session" else None
    if texts is not None:
        return save_answers(store.root, subject, home, form, texts, number)
    series = Answers(form=form.id, session=number).series
    return next((answers for answers in read_answers(store.root, subject) if answers.series == series), None)
