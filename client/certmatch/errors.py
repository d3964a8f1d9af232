class InputError(ValueError):
    """Input that cannot be used. `field` names the place, as in `a.keypoints.3`."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(f"{field}: {cause}")
        self.field = field
        self.cause = cause

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        """So that it can cross a caller's process pool."""
        return type(self), (self.field, self.cause)


class TooLarge(InputError):
    """Input over a limit in bytes."""


class ServiceError(Exception):
    """The service refused or could not be reached (`status` is then None), or the job did not succeed."""

    def __init__(self, detail: str, status: int | None = None) -> None:
        super().__init__(detail)
        self.status = status


class Outage(ServiceError):
    """No call would have fared better, so a batch stops."""


class TimeoutInOutage(Outage, TimeoutError):
    """The caller's time ran out while the service was away."""
