"""One gesture acts once, even when the button under the pointer is replaced."""

import pytest
from playwright.sync_api import expect

from tests.operator_console.support import locate_button, locate_seat

pytestmark = pytest.mark.once


def record_commands(page):
    commands = []
    page.on("request", lambda request: "/do/" in request.url and commands.append(request.post_data_json["action"]))
    return commands


def freeze_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def click_at_pointer(page, click_count):
    page.mouse.down(click_count=click_count)
    page.mouse.up(click_count=click_count)


def test_the_second_click_of_a_double_click_does_not_undo_the_first(room_fixture, open_console):
    page = open_console()
    commands = record_commands(page)
    for label, next_label in (("Pause", "Resume"), ("Resume", "Pause")):
        locate_button(page, label).click()
        locate_button(page, next_label).hover()
        expect(locate_button(page, next_label)).to_be_enabled()
        click_at_pointer(page, click_count=2)
    locate_button(page, "Stop").dblclick()
    expect(page.get_by_role("dialog")).to_be_visible()
    assert commands == ["pause", "resume"]


def test_a_double_click_admits_only_the_seat_that_was_under_the_pointer(room_fixture, open_console):
    room_fixture.join_agent("api")
    room_fixture.send_control("kick", peer="api")
    for name in ("second", "third"):
        room_fixture.key_client.expect_error("POST", "/register", project=name)
    page = open_console()
    commands = record_commands(page)
    locate_button(page.locator(".alerts"), "Admit").first.click()
    expect(locate_button(page.locator(".alerts"), "Admit")).to_have_count(1)
    click_at_pointer(page, click_count=2)
    locate_button(page, "Pause").click()
    expect(page.locator(".mode")).to_have_text("Paused")
    assert commands == ["admit", "pause"]


@pytest.mark.parametrize(
    ("arguments", "label", "next_label"),
    [
        ({"action": "pause"}, "Pause", "Resume"),
        ({"action": "stop"}, "Pause", "Resume"),
        ({"action": "pause", "peer": "api"}, "Pause", "Resume"),
        ({"action": "kick", "peer": "api"}, "Pause", "Readmit"),
    ],
)
def test_a_button_that_another_operator_swaps_is_disabled_briefly(
    room_fixture, open_console, arguments, label, next_label
):
    room_fixture.join_agent("api")
    page = open_console(prepare=freeze_clock)
    commands, container = record_commands(page), page.locator(".controls")
    if "peer" in arguments:
        page.get_by_label("Steer api").click()
        container = locate_seat(page, "api")
    locate_button(container, label).focus()
    room_fixture.send_control(**arguments)
    expect(locate_button(container, next_label)).to_be_disabled()
    page.keyboard.press("Enter")
    locate_button(container, next_label).click(force=True)
    assert commands == []
    page.clock.run_for(1000)
    locate_button(container, next_label).click()
    expect(locate_button(container, next_label)).to_have_count(0)
    assert commands == [next_label.lower()]
