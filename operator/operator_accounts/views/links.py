"""Views for one-time links. Email scanners and chat previews fetch links, so only a POST consumes one."""

from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from operator_accounts import forms, identities, links, throttle, users
from operator_accounts.http import display_errors, get_post_data, render_form_page
from operator_accounts.models import Link
from rooms.db.transactions import write_transaction
from rooms.models import Room


def _sign_in_and_redirect(request: HttpRequest, user: User, room: Room | None) -> HttpResponse:
    auth.login(request, user)
    return redirect("console:room", room.name) if room else redirect("console:home")


def _handle_first_admin_link(request: HttpRequest, link: Link) -> HttpResponse:
    form = forms.FirstAdminForm(get_post_data(request))
    if form.is_valid():
        with display_errors(request):
            return _sign_in_and_redirect(
                request, form.user, links.create_first_admin(form.user, form.cleaned_data["room"])
            )
    return render_form_page(request, "first_admin", form)


def _handle_sign_in_link(request: HttpRequest, link: Link) -> HttpResponse:
    assert link.user
    if request.method == "POST":
        with display_errors(request):
            with write_transaction():
                links.consume_link(link)
            return _sign_in_and_redirect(request, link.user, link.room)
    return render_form_page(request, "sign_in_link", None, link=link)


def _handle_reset_link(request: HttpRequest, link: Link) -> HttpResponse:
    form = forms.PasswordForm(get_post_data(request), user=link.user)
    if form.is_valid():
        with display_errors(request):
            with write_transaction():
                links.consume_link(link)
                users.save_user(form.user, actor=form.user)
            throttle.clear_attempts(request, form.user.username)
            messages.success(request, "Your password is changed.")
            return _sign_in_and_redirect(request, form.user, None)
    return render_form_page(request, "reset", form, link=link)


def _handle_invitation_link(request: HttpRequest, link: Link) -> HttpResponse:
    assert link.room
    if isinstance(request.user, User):
        is_member = link.room.members.filter(user=request.user).exists()
        if request.method == "POST" and not is_member:
            with display_errors(request):
                links.accept_invitation(link, request.user)
                return redirect("console:room", link.room.name)
        return render_form_page(request, "invitation", None, link=link, is_member=is_member)

    pending_identity = identities.get_pending_identity(request)
    if pending_identity:
        form = forms.UsernameForm(get_post_data(request), initial={"username": pending_identity["name"]})
    else:
        form = forms.NewUserForm(get_post_data(request))
    if form.is_valid():
        with display_errors(request):
            with write_transaction():
                links.accept_invitation(link, form.user)
                if pending_identity:
                    identities.connect_identity(form.user, pending_identity)
            return _sign_in_and_redirect(request, form.user, link.room)
    return render_form_page(
        request, "invitation", form, link=link, pending_identity=pending_identity, sso=settings.OIDC_NAME
    )


LINK_HANDLERS = {
    Link.Kind.FIRST_ADMIN: _handle_first_admin_link,
    Link.Kind.SIGN_IN: _handle_sign_in_link,
    Link.Kind.RESET: _handle_reset_link,
    Link.Kind.INVITATION: _handle_invitation_link,
}


@never_cache
def open_link(request: HttpRequest) -> HttpResponse:
    link = links.find_link(request.GET.get("t", "").strip())
    response = (
        LINK_HANDLERS[Link.Kind(link.kind)](request, link)
        if link
        else render(request, "accounts/invalid_link.html", status=410)
    )
    # Keep the secret out of the Referer header, which proxies log. "no-referrer" would also make Origin null.
    response["Referrer-Policy"] = "strict-origin"
    return response
