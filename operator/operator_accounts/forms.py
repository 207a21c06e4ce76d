from typing import Any

from django import forms
from django.contrib.auth import forms as auth_forms
from django.contrib.auth.hashers import check_password
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from operator_accounts import throttle, users
from rooms.models import Room


def _make_password_field(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class Form(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs["label_suffix"] = ""
        super().__init__(*args, **kwargs)


class SignInForm(Form, auth_forms.AuthenticationForm):
    username = auth_forms.UsernameField(label="User name", widget=forms.TextInput({"autofocus": True}))
    error_messages = auth_forms.AuthenticationForm.error_messages | {
        "invalid_login": "That name and password do not match an active account."
    }

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request
        username = self.cleaned_data["username"]
        throttle.record_attempt(self.request, username)
        if user := users.find_user(username):
            self.cleaned_data["username"] = user.username
        super().clean()
        throttle.clear_attempts(self.request, username)
        return self.cleaned_data


class UserForm(Form):
    """Modifies `user` in memory during validation. The view saves it."""

    def __init__(self, *args: Any, user: User | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.user = user or User()


class UsernameForm(UserForm):
    username = auth_forms.UsernameField(
        label="User name",
        max_length=64,
        help_text="Letters, digits and @ . + - _. It stands beside all that you say and do, and cannot be changed.",
    )

    def clean_username(self) -> str:
        username: str = User._meta.get_field("username").clean(self.cleaned_data["username"], None)
        if User.objects.filter(username=username).exclude(pk=self.user.pk).exists():
            raise ValidationError("This name is taken. If it is yours, sign in.")
        self.user.username = username
        self.user.set_unusable_password()
        return username


class PasswordForm(auth_forms.SetPasswordMixin[User], UserForm):
    password1 = _make_password_field("New password", "new-password", "At least 10 characters, and not a common one.")
    password2 = _make_password_field("New password again", "new-password")
    error_messages = {"password_mismatch": "The two passwords differ."}

    def clean(self) -> None:
        self.validate_passwords()
        self.validate_password_for_user(self.user, "password1")
        if not self.errors:
            self.user.set_password(self.cleaned_data["password1"])


class NewUserForm(PasswordForm, UsernameForm):
    pass


class FirstAdminForm(NewUserForm):
    room = forms.CharField(label="First room", initial="team", help_text="Letters a to z, digits, - and _.")

    def clean_username(self) -> str:
        # `manage.py addkey` may already have created this user, with neither a password nor an identity.
        user = users.find_user(self.cleaned_data["username"])
        if user and not user.has_usable_password() and not user.identities.exists():
            self.user, self.cleaned_data["username"] = user, user.username
        return super().clean_username()

    def clean_room(self) -> str:
        return str(Room._meta.get_field("name").clean(self.cleaned_data["room"].lower(), None))


class ReauthenticationForm(UserForm):
    """Requires the user's current password, if there is one, so that a stolen session cannot take over the account."""

    current = _make_password_field("Current password", "current-password")

    def __init__(self, *args: Any, request: HttpRequest, **kwargs: Any) -> None:
        # Use a separate instance, so that a rejected change does not modify `request.user`.
        super().__init__(*args, user=User.objects.get(pk=users.get_authenticated_user(request).pk), **kwargs)
        self.request = request
        if not self.user.has_usable_password():
            del self.fields["current"]

    def clean_current(self) -> None:
        throttle.record_attempt(self.request, self.user.username)
        # `User.check_password` may upgrade the stored hash, which would invalidate the current session.
        if not check_password(self.cleaned_data["current"], self.user.password):
            raise ValidationError("This is not your current password.")
        throttle.clear_attempts(self.request, self.user.username)


class PasswordChangeForm(PasswordForm, ReauthenticationForm):
    pass


class EmailForm(ReauthenticationForm):
    email = forms.EmailField(label="Email address", required=False, max_length=254)

    def clean_email(self) -> None:
        self.user.email = self.cleaned_data["email"]


class ResetRequestForm(Form):
    email = forms.EmailField(label="Email address", max_length=254, widget=forms.EmailInput({"autofocus": True}))
