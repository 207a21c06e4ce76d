"""Runs a form submission once, and gives its response to each repeat, as after a double click.

Django masks the CSRF token anew for each page, so two equal bodies come from one page. A browser discards the
response to its first request, with the session cookie or the new key in it, so the repeat needs the whole response.
"""

import asyncio
import base64
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import orjson
from asgiref.sync import sync_to_async
from cryptography.fernet import Fernet
from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.decorators import async_only_middleware

from operator_accounts.models import Submission
from rooms.db.transactions import write_transaction

type Handler = Callable[[HttpRequest], Awaitable[HttpResponseBase]]

REPLAY_TTL = timedelta(minutes=1)
POLL_INTERVAL_SECONDS = 0.1


def _is_page_form(request: HttpRequest) -> bool:
    if request.method != "POST" or request.content_type != "application/x-www-form-urlencoded":
        return False
    return len(request.POST.get("csrfmiddlewaretoken", "")) == int(CSRF_TOKEN_LENGTH)


def _hash_request(request: HttpRequest, purpose: str) -> bytes:
    content = request.get_full_path().encode() + b"\n" + request.body
    return salted_hmac(f"{__name__}.{purpose}", content, algorithm="sha256").digest()


def _get_browser_identity(cookies: Mapping[str, str]) -> list[str]:
    return [cookies.get(name, "") for name in (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)]


def _serialize_response(request: HttpRequest, response: HttpResponse) -> dict[str, Any]:
    """`identities` has the browser's cookies before and after `response`, since signing in replaces both."""
    updated_cookies = request.COOKIES | {name: cookie.value for name, cookie in response.cookies.items()}
    return {
        "identities": [_get_browser_identity(request.COOKIES), _get_browser_identity(updated_cookies)],
        "status": response.status_code,
        "headers": dict(response.headers),
        "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
        "content": base64.b64encode(response.content).decode(),
    }


def _deserialize_response(data: dict[str, Any]) -> HttpResponse:
    response = HttpResponse(base64.b64decode(data["content"]), status=data["status"], headers=data["headers"])
    for cookie in data["cookies"]:
        response.cookies.load(cookie)
    return response


@sync_to_async
def _get_or_create_submission(digest: str) -> tuple[Submission, bool]:
    with write_transaction():
        Submission.objects.filter(created__lt=timezone.now() - REPLAY_TTL).delete()
        return Submission.objects.get_or_create(digest=digest)


@sync_to_async
def _store_response(digest: str, encrypted_response: str) -> None:
    """With an empty `encrypted_response`, delete the submission, so that a repeat runs the view again."""
    submissions = Submission.objects.filter(digest=digest)
    # The view has committed, so its response must reach the browser even if the database fails now.
    with suppress(OperationalError, InterfaceError), write_transaction():
        if encrypted_response:
            submissions.update(response=encrypted_response)
        else:
            submissions.delete()


async def _respond_once(request: HttpRequest, get_response: Handler) -> HttpResponseBase:
    digest = _hash_request(request, "digest").hex()
    cipher = Fernet(base64.urlsafe_b64encode(_hash_request(request, "key")))
    try:
        submission, is_first = await _get_or_create_submission(digest)
        while not (is_first or submission.response):
            await asyncio.sleep(POLL_INTERVAL_SECONDS)
            submission, is_first = await _get_or_create_submission(digest)
    except OperationalError, InterfaceError:
        # The view's own error handling reports the outage.
        return await get_response(request)

    if not is_first:
        stored = orjson.loads(cipher.decrypt(submission.response))
        if _get_browser_identity(request.COOKIES) in stored["identities"]:
            return _deserialize_response(stored)
        # Another browser, or one that has since signed out, is subject to the usual checks.
        return await get_response(request)

    response, encrypted_response = await get_response(request), ""
    if isinstance(response, HttpResponse) and response.status_code < 400:
        encrypted_response = cipher.encrypt(orjson.dumps(_serialize_response(request, response))).decode()
    await _store_response(digest, encrypted_response)
    return response


@async_only_middleware
def deduplicate_submissions(get_response: Handler) -> Handler:
    """List it before the session and CSRF middleware, so that it stores the cookies that they set."""

    async def middleware(request: HttpRequest) -> HttpResponseBase:
        if not _is_page_form(request):
            return await get_response(request)
        task = asyncio.create_task(_respond_once(request, get_response))
        try:
            return await asyncio.shield(task)
        finally:
            # Django cancels a request when its browser disconnects, which a second click causes.
            await task

    return middleware
