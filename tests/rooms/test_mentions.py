import pytest

from operator_console.rendering import markup
from rooms import names

MENTIONS = [
    "请@qa看一下",
    "请\uff20qa\uff0c看一下",
    "@qaさん、お願いします",
    "これを@qaに",
    "@qa님 확인해 주세요",
    "ให้@qaดูหน่อย",
    "@qaকে বলুন",
    "و@qa",
    "**@qa**",
    "_@qa_",
    "__@QA__ look",
    "~~@qa~~",
    "(@qa)",
    "「@qa」",
    "@qa.",
]
OTHER_TEXTS = [
    "me@qa",
    "josé@qa",
    "me_@qa",
    "用户@qa.com",
    "@qa-2",
    "@qa_2",
    "@qa2",
    "@qa/pkg",
    "@qaé",
    "@qa-тест",
    "@@qa",
]


@pytest.mark.once
@pytest.mark.parametrize("text", MENTIONS + OTHER_TEXTS)
def test_the_console_detects_the_same_mentions_as_the_hub(text):
    is_mention = text in MENTIONS
    assert names.find_mentions(text, ["qa"]) == ({"qa"} if is_mention else set())
    assert ("<mark>" in markup.render_markdown(text, ["qa"])) is is_mention


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qa", "请@qa看一下"),
        ("小明", "请@小明看一下"),
        ("민수", "@민수님"),
        ("ก้อง", "ให้@ก้องดู"),
        ("Straße", "ß @Straße"),
    ],
)
def test_a_mention_wakes_only_the_seat_with_the_longest_matching_name(room_fixture, name, text):
    api, seat, prefix_seat = (
        room_fixture.join_agent("api"),
        room_fixture.join_agent(name, wake="direct"),
        room_fixture.join_agent(name[0], wake="direct"),
    )
    seq = api.say("all", text)["seq"]
    assert seat.get("/wait", timeout=0)["latest"] == seq
    assert prefix_seat.get("/wait", timeout=0)["latest"] == 0


@pytest.mark.once
@pytest.mark.parametrize(
    ("directory", "expected"), [("admin", "admin-agent"), ("Operator", "Operator-agent"), ("admin-ui", "admin-ui")]
)
def test_a_directory_named_like_a_person_suggests_a_usable_name(directory, expected):
    assert names.suggest_seat_name(directory) == expected
    assert not names.is_confusable(expected, names.RESERVED_SEAT_NAMES)
