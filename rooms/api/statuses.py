"""The HTTP status of each class of error."""

from rooms import errors

HTTP_STATUSES: dict[type[errors.HubError], int] = {
    # caucus-mcp's clients read a declined floor request from a 200 with `ok: false`.
    errors.DeclinedError: 200,
    errors.MalformedRequestError: 400,
    errors.AuthenticationError: 401,
    errors.PermissionDeniedError: 403,
    errors.NotFoundError: 404,
    errors.UnsupportedMethodError: 405,
    errors.WaitTimeoutError: 408,
    errors.ConflictError: 409,
    errors.GoneError: 410,
    errors.RequestTooLargeError: 413,
    errors.InvalidInputError: 422,
    errors.SendBlockedError: 423,
    errors.RateLimitError: 429,
    errors.UnexpectedError: 500,
    errors.UnavailableError: 503,
}


def get_http_status(error: errors.HubError) -> int:
    return next(status for error_class, status in HTTP_STATUSES.items() if isinstance(error, error_class))
