"""Escapes characters that are invisible to a user but readable by a model."""

import re
from itertools import groupby

from rooms import names

TAG_CODE_POINTS = range(0xE0020, 0xE007F)
# Controls, and Unicode's format and default-ignorable characters. A carriage return may end a line.
_HIDDEN = (
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\u2800\ufeff"
    "\ufff0-\ufffc\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
    f"|\r(?!\n)|{names.INVISIBLE.pattern}"
)
_EMOJI = "[\xa9\xae\u203c\u2049\u2122\u2139\u2190-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]"
_CURSIVE = "[\u0620-\u0dff]"
# A single joiner or selector in an emoji, or in an Arabic or Indic word, has a visible effect.
_SHAPING = (
    f"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|\ufe0f)|\ufe0f(?=\u20e3)|(?<={_CURSIVE})[\u200c\u200d](?={_CURSIVE})"
)
HIDDEN_SEQUENCE = re.compile(f"{_SHAPING}|(?P<hidden>(?:{_HIDDEN})+)")


def _format_code_points(characters: str) -> str:
    words = []
    for is_tag, codes in groupby(map(ord, characters), TAG_CODE_POINTS.__contains__):
        if is_tag:
            # Tag characters mirror ASCII, and a model reads them as that text.
            words.append("hidden: " + "".join(f"&#{code - 0xE0000};" for code in codes))
        else:
            words += [f"U+{code:04X}" for code in codes]
    return f'<span class="invisible">{" ".join(words)}</span>'


def reveal_hidden_characters(html: str) -> str:
    """`html` must hold such characters only in its text, never inside a tag."""
    return HIDDEN_SEQUENCE.sub(lambda match: _format_code_points(match[0]) if match["hidden"] else match[0], html)
