"""Escapes control characters in untrusted text before it is printed to a terminal."""

# C0 and C1 controls start escape sequences, the separators break lines, and the rest reorder the text.
_UNSAFE_CODES = [*range(0x20), *range(0x7F, 0xA0), 0x2028, 0x2029, *range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_LINE_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _UNSAFE_CODES}
_TEXT_ESCAPES = {code: escape for code, escape in _LINE_ESCAPES.items() if chr(code) not in "\n\t"}


def escape_text(text: str) -> str:
    """Escape the control characters in `text`, as in `\\x1b`, except newlines and tabs."""
    return text.translate(_TEXT_ESCAPES)


def escape_line(text: str) -> str:
    """Like `escape_text`, but also escapes newlines and tabs."""
    return text.translate(_LINE_ESCAPES)
