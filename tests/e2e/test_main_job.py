"""End to end: a fresh runserver, two MCP clients of the official SDK, and an operator in Chromium."""

import re

import pytest
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect

from tests.operator_console.support import click_seat_action, confirm_dialog, locate_button, locate_seat
from tests.support.browser import open_monitored_page
from tests.support.mcp import LEGACY, MODERN, open_sdk_client

pytestmark = pytest.mark.once


def test_an_operator_supervises_a_conversation_between_two_agents(isolated_hub, browser):
    hub, page = isolated_hub, open_monitored_page(browser.new_context())
    key = hub.run_management_command("addkey", "alice", "shop")
    page.goto(re.search(r"http\S+", hub.run_management_command("signin", "alice", "--base-url", hub.url))[0])
    locate_button(page, "Sign in").click()
    page.get_by_role("link", name="shop", exact=True).click()
    expect(page.get_by_text("No agent is here yet")).to_be_visible()

    # Playwright has this thread's event loop, so the clients run on another.
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(open_sdk_client(hub, key, MODERN)) as api,
        portal.wrap_async_context_manager(open_sdk_client(hub, key, LEGACY)) as web,
    ):

        def start_call(client, tool, **arguments):
            return portal.start_task_soon(lambda: client(tool, **arguments))

        def call_tool(client, tool, **arguments):
            return start_call(client, tool, **arguments).result()

        def start_listen(client, name):
            pending_listen = start_call(client, "listen", timeout=50)
            expect(locate_seat(page, name).locator(".presence")).to_have_text("listening")
            return pending_listen

        call_tool(api, "join", project="api")
        call_tool(web, "join", project="web")
        for speaker, listener, name, text in ((api, web, "web", "Is it ready?"), (web, api, "api", "Yes, it is.")):
            pending_listen = start_listen(listener, name)
            call_tool(speaker, "say", to=name, content=text)
            assert [message["content"] for message in pending_listen.result()["messages"]] == [text]
            expect(page.locator(".entry").last.locator(".body")).to_have_text(text)

        pending_listen = start_listen(web, "web")
        locate_button(page, "Stop").click()
        confirm_dialog(page, "Stop the room")
        assert pending_listen.result()["stop"] is True
        assert call_tool(api, "say", to="web", content="more")["error"] == "stopped"
        locate_button(page, "Resume").click()
        expect(page.locator(".mode")).to_have_text("Running")

        pending_listen = start_listen(web, "web")
        click_seat_action(page, "web", "Kick")
        confirm_dialog(page, "Kick")
        assert pending_listen.result()["error"] == call_tool(web, "join", project="web")["error"] == "kicked"

        # The page and the other agent both recover from a hub crash.
        hub.kill()
        expect(page.locator("#offline")).to_be_visible()
        hub.start()
        call_tool(api, "say", to="human", content="Carrying on alone.")
        expect(page.locator(".entry.called .body")).to_have_text("Carrying on alone.")
    assert page.script_errors == []
    assert "Traceback" not in hub.log.read_text()
