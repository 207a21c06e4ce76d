from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "operator_accounts"
    # The released migrations and table names use this label.
    label = "accounts"

    def ready(self) -> None:
        from django.contrib.auth.models import User

        # Importing `invitations` and `signals` connects their receivers.
        from operator_accounts import invitations, signals, users  # noqa: F401

        # Set on the model field, so that it applies to every form and command, including Django's.
        User._meta.get_field("username").validators.append(users.validate_username)
