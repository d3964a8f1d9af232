"""The client of the certmatch service."""

from certmatch.async_client import AsyncClient
from certmatch.carrying.views import warped
from certmatch.client import Client
from certmatch.errors import InputError, ServiceError
from certmatch.local import Local
from certmatch.result import Job, Result

__all__ = ["AsyncClient", "Client", "InputError", "Job", "Local", "Result", "ServiceError", "warped"]
