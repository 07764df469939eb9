"""Text as the stems that it is found by, and those as keyed hashes. The database never sees a word."""

import hmac
import re
import unicodedata
from collections import Counter
from functools import cache

# With the vowel points of Hebrew and Arabic, which are mostly left out, and variation selectors.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u064b-\u065f\u0670\ufe00-\ufe0f]")
# Thai, Lao, Burmese, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_FILLERS = """a about an and are as at be been by did do does for from had has have how i in is it its me my of on or
    our s that the their there these they this to was we were what when where which who why will with you your"""
_STOP_WORDS = frozenset(_FILLERS.split())


def of_entry(text: str) -> Counter[str]:
    return _stems(_split(text))


def of_query(text: str) -> Counter[str]:
    """Without words such as "the", unless it has no others."""
    words = _split(text)
    return _stems([word for word in words if word not in _STOP_WORDS] or words)


def hashed(stems: Counter[str], key: bytes) -> dict[int, int]:
    return {
        int.from_bytes(hmac.digest(key, stem.encode(), "sha256")[:8], signed=True): times
        for stem, times in stems.items()
    }


def _split(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).casefold()
    words = []
    for unspaced, word in _pieces().findall(plain):
        words += [word] if word else [*unspaced, *(unspaced[at : at + 2] for at in range(len(unspaced) - 1))]
    return words


@cache
def _pieces() -> re.Pattern[str]:
    """The scripts of India write vowels as marks, which `re` does not take for parts of a word."""
    marks = "".join(each for each in map(chr, range(0x10000)) if unicodedata.category(each) in ("Mn", "Mc"))
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(rf"([{_UNSPACED}]+)|({letter}+(?:[{marks}]{letter}*)*)")


def _stems(words: list[str]) -> Counter[str]:
    # Imported late, as it loads thirty languages. A stemmer has state, so threads cannot share one.
    import snowballstemmer

    stemmer, stems = snowballstemmer.stemmer("english"), Counter[str]()
    for word, times in Counter(words).items():
        stems[stemmer.stemWord(word)] += times
    return stems
