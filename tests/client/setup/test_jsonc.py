"""Editing JSON with comments in place."""

import itertools
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caucus_client.hosts.settings import jsonc

pytestmark = pytest.mark.once
STRINGS = st.sampled_from(["a", "b", "c", "//", "/*", '"', "\\", "},", "я"])
VALUES = st.recursive(
    st.none() | st.integers(2, 4) | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(STRINGS, inner, max_size=3),
    max_leaves=8,
)
TABLES = st.dictionaries(STRINGS, VALUES, max_size=4)
SEPARATORS = st.lists(st.sampled_from(["", " ", "\n", "\t", ' // note, "}\n', "/* note ] */"]), min_size=1)


def format_with_separators(table, separators):
    separator_cycle = itertools.cycle(separators)
    return re.sub(r'"(?:[^"\\]|\\.)*"|\w+|\S', lambda token: next(separator_cycle) + token[0], json.dumps(table))


@given(TABLES, TABLES, SEPARATORS)
def test_update_produces_the_desired_value_for_any_layout(old, new, separators):
    assert jsonc.parse_text(jsonc.update_text(format_with_separators(old, separators), new)) == new


@given(TABLES, VALUES, SEPARATORS)
def test_add_then_remove_preserves_comments(table, value, separators):
    text = format_with_separators(table, separators)
    restored = jsonc.update_text(jsonc.update_text(text, table | {"ours": value}), table)
    assert "".join(restored.split()) == "".join(text.split()) and jsonc.parse_text(restored) == table


@given(TABLES, SEPARATORS)
def test_removing_all_members_preserves_comments(table, separators):
    text = format_with_separators(table, separators)
    assert jsonc.update_text(text, {}).count("note") == text.count("note")
