"""Errors that a client or an operator is meant to read."""


class ApiError(Exception):
    """Ends one request. Each wire format renders it in its own error body."""

    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        super().__init__(message, param, code, status)
        self.message = message
        self.param = param
        self.code = code
        self.status = status

    def __str__(self) -> str:
        return self.message


class ContextFullError(ApiError):
    """In the sentence on which OpenAI's clients shorten their history."""

    def __init__(self, tokens: int, context: int, exact: bool) -> None:
        super().__init__(
            f"This model's maximum context length is {context} tokens. However, your messages "
            f"resulted in {'' if exact else 'at least '}{tokens} tokens, which leaves no room for "
            "a reply. Please reduce the length of the messages or tools.",
            "messages",
            "context_length_exceeded",
        )
        self.args = (tokens, context, exact)  # For pickling.
        self.tokens = tokens
        self.context = context


class DroppedError(ApiError):
    """vLLM ends a request so when its mask leaves no token, among other causes."""

    def __init__(self, *_: object) -> None:
        super().__init__("the engine dropped the request", code="server_error", status=500)


def server_error(message: str) -> ApiError:
    return ApiError(message, code="server_error", status=500)


class StartupError(Exception):
    """The server cannot start as configured."""
