import pytest

from tests.operator_accounts.conftest import admin, create_client, open_page, owner  # noqa: F401
from tests.support.browser import add_cookies, create_session_cookie, open_monitored_page


@pytest.fixture
def open_console(browser, room_fixture):
    """Return a function that opens a console page in a new browser context. Fail on any script or CSP error."""
    pages = []

    def open_console_page(path="", user="alice", prepare=None, **options):
        context = browser.new_context(**{"viewport": {"width": 1360, "height": 860}} | options)
        add_cookies(context, room_fixture.hub, create_session_cookie(user))
        pages.append(page := open_monitored_page(context))
        if prepare:
            prepare(page)
        page.goto(room_fixture.hub.url + (path if path.startswith("/") else f"/operator/{room_fixture.name}/{path}"))
        return page

    yield open_console_page
    for page in pages:
        page.context.close()
    assert [error for page in pages for error in page.script_errors] == []
