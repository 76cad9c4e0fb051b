"""Removing the differences between spellings that people do not type."""

import unicodedata

import regex

# Keycaps and the Arabic stretching stroke decorate a word without changing it.
_IGNORED = regex.compile(r"[\p{Default_Ignorable_Code_Point}\u20e3\u0640]")
_HALF_SPACE = regex.compile(r"(?<=\p{Arabic})\u200c")  # In Persian it links two words, as a hyphen does.
# NFKC would glue a trade mark sign to its name as the letters "TM".
_PUNCTUATION = str.maketrans({"’": "'", "‘": "'", "ʼ": "'", "ʻ": "'", "´": "'", "™": " ", "℠": " "})
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}\p{Syriac}])\p{M}+")
# Once composed, a mark that is left on a Cyrillic letter shows stress.
_STRESS_MARKS = regex.compile(r"(?<=\p{Cyrillic})\p{M}+")
_DECORATED_LETTER = regex.compile(r"LATIN SMALL LETTER (?:DOTLESS |BARRED )?([A-Z])(?: WITH .*| BAR)?")
# "she'll" and "we'd" keep the apostrophe that tells them from "shell" and "wed".
_OPTIONAL_APOSTROPHE = regex.compile(r"'(?!(?:ll|re|ve|d|m)$)")


class _PlainLetters(dict[int, str]):
    """A translation table for the letters and digits that Unicode does not decompose, such as ø, ł and ٣."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        letter = _DECORATED_LETTER.fullmatch(unicodedata.name(char, ""))
        self[code] = plain = letter[1].lower() if letter else str(unicodedata.decimal(char, char))
        return plain


_PLAIN_LETTERS = _PlainLetters(
    str.maketrans({"æ": "ae", "œ": "oe", "ð": "d", "þ": "th", "ŋ": "n", "ё": "е", "ٱ": "ا", "ی": "ي", "ک": "ك"})
    | str.maketrans({"ى": "ي", "ة": "ه"})  # Arabic final letters, which are often typed without their dots.
    | {katakana: chr(katakana - 0x60) for katakana in range(ord("ァ"), ord("ヶ") + 1)}  # As hiragana.
)


def normalize(text: str) -> str:
    """Drop invisible characters and replace compatibility forms. Case and accents stay."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFKC", _IGNORED.sub("", _HALF_SPACE.sub("-", text)).translate(_PUNCTUATION))


def origins(text: str) -> list[tuple[int, int]]:
    """For each character of `normalize(text)`, the span of `text` that it comes from."""
    return [cluster.span() for cluster in regex.finditer(r"\X", text) for _ in normalize(cluster[0])]


def fold(word: str) -> str:
    """A lower-case word as it is typed in a hurry: without accents, vowel points or apostrophes."""
    if "'" in word:
        word = _OPTIONAL_APOSTROPHE.sub("", word)
    if word.isascii():
        return word
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word)).casefold()
    return _STRESS_MARKS.sub("", unicodedata.normalize("NFC", bare)).translate(_PLAIN_LETTERS)
