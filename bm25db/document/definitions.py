"""The places where a text defines a name: in source code, or as an entry of a manual, with its description below.

They are told by the shape of a line, since a text does not say which language it is in. Names are in ASCII.
"""

import re
from collections.abc import Iterator

_NAME = r"[_$]{0,3}+[A-Za-z][\w$]{0,99}+"
_OWNERS = r"(?:[\w$]++(?:\.|::))*+"  # The "os.path." of os.path.join.
_MODIFIER = r"export|default|pub(?:\(\w++\))?|public|private|protected|static|final|abstract|async|unsafe|const|typedef"
_KEYWORD = r"class|def|enum|fn|fun|func(?: \([^()\n]{1,80}+\))?|function\*?|interface|module|struct|sub|trait|type"
_TYPES = r"(?:[\w:<>\[\],?*&]{1,60}+ [*&]*+){0,5}"  # Also words such as "static".
_STATEMENT = r"(?:if|else|for|foreach|while|switch|catch|return|match|new|await|function|func|with|using)\b"
_ARGUMENTS = r"\((?:[^()'\"`;=]++|= ?(?:'[^'\n]*+'|\"[^\"\n]*+\")?|\([^()\n]*+\)){0,40}+\)"

_CODE = (
    # class Reader(Base):    pub fn read<T>(    type Reader struct {    def read, above an indented line
    rf"[ \t]*+(?:(?:{_MODIFIER}) )*+(?:{_KEYWORD}) {_OWNERS}({_NAME})"
    r"(?=[?!]? ?[(<{\[]|:[ \r]*+(?:\n|#|[A-Z])| (?:extends|implements|struct|interface) |\r?\n[ \t]*+\{|\r?\n[ \t]{2})",
    # static int read(char *path) {
    rf"[ \t]*+(?=[^(\n]{{1,120}}+\([^\n]{{0,300}}+(?<=[{{}}),(\r]))"
    rf"(?!{_STATEMENT}){_TYPES}{_OWNERS}(?!{_STATEMENT})({_NAME})"
    rf"(?= ?{_ARGUMENTS}(?:(?::| const| throws)[^\n;{{]{{0,80}}+)?\s{{0,20}}+\{{)",
    # const read = (path) =>
    rf"(?:export )?(?:const|let|var) ({_NAME})(?= = (?:async )?(?:function\b|\(|\w++ =>))",
)
# os.read(fd, n), alone on its line and above a sentence. A list of contents has another name there.
_ENTRY = (
    rf"(?:#++ )?`?(?:(?:[a-z]\w*+ ){{1,3}}(?=[\w.]*[A-Z._(])|(?:\w++ ){{1,3}}\*++)?{_OWNERS}({_NAME})"
    r"(?=(?:\([^\n)].{0,300}+(?:\n[\w.]++\([^\n)].{0,300}+){0,8}+|\(\).{0,80}+(?<![.,])|\[source\]|`)?"
    r"[ \r]*+\n\s{0,20}+[A-Z][a-z]*+,? \S)"
)
_PREAMBLE = re.compile(r"[ \t]*+(?:[@#*]|/[/*])")  # A comment or a decorator.
_SHORT_START = r"(?=[^(\n]{1,120}+[(\n])"  # It saves the time of trying each shape on a paragraph.
_IN_CODE = re.compile(rf"\n{_SHORT_START}(?:{'|'.join(_CODE)})", re.ASCII)
_ANYWHERE = re.compile(rf"\n{_SHORT_START}(?:{'|'.join([*_CODE, _ENTRY])})".encode())


def defined_names(data: bytes) -> Iterator[tuple[int, int]]:
    """The start and end of each name that UTF-8 text defines. Each line must stand between two line breaks."""
    return (found.span(found.lastindex or 0) for found in _ANYWHERE.finditer(data))


def code_headings(text: str) -> tuple[tuple[int, str], ...]:
    """Each name that source code defines, with the offset of its line, or of the comments and decorators above it."""
    headings = []
    for found in _IN_CODE.finditer(f"\n{text}\n"):
        start = found.start()
        while start and _PREAMBLE.match(text, above := text.rfind("\n", 0, start - 1) + 1):
            start = above
        headings.append((start, found[found.lastindex or 0]))
    return tuple(headings)
