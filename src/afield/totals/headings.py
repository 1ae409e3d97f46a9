"""What the headings of a table of totals say: "ill", "% ill", "n_ill", "events", "total"."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from afield.names import PART_SEPARATOR, match_names, name_key, name_text

_PERCENT = {"%", "percent", "percentage", "pct"}
_SHARE = {"share", "proportion", "prop", "fraction", "frac", "rate", "prevalence", "p"}
_COUNT = {"n", "count", "counts", "number", "num", "total", "freq", "frequency", "value", "rows"}
_EVENT = {"events", "event", "cases", "positive", "positives", "successes"}
_LABEL = {"class", "label", "outcome", "category", "y"}
_FILLER = {"of", "with", "is", "in"}
_DENOMINATORS = {"n", "size", "groupsize", "rows", "denominator", "trials", "population", "patients"}
_DENOMINATORS |= {"samplesize", "people", "tested", "screened", "examined", "admissions", "respondents", "voters"}
_SUM = re.compile(
    r"\W*(all( groups| classes| rows)?|sum|summe|overall|gesamt|insgesamt|ensemble"
    r"|(.*[\W_])?(sub|grand)?(totals?|totale|totaal)([\W_].*)?)\W*",
    re.IGNORECASE,
)

# Pairs of classes in which the second is what "events" or "share" means.
_NO_AND_YES = (("0", "1"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("negative", "positive"), ("neg", "pos"))
# Pairs in which "cases" means the second, but "share" or "successes" might mean either.
_WELL_AND_ILL = (("well", "ill"), ("healthy", "ill"), ("healthy", "sick"), ("absent", "present"), ("control", "case"))
_ILLNESS = {"events", "event", "cases", "positive", "positives", "prevalence"}


def names_a_sum(name: Any) -> bool:
    """Is this what a table calls the row or column that adds up the others?"""
    return any(_SUM.fullmatch(part) for part in name_text(name).split(PART_SEPARATOR))


def names_a_denominator(name: Any) -> bool:
    return names_a_sum(name) or name_key(name) in _DENOMINATORS


@dataclass(frozen=True)
class HeadingParser:
    """Reads headings by the names that are known from elsewhere: the classes, or some of them, and the label."""

    classes: Sequence[Any]
    label: str | None

    def holds_class(self, headings: Sequence[str]) -> bool:
        return bool((match_names(headings, self.classes) >= 0).any())

    def class_of(self, heading: str) -> str | None:
        """The class that a heading names, alone or among words such as "share of"."""
        if self.holds_class([heading]):
            return heading
        found = {name for name, rest in self.mentions(heading) if self._usual_words().issuperset(rest)}
        return found.pop() if len(found) == 1 else None

    def classes_of(self, headings: Sequence[str]) -> list[str | None]:
        """As `class_of`, but any words may stand beside the class where every class has them, as in "votes_red"."""
        owners = list(map(self.class_of, headings))
        patterns: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
        for place, heading in enumerate(headings):
            for name, rest in self.mentions(heading):
                patterns[rest][place] = name
        is_counted = any(owner and not self.says_share(text) for owner, text in zip(owners, headings, strict=True))
        for columns in () if is_counted else patterns.values():
            if len(set(columns.values())) == len(self.classes) > 1:
                owners = [columns.get(place, owner) for place, owner in enumerate(owners)]
        return owners

    def names_the_label(self, heading: str) -> bool:
        return name_key(heading) in {*_LABEL, name_key(self.label)} - {""}

    def names_events(self, heading: str) -> bool:
        """Does it count or share out one class without saying which, as "events" and "rate" do?"""
        is_plain_count = (_COUNT | _FILLER).issuperset(_words(heading)) or names_a_denominator(heading)
        return self.is_generic(heading) and not is_plain_count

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

    def mentions(self, heading: str) -> list[tuple[str, tuple[str, ...]]]:
        """Each class that stands in the heading, with the other words."""
        words = _words(heading)
        return [
            (name_text(name), (*words[:start], *words[start + len(own) :]))
            for name, own in zip(self.classes, map(_words, self.classes), strict=True)
            for start in range(len(words))
            if own and words[start : start + len(own)] == own
        ]

    def _usual_words(self) -> set[str]:
        return _PERCENT | _SHARE | _COUNT | _EVENT | _LABEL | _FILLER | set(_words(self.label))

    def _words_beside_class(self, heading: str) -> set[str]:
        return set(_words(heading)) - set(_words(self.class_of(heading))) - set(_words(self.label))


def _words(name: Any) -> list[str]:
    return [name_key(word) for word in re.findall(r"(?<![^\W_])-\d[\d.]*|\d[\d.]*|[^\W\d_]+|%", name_text(name))]
