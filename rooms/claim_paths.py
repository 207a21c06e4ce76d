"""Parses a claim's name into the paths and patterns that it covers, and decides what it overlaps or covers."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

MAX_BRACE_EXPANSIONS = 64
# A quoted string, or a run of characters in which only braces can hold a separator.
TOKEN = re.compile(
    r"""(["'`])(?P<quoted>.+?)\1(?![\w/])|(?P<separator>[,;|])|(?:\{(?:[^{}]|\{[^{}]*\})*\}|[^\s,;|])+"""
)
CONJUNCTIONS = frozenset({"and", "&", "+", "-"})
# As in a.py:10-20, a.py#L10, a.py::test_login and a.py:login.
LOCATION = re.compile(r"(?<=\w)(?::l?\d+|#l\d+)(?:[-:,]l?\d+)*(?![\w/.])|(?P<extension>\.\w+)(?:::?[a-z_]\w*)+")
# Extended globs such as @(a|b), and sequences such as {1..9}. Each is treated as a star.
OTHER_WILDCARD = re.compile(r"[@+!?*]\([^()/]*\)|\([^()/]*\|[^()/]*\)|\{\w+\.\.\w+\}")
BRACE_GROUP = re.compile(r"\{([^{}]*,[^{}]*)\}")
PATH_SYNTAX = re.compile(r"[/*]|\.[^\W\d]|\.[?\[{]|^\.+$")
# Unlike "CI/CD" or "Node.js", these are paths even in a sentence.
UNAMBIGUOUS_PATH = re.compile(r"/(?:$|.*[*.{])")
GLOB_ATOM = re.compile(r"\[[^\]]+\]|.")


class TargetKind(Enum):
    """How certain it is that a target is a path."""

    PATH = auto()
    # One word such as "billing": a directory or a task.
    WORD = auto()
    # Part of a sentence that may be a path. Two sentences can share it without a conflict.
    MENTION = auto()
    # Text taken literally: a task, or a path with spaces. No pattern at the repository's root covers it.
    LITERAL = auto()


class Target(NamedTuple):
    segments: tuple[str, ...]
    kind: TargetKind


def normalize_claim_name(name: str) -> str:
    """Return the form that is equal for two spellings of one claim. It is stored in `Claim.normalized_name`."""
    path = posixpath.normpath("/" + " ".join(name.replace("\\", "/").casefold().split()).lstrip("/"))
    return unicodedata.normalize("NFC", path)


def get_common_directory(name: str) -> str:
    """Return the longest literal path, ending in a slash, that contains every target. It is stored in `Claim.path`.

    If two claims overlap, the result for one is a prefix of the result for the other.
    """
    columns = zip(*(target.segments for target in _parse_targets(name)), strict=False)
    shared_columns = itertools.takewhile(
        lambda column: len(set(column)) == 1 and not set(column[0]) & set("*?["), columns
    )
    return "/" + "".join(f"{column[0]}/" for column in shared_columns)


def claims_overlap(first_name: str, second_name: str) -> bool:
    pairs = itertools.product(_parse_targets(first_name), _parse_targets(second_name))
    return any(itertools.starmap(_targets_overlap, pairs))


def is_task_name(name: str) -> bool:
    """Return True if nothing in `name` is certainly a path."""
    return all(target.kind is not TargetKind.PATH for target in _parse_targets(name))


def claim_covers_file(name: str, file_path: str) -> bool:
    """Return True if the claim `name` matches `file_path` or a directory above it.

    `claims_overlap` assumes a match when in doubt. This denies an edit, so it takes patterns exactly.
    """
    segments = _split_path(file_path)
    return any(
        target.segments == segments if target.kind is TargetKind.MENTION else _match_prefix(target.segments, segments)
        for target in _parse_targets(OTHER_WILDCARD.sub(_convert_to_braces, name))
    )


def _split_path(path: str) -> tuple[str, ...]:
    return tuple(normalize_claim_name(path)[1:].split("/"))


def _convert_to_braces(match: re.Match[str]) -> str:
    """Return an `OTHER_WILDCARD` as a list of alternatives. One that is not a finite list matches no file."""
    if alternatives := re.fullmatch(r"@?\((.*)\)", match[0]):
        options = alternatives[1].split("|")
    elif numbers := re.fullmatch(r"\{([0-9]{1,9})\.\.([0-9]{1,9})\}", match[0]):
        width = len(numbers[1]) if numbers[1].startswith("0") else 0
        options = [
            f"{number:0{width}}" for number in range(int(numbers[1]), int(numbers[2]) + 1)[:MAX_BRACE_EXPANSIONS]
        ]
    elif letters := re.fullmatch(r"\{(\w)\.\.(\w)\}", match[0]):
        return f"[{letters[1]}-{letters[2]}]"
    else:
        return "\0"
    return "{" + ",".join(options) + "}" if len(options) > 1 else "".join(options)


def _match_prefix(patterns: tuple[str, ...], segments: tuple[str, ...]) -> bool:
    """Return True if `patterns` match the leading `segments`. "**" matches any number of them."""
    indexes = {0}
    for pattern in patterns:
        if pattern == "**":
            indexes = set(range(min(indexes), len(segments) + 1))
        else:
            indexes = {
                index + 1
                for index in indexes - {len(segments)}
                if segments[index] == pattern or fnmatchcase(segments[index], pattern.replace("[^", "[!"))
            }
        if not indexes:
            return False
    return True


@lru_cache(maxsize=4096)
def _parse_targets(name: str) -> frozenset[Target]:
    items = _split_list(name)
    tokens = list(itertools.chain.from_iterable(items))
    path_count = sum(1 for token in tokens if PATH_SYNTAX.search(token))
    word_count = sum(1 for item in items if len(item) > 1 for token in item if not PATH_SYNTAX.search(token))
    max_expansions = MAX_BRACE_EXPANSIONS // max(1, sum("{" in token for token in tokens))

    targets = {_make_target(name, TargetKind.LITERAL)}
    for item in items:
        if len(item) > 1 and any(map(PATH_SYNTAX.search, item)):
            targets.add(_make_target(" ".join(item), TargetKind.LITERAL))
        for token in item:
            is_path = bool(PATH_SYNTAX.search(token))
            if not word_count or (is_path and len(item) == 1):
                kind = (
                    TargetKind.PATH
                    if is_path
                    else TargetKind.LITERAL
                    if " " in token and "{" not in token
                    else TargetKind.WORD
                )
            elif any(map(str.isalnum, token)) and (is_path or path_count >= word_count):
                kind = TargetKind.PATH if UNAMBIGUOUS_PATH.search(token) else TargetKind.MENTION
            else:
                continue
            targets.update(_make_target(path, kind) for path in _expand_braces(token, max_expansions))
    return frozenset(targets)


def _split_list(name: str) -> list[list[str]]:
    """Return the tokens of each comma-separated item, without quotes and line numbers."""
    text = OTHER_WILDCARD.sub("*", name.replace("\\", "/").casefold().strip())
    # "issue:12" is not a location in a file named "issue".
    if PATH_SYNTAX.search(text) or re.search(r"file[:#]", text):
        text = LOCATION.sub(lambda match: match["extension"] or "", text)
    if array := re.fullmatch(r"""\[([^\[\]]*[,/.][^\[\]]*|\s*["'].*)\]""", text):
        text = array[1]
    items: list[list[str]] = [[]]
    for match in TOKEN.finditer(text):
        if match["separator"]:
            items.append([])
        elif match[0] not in CONJUNCTIONS and (token := match["quoted"] or _strip_punctuation(match[0])):
            items[-1].append(token)
    return items


def _strip_punctuation(token: str) -> str:
    """Remove what a sentence puts around a path. Parentheses inside one, as in (auth)/page.tsx, stay."""
    token = re.sub(r"(?<=[\w)])[.:]$", "", token)
    if (token.startswith("(") and token.endswith(")")) or token.count("(") != token.count(")"):
        token = token.strip("()")
    return token.strip("\"'`").removeprefix("@")


def _expand_braces(pattern: str, max_count: int) -> Iterator[str]:
    """Yield each alternative. Past `max_count` expansions, yield a pattern for their whole directory instead."""
    pending = [pattern]
    expansion_count = 0
    while pending:
        text = pending.pop()
        if not (group := BRACE_GROUP.search(text)):
            yield text
            continue
        options = group[1].split(",")
        expansion_count += len(options)
        if expansion_count > max_count:
            yield pattern.partition("{")[0] + "*"
            return
        pending += [text[: group.start()] + option.strip() + text[group.end() :] for option in options]


def _make_target(path: str, kind: TargetKind) -> Target:
    return Target(tuple((normalize_claim_name(path)[1:] or "*").split("/")), kind)


def _targets_overlap(first: Target, second: Target) -> bool:
    """A path covers everything beneath it, and a segment with a star covers its whole directory."""
    kinds = {first.kind, second.kind}
    if kinds == {TargetKind.MENTION}:
        return False
    if first.segments == second.segments:
        return True
    for index, (left, right) in enumerate(zip(first.segments, second.segments, strict=False)):
        if "*" in left or "*" in right:
            # At the root, the directory would include every task, so the pattern itself must match a possible task.
            return (
                index > 0
                or kinds == {TargetKind.PATH}
                or (TargetKind.LITERAL not in kinds and _segments_overlap(left, right))
            )
        if not _segments_overlap(left, right):
            return False
    return True


def _segments_overlap(left: str, right: str) -> bool:
    """Return True if one file name could match both. Text between two stars is assumed to match."""
    if left == right or not set(left + right) & set("*?["):
        return left == right
    left_parts, right_parts = ([GLOB_ATOM.findall(part) for part in text.split("*")] for text in (left, right))
    if len(left_parts) == len(right_parts) == 1 and len(left_parts[0]) != len(right_parts[0]):
        return False
    prefix_pairs = zip(left_parts[0], right_parts[0], strict=False)
    suffix_pairs = zip(reversed(left_parts[-1]), reversed(right_parts[-1]), strict=False)
    return all(itertools.starmap(_atoms_overlap, [*prefix_pairs, *suffix_pairs]))


def _atoms_overlap(left: str, right: str) -> bool:
    """Each is a character, "?" or a bracket expression. A range or a negation is assumed to match any character."""
    if any(re.match(r"\?|\[[!^]|\[.+-.+\]", atom) for atom in (left, right)):
        return True
    return not set(left[1:-1] or left).isdisjoint(right[1:-1] or right)
