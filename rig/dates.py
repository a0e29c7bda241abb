"""Dates as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime

from rig.errors import InputError

_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %m %Y")


def date_in(text: str) -> date:
    """8.1.2027 has its day first wherever dots are used. 8/1/2027 could be either day, and is refused."""
    words, found = " ".join(re.findall(r"[^\W_]+", text)), set()
    for pattern in (*_FORMATS, *["%m %d %Y"] * ("." not in text)):
        with suppress(ValueError):
            found.add(datetime.strptime(words, pattern).date())
    if len(found) > 1:
        raise InputError(f"{text!r} could be {' or '.join(map(str, sorted(found)))}. Write the one that you mean.")
    if not found:
        raise InputError(f"{text!r} is no date. Write the year, month and day, as in 2027-01-31.")
    return found.pop()
