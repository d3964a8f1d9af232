"""Every setting. Each is read from the variable CERTMATCH_<NAME>; docs/settings.md explains them."""

import hashlib
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from certmatch_models.catalogue.entries import MAX_SCENE_POINTS
from certmatch_worker.webhook_rules import plain_url, signing_key

MEGABYTE = 2**20
ANONYMOUS = "anonymous"


def owner_of(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="CERTMATCH_", env_ignore_empty=True, hide_input_in_errors=True
    )

    redis_url: str | None = Field(None, repr=False)
    data_dir: Path = Field(default_factory=lambda: Path.home() / ".local/share/certmatch")
    cache_dir: Path = Field(default_factory=lambda: Path.home() / ".cache/certmatch")
    api_keys: Annotated[list[str], NoDecode] = Field([], repr=False)
    key_owners: dict[str, str] = Field({}, repr=False)
    metrics_key: str | None = Field(None, repr=False)
    allowed_hosts: Annotated[list[str], NoDecode] = []
    webhook_urls: Annotated[list[str], NoDecode] = []
    webhook_secret: str | None = Field(None, repr=False)

    models: dict[str, Path] = {}
    matchers: dict[str, str] = {}
    default_model: str = "auto"
    weights_dir: Path | None = None
    backbone_hashes: dict[str, str] = {}
    device: str = "auto"
    precision: Literal["auto", "float32"] = "auto"
    read_ahead: NonNegativeInt | None = None
    threads: PositiveInt | None = None
    memory_budget: PositiveInt | None = None
    batch_size: PositiveInt | None = None

    max_image_bytes: PositiveInt = 25 * MEGABYTE
    max_image_pixels: PositiveInt = 64_000_000
    max_keypoint_file_bytes: PositiveInt = 16 * MEGABYTE
    max_body_bytes: PositiveInt = 84 * MEGABYTE
    max_json_depth: PositiveInt = 16
    max_points: PositiveInt = MAX_SCENE_POINTS
    max_label_length: PositiveInt = 200
    max_keypoint_samples: PositiveInt = 1_000_000
    max_pixel_samples: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 256
    max_stored_bytes: PositiveInt = 2048 * MEGABYTE
    max_wait_seconds: PositiveFloat = 300
    max_reading_seconds: PositiveFloat = 20
    max_silence_seconds: PositiveFloat = 15
    max_connections: PositiveInt = 4096

    retention_seconds: PositiveFloat = 7 * 24 * 3600
    image_retention_seconds: PositiveFloat = 24 * 3600
    deadline_seconds: PositiveFloat = 6 * 3600
    lease_seconds: PositiveFloat = 20
    max_attempts: PositiveInt = 3
    max_worker_growth_bytes: PositiveInt = 1024 * MEGABYTE

    @property
    def owners(self) -> set[str]:
        """The names under which callers' jobs are kept. Keys themselves are never stored."""
        return {*self.owners_by_hash.values()} or {ANONYMOUS}

    @property
    def owners_by_hash(self) -> dict[str, str]:
        """For each key's hash: that same hash, unless the key has taken over another's data."""
        hashes = {key: owner_of(key.encode()) for key in self.api_keys}
        return {hashes[key]: self.key_owners.get(key, hashes[key]) for key in hashes}

    @property
    def patience_seconds(self) -> float:
        """With a worker that does not answer, or stays in a job that has ended."""
        return self.lease_seconds + 10

    @field_validator("api_keys", "allowed_hosts", "webhook_urls", mode="before")
    @classmethod
    def _comma_separated(cls, keys: Any) -> Any:
        return [key.strip() for key in keys.split(",") if key.strip()] if isinstance(keys, str) else keys

    @field_validator("models", "matchers")
    @classmethod
    def _none_is_named_auto(cls, named: dict[str, Any]) -> dict[str, Any]:
        if "auto" in named:
            raise ValueError("the name auto is the service's own, so give this model another")
        return named

    @model_validator(mode="after")
    def _webhooks_can_be_sent(self) -> Self:
        for url in self.webhook_urls:
            plain_url(url)
        if self.webhook_urls:
            signing_key(self.webhook_secret)
        return self

    @model_validator(mode="after")
    def _keys_are_consistent(self) -> Self:
        if not self.key_owners.keys() <= {*self.api_keys}:
            raise ValueError("each key in CERTMATCH_KEY_OWNERS must be in CERTMATCH_API_KEYS too")
        if not all(re.fullmatch(f"[0-9a-f]{{64}}|{ANONYMOUS}", one) for one in self.key_owners.values()):
            raise ValueError("CERTMATCH_KEY_OWNERS maps a key to an owner as `certmatch keys` prints it")
        if self.metrics_key in self.api_keys:
            raise ValueError("CERTMATCH_METRICS_KEY sees every key's figures, so it must be no caller's key")
        return self
