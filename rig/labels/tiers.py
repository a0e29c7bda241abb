"""Which of an ELAN file's tiers hold the take's labels."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rig.errors import InputError
from rig.labels.importing import matching_labels
from rig.labels.times import Reading
from rig.study.protocol import Protocol

# As our own projects name them. Errors need several tiers, since they may overlap.
_USUAL_TIER = re.compile(r"gestures?|errors?[ _-]?\d*", re.IGNORECASE)


def chosen_tiers(
    path: Path, texts: Mapping[str, Sequence[str]], protocol: Protocol, reading: Reading, tell: Callable[[str], None]
) -> list[str]:
    """`texts` has each tier's annotations. Another tier of labels may be a second opinion, or a second hand."""
    used = [tier for tier, own in texts.items() if own]
    if reading.tiers:
        chosen = [tier for tier in texts if tier.strip().lower() in {name.strip().lower() for name in reading.tiers}]
        if not chosen:
            raise InputError(f"{path} has no tier {reading.tiers[0]!r}. Its tiers are: {', '.join(texts)}.")
    else:
        with_labels = [
            tier for tier in used if any(matching_labels(protocol.labels, text) for text in set(texts[tier]))
        ]
        chosen = [tier for tier in texts if _USUAL_TIER.fullmatch(tier.strip())]
        if not set(chosen) & set(used) and len(with_labels) == 1:
            chosen = with_labels
        if further := [tier for tier in with_labels if tier not in chosen]:
            raise InputError(
                f"{path} has labels on the tier {further[0]!r}, which could be a second opinion. "
                f"Name each tier that counts with --tier. Those with annotations are: {', '.join(used)}."
            )
        if used and not chosen:
            raise InputError(f"{path} has no tier with the protocol's labels. Check the file, or name one with --tier.")
    if passed_over := [tier for tier in used if tier not in chosen]:
        tell(f"{path}: passed over the tiers {', '.join(passed_over)}.")
    return chosen
