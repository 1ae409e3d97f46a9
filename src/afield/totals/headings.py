"""What the headings of a table of totals say: "ill", "% ill", "n_ill", "events"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from afield.names import match_names, name_key, name_text

_PERCENT = {"%", "percent", "percentage", "pct"}
_SHARE = {"share", "proportion", "prop", "fraction", "frac", "rate", "prevalence", "p"}
_COUNT = {"n", "count", "counts", "number", "num", "total", "freq", "frequency", "value", "rows"}
_EVENT = {"events", "event", "cases", "positive", "positives", "successes"}
_LABEL = {"class", "label", "outcome", "category", "y"}
_FILLER = {"of", "with", "is", "in"}

# Pairs of classes in which the second is what "events" or "share" means.
_NO_AND_YES = (("0", "1"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("negative", "positive"), ("neg", "pos"))
# Pairs in which "cases" means the second, but "share" or "successes" might mean either.
_WELL_AND_ILL = (("well", "ill"), ("healthy", "ill"), ("healthy", "sick"), ("absent", "present"), ("control", "case"))
_ILLNESS = {"events", "event", "cases", "positive", "positives", "prevalence"}


@dataclass(frozen=True)
class Vocabulary:
    """The names that the source gives: its classes, and its label column."""

    classes: Sequence[Any]
    label: str | None

    def holds_class(self, headings: Sequence[str]) -> bool:
        return bool((match_names(headings, self.classes) >= 0).any())

    def class_of(self, heading: str) -> str | None:
        """The class that a heading names, alone or among words such as "share of"."""
        if self.holds_class([heading]):
            return heading
        words, found = _words(heading), []
        spare = self._usual_words()
        for name in self.classes:
            own = _words(name)
            starts = (start for start in range(len(words)) if own and words[start : start + len(own)] == own)
            if any(spare.issuperset(words[:start] + words[start + len(own) :]) for start in starts):
                found.append(name_text(name))
        return found[0] if len(found) == 1 else None

    def names_the_label(self, heading: str) -> bool:
        return name_key(heading) in {*_LABEL, name_key(self.label)} - {""}

    def names_events(self, heading: str) -> bool:
        """Does it count or share out one class without saying which, as "events" and "rate" do?"""
        return self.is_generic(heading) and not (_COUNT | _FILLER).issuperset(_words(heading))

    def is_generic(self, heading: str) -> bool:
        return bool(_words(heading)) and self._usual_words().issuperset(_words(heading))

    def says_percent(self, heading: str) -> bool:
        return bool(_PERCENT & self._words_beside_class(heading))

    def says_share(self, heading: str) -> bool:
        return bool((_PERCENT | _SHARE) & self._words_beside_class(heading))

    def class_counted_by(self, heading: str) -> str | None:
        """The class of a column that `names_events`, if the classes' names leave no doubt."""
        pairs = (*_NO_AND_YES, *(_WELL_AND_ILL if _ILLNESS.intersection(_words(heading)) else ()))
        keys = {name_key(name): name_text(name) for name in self.classes}
        return next((keys[pair[1]] for pair in pairs if set(pair) == set(keys)), None)

    def _usual_words(self) -> set[str]:
        return _PERCENT | _SHARE | _COUNT | _EVENT | _LABEL | _FILLER | set(_words(self.label))

    def _words_beside_class(self, heading: str) -> set[str]:
        return set(_words(heading)) - set(_words(self.class_of(heading))) - set(_words(self.label))


def _words(name: Any) -> list[str]:
    return [name_key(word) for word in re.findall(r"(?<![^\W_])-\d[\d.]*|\d[\d.]*|[^\W\d_]+|%", name_text(name))]
