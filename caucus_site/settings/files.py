"""Where the bytes of files are stored, and how many a file and a room may have."""

from importlib.util import find_spec
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from caucus_site.settings.environment import DATA_DIR, get_variable


def _get_size(name: str, default_megabytes: int) -> int:
    """Return the variable `name`, which counts megabytes of 1,048,576 bytes, in bytes."""
    value = get_variable(name) or str(default_megabytes)
    if not (value.isascii() and value.isdecimal() and len(value) < 10):
        raise ImproperlyConfigured(f"{name}: give a whole number of megabytes, not {value!r}.")
    return int(value) * 2**20


def _build_storage_settings(bucket: str) -> dict[str, Any]:
    if not bucket:
        permissions = {"file_permissions_mode": 0o600, "directory_permissions_mode": 0o700}
        options = {"location": DATA_DIR / "files", **permissions}
        return {"BACKEND": "rooms.storage.DurableFileSystemStorage", "OPTIONS": options}
    if not (find_spec("storages") and find_spec("boto3")):
        raise ImproperlyConfigured("CAUCUS_S3_BUCKET: S3 needs the extra `s3`. Run `pip install '.[s3]'`.")
    from boto3.s3.transfer import TransferConfig
    from botocore.config import Config

    options = {
        "bucket_name": bucket,
        "location": get_variable("CAUCUS_S3_PREFIX").strip("/"),
        # Where these are unset, boto3 looks in its usual places.
        "endpoint_url": get_variable("CAUCUS_S3_ENDPOINT_URL") or None,
        "region_name": get_variable("CAUCUS_S3_REGION") or None,
        "access_key": get_variable("CAUCUS_S3_ACCESS_KEY") or None,
        "secret_key": get_variable("CAUCUS_S3_SECRET") or None,
        # By default a download is held in memory, and a transfer buffers a part for each of ten threads.
        "max_memory_size": 2**20,
        "transfer_config": TransferConfig(use_threads=False),
        "client_config": Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"}),
    }
    return {"BACKEND": "storages.backends.s3.S3Storage", "OPTIONS": options}


MAX_FILE_BYTES = _get_size("CAUCUS_MAX_FILE_MB", 50)
ROOM_QUOTA_BYTES = _get_size("CAUCUS_ROOM_QUOTA_MB", 2048)
STORAGES = {
    "default": _build_storage_settings(get_variable("CAUCUS_S3_BUCKET")),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
