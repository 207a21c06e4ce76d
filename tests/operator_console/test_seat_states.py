"""How the roster, the receipts and the composer show closed seats, missing brakes and held messages."""

import pytest
from playwright.sync_api import expect

from tests.operator_console.support import click_seat_action, locate_entry, locate_seat
from tests.operator_console.test_composer import locate_message_field, send_message
from tests.support.mcp import join_over_mcp

pytestmark = pytest.mark.once


def test_only_a_present_seat_without_a_hook_shows_no_brake(room_fixture, open_console):
    api, page = room_fixture.join_agent("api"), open_console()
    room_fixture.join_agent("web")
    expect(locate_seat(page, "web")).to_contain_text("no brake")
    room_fixture.room.seats.filter(name="web").update(has_brake=True)
    expect(locate_seat(page, "web")).not_to_contain_text("no brake")
    expect(locate_seat(page, "api")).to_contain_text("no brake")
    api.post("/close")
    expect(locate_seat(page, "api").locator(".presence")).to_have_text("closed")
    expect(locate_seat(page, "api")).not_to_contain_text("no brake")


def test_the_roster_lists_only_the_latest_closed_seats(room_fixture, open_console):
    room_fixture.join_agent("web")
    for index in range(8):
        room_fixture.join_agent(f"old-{index}").post("/close")
    page = open_console()
    expect(page.locator(".seat .sender")).to_have_text(["web", "old-7", "old-6", "old-5", "old-4", "old-3"])
    expect(page.locator("#roster")).to_contain_text("And 3 more closed")
    page.get_by_label("Find an agent").fill("old-0")
    expect(page.locator(".seat .sender")).to_have_text(["old-0"])
    send_message(page, "/to old-0")
    send_message(page, "are you there?")
    expect(page.locator("#toast")).to_contain_text("The conversation of old-0 has ended")
    expect(page.locator(".entry .mark").last).to_have_text("Not read yet · closed")


def test_a_paused_seats_message_shows_as_held_until_it_is_resumed(room_fixture, open_console):
    api, web = room_fixture.join_agent("api"), room_fixture.join_agent("web")
    room_fixture.send_control("pause", peer="api")
    sent, page = api.say("web", "hello"), open_console()
    mark = locate_entry(page, sent).locator(".mark")
    expect(mark).to_have_text("Held")
    click_seat_action(page, "api", "Resume")
    expect(mark).to_have_text("Not read yet")
    web.read()
    expect(mark).to_have_text("Read")


def test_a_mention_outside_the_audience_is_shown(room_fixture, open_console):
    channel_members = [room_fixture.join_agent(name) for name in ("api", "web")]
    room_fixture.join_agent("qa")
    for member in channel_members:
        member.post("/channels/join", channel="#api")
    page = open_console("?channel=api")
    send_message(page, "@qa and @web, please test")
    expect(page.locator("#toast")).to_contain_text("not sent to: qa")
    for member in channel_members:
        member.read()
    expect(page.locator(".entry .mark").last).to_have_text("Read by 2 of 2")
    expect(page.locator(".unreached")).to_have_text("not sent to qa")


def test_over_mcp_a_message_is_read_only_once_it_is_acknowledged(room_fixture, open_console):
    host = join_over_mcp(room_fixture, "web")
    sent = room_fixture.join_agent("api").say("web", "hello")
    cursor = host("listen", timeout=0)["cursor"]
    mark = locate_entry(open_console(), sent).locator(".mark")
    expect(mark).to_have_text("Not read yet")
    host("listen", timeout=0, after=cursor)
    expect(mark).to_have_text("Read")


def test_pausing_a_stopped_room_shows_the_cause(room_fixture, open_console):
    room_fixture.send_control("stop")
    page = open_console()
    locate_message_field(page).fill("/pause")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#toast")).to_contain_text("alice stopped the room, and a pause would lift that stop")
    expect(page.locator(".mode")).to_have_text("Stopped")
