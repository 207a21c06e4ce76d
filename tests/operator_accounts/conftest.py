from contextlib import ExitStack

import pytest

from operator_accounts.models import Attempt
from tests.operator_accounts.users import FormClient, create_admin, create_user
from tests.support.browser import add_cookies, create_session_cookie, open_monitored_page


@pytest.fixture
def create_client(hub):
    """A factory of FormClient instances for the shared hub. Their failed attempts are deleted after the test."""
    with ExitStack() as stack:
        yield lambda user=None, **options: stack.enter_context(FormClient(hub, user, **options))
    Attempt.objects.all().delete()


@pytest.fixture
def open_page(browser):
    pages = []

    def create_page(hub, user=None, **options):
        context = browser.new_context(base_url=hub.url, **options)
        cookies = create_session_cookie(user.username) if user else {}
        add_cookies(context, hub, cookies)
        pages.append(open_monitored_page(context))
        return pages[-1]

    yield create_page
    for page in pages:
        page.context.close()
    assert [error for page in pages for error in page.script_errors] == []


@pytest.fixture
def owner(create_client, room_fixture):
    return create_client(create_user(room_fixture, "owner"))


@pytest.fixture
def admin(create_client):
    return create_client(create_admin())
