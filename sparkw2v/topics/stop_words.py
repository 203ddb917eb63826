"""The English stop list, and the ways in which a user names or extends it."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from sparkw2v.base.naming import named
from sparkw2v.errors import InputError
from sparkw2v.storage.checks import short_repr
from sparkw2v.storage.text import numbered_lines

_ENGLISH = """
    a about above across after again against all almost along already also although always am
    among an and another any are around as at be became because become been before being below
    between both but by can cannot could did do does doing down during each either else even ever
    every few for from further had has have having he her here hers herself him himself his how
    however i if in into is it its itself just least less many may me might more most much must my
    myself neither no nor not now of off often on once only onto or other others our ours ourselves
    out over own per rather s same several shall she should since so some still such t than that
    the their theirs them themselves then there therefore these they this those though through
    thus to too toward towards under until up upon us very via was we well were what when where
    whereas whether which while who whom whose why will with within without would yet you your
    yours yourself yourselves
"""

ENGLISH_STOP_WORDS = frozenset(_ENGLISH.split())
"""The words that `stop_words="english"` drops from a topic model."""


def read_stop_words(source: str | None) -> list[str]:
    """Reads what the setting names: `english`, a file, or both, as `english,FILE`."""
    name, _, rest = (source or "").partition(",")
    if name.lower() == "english":
        return _ENGLISH.split() + read_stop_words(rest.strip())
    return [line.strip() for _, line in numbered_lines(source)] if source else []


def list_stop_words(words: Any) -> list[str]:
    """Checks a collection of stop words, and returns them as text, in a set order."""
    listed = list(words) if isinstance(words, Iterable) and not isinstance(words, bytes) else [None]
    if not all(isinstance(word, str | Integral) for word in listed):
        raise InputError(
            f"{named('stopWords')} must be 'english', a path or a collection of words, not "
            f"{short_repr(words)}"
        )
    return sorted(map(str, listed))


def take_stop_words(params: dict[str, Any]) -> list[str]:
    """Takes a collection of stop words out of the params, since the setting holds only a name.

    Among the words, `english` adds that list.
    """
    if isinstance(params.get("stopWords", ""), str):
        return []
    words = list_stop_words(params.pop("stopWords"))
    return words + _ENGLISH.split() * ("english" in words)
