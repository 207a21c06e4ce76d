"""Query building that needs Django's private API."""

from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import Q, QuerySet


def combine_with_or(conditions: Iterable[Q]) -> Q:
    return Q(*conditions, _connector=Q.OR)


def compile_queryset(queryset: QuerySet[Any, Any]) -> tuple[str, Sequence[Any]]:
    """Return the SQL of `queryset` and its parameters, for use as a subquery."""
    return queryset.query.sql_with_params()
