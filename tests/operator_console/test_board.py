"""The task board, and tasks in the feed and the roster."""

import re

import pytest
from playwright.sync_api import expect

from tests.operator_console.support import (
    MARKUP,
    OVERFLOWING,
    PHONE,
    confirm_dialog,
    create_tasks,
    locate_button,
    locate_seat,
)
from tests.support.browser import find_accessibility_violations

pytestmark = pytest.mark.once


def locate_card(page, column_name, number):
    return page.get_by_role("region", name=column_name).locator(f"#task-{number}")


def test_operator_manages_tasks_that_an_agent_works_on(room_fixture, open_console):
    api, page = create_tasks(room_fixture), open_console("tasks/")
    expect(locate_card(page, "Recently finished", 1)).to_contain_text("Cursors, not pages")
    expect(locate_card(page, "In progress", 2)).to_contain_text("and 1 more")
    expect(locate_card(page, "Open", 3)).to_contain_text(re.compile(r"Waits for #2\s+web has not joined"))
    expect(locate_card(page, "Open", 5)).to_contain_text(MARKUP)

    locate_button(page, "New task").click()
    dialog = page.get_by_role("dialog")
    for label, value in {"Title": "Test it", "Depends on": "#2, 99", "Paths": "a/\n\nb c/", "Assignee": "api"}.items():
        dialog.get_by_label(label).fill(value)
    locate_button(dialog, "Create").click()
    expect(dialog.get_by_role("alert")).to_contain_text("no task 99")
    dialog.get_by_label("Depends on").fill("#2, 3")
    locate_button(dialog, "Create").dblclick()
    expect(locate_card(page, "Open", 6)).to_contain_text("Waits for #2, #3")
    assert api.get("/tasks", task_id=6)["paths"] == ["a/", "b c/"]
    assert 'Task 6 "Test it" is yours' in api.read_contents()[-1]

    locate_button(page, "Reopen task 4").click()
    expect(locate_card(page, "Open", 4)).to_contain_text("Ready")
    locate_button(page, "Assign task 4").click()
    confirm_dialog(page, "Assign", assignee="ops")
    expect(page.locator("#toast")).to_contain_text("Not here now: ops")
    locate_button(page, "Assign task 4").click()
    confirm_dialog(page, "Assign", assignee="")
    expect(locate_card(page, "Open", 4)).to_contain_text("Unassigned")
    locate_button(page, "Cancel task 3").click()
    confirm_dialog(page, "Cancel the task", note="Not needed")
    expect(locate_card(page, "Blocked", 6)).to_contain_text("task 3, was cancelled")
    locate_button(page, "Finish task 2").click()
    confirm_dialog(page, "Finish", note="Merged by hand")
    expect(page.locator("#column-finished h3")).to_have_text([re.compile(f"#{number} ") for number in (2, 3, 1)])
    assert "Merged by hand" in api.read_contents()[-1]
    assert room_fixture.room.tasks.count() == 6


def test_live_updates_preserve_keyboard_focus_and_a_draft(room_fixture, open_console):
    api, page = create_tasks(room_fixture), open_console("tasks/")
    finish_button = locate_button(page, "Finish task 5")
    while not finish_button.evaluate("(node) => node === document.activeElement"):
        page.keyboard.press("Tab")
    api.post("/tasks", action="take", task_id=5)
    expect(locate_card(page, "In progress", 5)).to_be_visible()
    expect(finish_button).to_be_focused()

    page.keyboard.press("Enter")
    page.keyboard.type("Half")
    api.post("/tasks", action="update", task_id=5, status="blocked")
    expect(page.locator("#column-blocked #task-5")).to_be_visible()
    page.keyboard.type(" typed")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(locate_card(page, "Recently finished", 5)).to_contain_text("Half typed")
    expect(page.locator("#task-5")).to_be_focused()

    locate_button(page, "New task").press("Enter")
    page.keyboard.type("A draft")
    page.keyboard.press("Escape")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_label("Title")).to_have_value("A draft")


def test_feed_and_roster_link_to_a_task_whose_page_names_a_cycle(room_fixture, open_console):
    create_tasks(room_fixture)
    room_fixture.owner_client.post("/tasks", action="update", task_id=5, assignee="api")
    page = open_console()
    expect(page.locator(".entry.task")).to_contain_text(MARKUP)
    expect(page.locator(".entry.task .task-link")).to_have_attribute("href", "tasks/?task=5")
    expect(page.locator(".entry.event", has_text="took task 2").get_by_role("link", name="task 2")).to_be_visible()
    assert find_accessibility_violations(page) == []
    locate_seat(page, "api").get_by_role("link", name="#2 Build the endpoint").click()

    locate_button(page, "Edit task 2").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Depends on")).to_have_value("1 ")
    dialog.get_by_label("Depends on").fill("1 3")
    locate_button(dialog, "Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text('2 "Build the endpoint" -> 3 "Build the table"')
    confirm_dialog(page, "Save", depends_on="1", details="Use cursors")
    expect(page.locator(".task-detail")).to_contain_text("Use cursors")
    expect(page.locator(".task-detail code")).to_have_count(4)


@pytest.mark.parametrize("options", [{"color_scheme": "dark"}, PHONE], ids=["dark", "phone"])
def test_board_is_accessible(room_fixture, open_console, options):
    create_tasks(room_fixture)
    page = open_console("tasks/", **options)
    for locator in (None, page.locator("#task-2-link"), locate_button(page, "New task")):
        if locator:
            locator.click()
            page.wait_for_load_state()
        assert find_accessibility_violations(page) == []
        assert options != PHONE or page.evaluate(OVERFLOWING) == []
