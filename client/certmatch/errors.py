from typing import Any

from certmatch.notices import Notice, notice


class CodedError(Exception):
    """`code` names the cause, and `notice` has its facts too."""

    def __init__(self, code: str | Notice, field: str | None = None, /, **facts: Any) -> None:
        self.notice = code if isinstance(code, Notice) else notice(code, field, **facts)
        self.code = self.notice.code
        super().__init__(self.notice)  # from which it is made again after it has crossed a process pool


class InputError(CodedError, ValueError):
    """Input that cannot be used. `field` names the place, as in `a.keypoints.3`."""

    @property
    def field(self) -> str:
        return self.notice.field or ""

    @property
    def cause(self) -> str:
        return self.notice.message

    def __str__(self) -> str:
        return f"{self.field}: {self.cause}"

    def at(self, field: str) -> "InputError":
        return InputError(self.notice.model_copy(update={"field": field}))


def invalid(field: str, cause: object) -> InputError:
    return InputError("invalid_value", field, cause=cause)


def failure_of(error: BaseException) -> Notice:
    """Of a job that raised it."""
    if isinstance(error, CodedError):
        return error.notice
    return notice("job_crashed", exception=type(error).__name__, cause=str(error)[:500])


class ServiceError(CodedError):
    """The service refused or could not be reached (`status` is then None), or the job did not succeed."""

    def __init__(self, cause: Notice, status: int | None = None, context: str = "") -> None:
        super().__init__(cause)
        self.status, self.context = status, context

    def __str__(self) -> str:
        return f"{self.context}: {self.notice}" if self.context else str(self.notice)


class Outage(ServiceError):
    """No call would have fared better, so a batch stops."""


class TimeoutInOutage(Outage, TimeoutError):
    """The caller's time ran out while the service was away."""
