from tests.operator_accounts.conftest import admin, create_client  # noqa: F401
