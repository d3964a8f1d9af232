import logging
import sys
import time

import structlog

QUIET_SECONDS = 30
_warned: dict[str, float] = {}


def warn_now_and_then(event: str, cause: str) -> None:
    """Of a state that many calls meet, and whose log may lie on the disk that is full."""
    if time.monotonic() >= _warned.get(event, 0):
        _warned[event] = time.monotonic() + QUIET_SECONDS
        structlog.get_logger(__name__).warning(event, cause=cause)


def configure_logging() -> None:
    """One JSON object a line on standard error, from our code and from the libraries alike."""
    shared: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        [*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processor=structlog.processors.JSONRenderer(), foreign_pre_chain=shared
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    for name in ("certmatch_app", "certmatch_worker", "uvicorn.error"):
        logging.getLogger(name).setLevel(logging.INFO)
