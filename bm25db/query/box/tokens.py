"""Cutting typed text into brackets, quotations and bare runs, each with its sign, key and suffixes."""

from collections.abc import Callable
from typing import TypeAlias

import regex

Token: TypeAlias = regex.Match[str]

_BOOST = r"(?:\^(?P<boost>[0-9]{1,6}(?:\.[0-9]{1,6})?))?"
# Its plus sign and brackets are no operators.
_PHONE = r"(?=(?:[-+() ./]{0,3}[0-9]){7})(?:\+[0-9]{1,3}[- .]|\([0-9]{2,5}\))(?:[-() ./]{0,3}[0-9]){4,15}"
_KEY = r"""(?:(?P<field>[^\s:()"]++):(?P<relation>=|[<>]=?)?)"""
_END = r"""(?:"[^"]{1,60}"|[^\s()\[\]{}"]{1,110})"""
RANGE = regex.compile(rf"([\[{{])[ ]*({_END})[ ]+(?i:to)[ ]+({_END})[ ]*([\]}}])")  # As Lucene has it.
HALF_RANGE = regex.compile(rf"[\[{{](?:{_END}(?i:[ ]+(?:t|to(?:[ ]+{_END}?)?)?)?)?\Z")
# In `year:([1 TO 5] OR 9)` a range has no key of its own.
_RANGE = rf"""(?:[^\s:()"]++:|(?=.[-+*0-9]))(?:{RANGE.pattern}(?![^\s)])|{HALF_RANGE.pattern})"""
TOKEN = regex.compile(
    rf"""
    (?P<close>\)) {_BOOST}
  | (?P<bare> (?<!\S) {_PHONE} (?!\S) )
  | (?P<sign> (?<![^\s(]) (?: \+(?=[^\s+-]) | -(?=[\p{{L}}"“„«(\p{{Extended_Pictographic}}]) ) )?
    (?: {_KEY}? (?P<open>\()
      | {_KEY}? ["“”„«»＂] (?P<quoted>[^"“”„«»＂]*+) ["“”«»＂]
        (?P<star>\*)? (?P<inflected>~(?![0-9]))? (?:~(?P<slop>[0-9]{{1,9}}))? {_BOOST}
      | (?P<bare> {_RANGE} | (?: [^\s()] | \([^\s()]*+\) )++ )
    )
    """,
    regex.VERBOSE,
)
SUFFIXES = regex.compile(rf"(?r)(?<=.)(?P<star>\*)?(?P<tilde>~(?P<edits>[0-2])?)?{_BOOST}$")
RELATION = regex.compile(r"(?s)(=|[<>]=?|)(.*)")
_OPEN_VALUE = regex.compile(rf'(?<![^\s(])[+-]?{_KEY}(?:(?P<open>\()[^()]*+|"[^"]*+)$')


def closers(text: str, is_key: Callable[[str], bool]) -> str:
    """The quote and bracket that a half-typed value lacks, as in `tags:"two wo` or `tags:(a OR b`."""
    value = _OPEN_VALUE.search(text) if ":" in text else None
    if not (value and is_key(value["field"])):
        return ""
    return '"' * (text.count('"') % 2) + (")" if value["open"] else "")


def paired_brackets(tokens: list[Token]) -> set[int]:
    paired, opened = set(), []
    for token in tokens:
        if token["open"]:
            opened.append(token.start())
        elif token["close"] and opened:
            paired |= {opened.pop(), token.start()}
    return paired
