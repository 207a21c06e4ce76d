"""Queries on threads other than the writer."""

import logging
from collections.abc import Callable

from django.db import Error, connection

from rooms.errors import UnavailableError

logger = logging.getLogger(__name__)


def run_query[T](query: Callable[[], T]) -> T:
    """Run `query`, and return a PostgreSQL connection to the pool afterwards."""
    try:
        return query()
    except Error as error:
        logger.error("The database refused a read: %s", error)
        raise UnavailableError from error
    finally:
        if connection.vendor != "sqlite":
            connection.close()
