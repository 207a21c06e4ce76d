"""The two callables that the released migration 0001 imports, under the names that it uses."""

from rooms.models.room_settings import generate_signing_secret, validate_webhook_url

new_secret = generate_signing_secret
encrypted_or_local = validate_webhook_url
