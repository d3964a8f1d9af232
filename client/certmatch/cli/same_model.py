"""Keeps one output from mixing the results of two models."""

from collections import Counter

from certmatch.result import ModelInfo, Provenance

CHOSEN_BY_AUTO = {"auto", "otgm", "dense", "scene"}


class SameModel:
    def __init__(self, models: list[ModelInfo], advice: str) -> None:
        self._weights = {model.name: model.weights_sha256 for model in models}
        self._default, self._advice = next((model.name for model in models if model.default), None), advice
        self._seen: dict[str, str | None] = {}
        self._runs = Counter[str]()

    def check_earlier(self, asked: str | None, made_by: Provenance) -> None:
        """Whether a job that asked for that model would get the same one today."""
        today, name = asked or self._default, made_by.model
        if today and name != today and not (today == "auto" and name in CHOSEN_BY_AUTO):
            raise ValueError(
                f"earlier results come from {name}, and the default model is now {today}; {self._advice}"
            )
        self._compare(
            f"weights of the model {name}",
            made_by.weights_sha256,
            self._weights.get(name, made_by.weights_sha256),
        )
        self._seen |= _hashes(made_by)

    def which_ran(self) -> list[str]:
        """A line, if any did."""
        runs = ", ".join(f"{name} on {count}" for name, count in self._runs.most_common())
        return [f"Model: {runs}."] if runs else []

    def check(self, made_by: Provenance) -> None:
        self._runs[made_by.model] += 1
        for part, now in _hashes(made_by).items():
            self._compare(part, self._seen.setdefault(part, now), now)

    def _compare(self, part: str, before: str | None, now: str | None) -> None:
        if before != now:
            change = f"from {(before or 'none')[:12]} to {(now or 'none')[:12]}"
            raise ValueError(f"the {part} have changed, {change}; {self._advice}")


def _hashes(made_by: Provenance) -> dict[str, str | None]:
    """A job may have no use for the backbone or the transfer model."""
    used = {"backbone": made_by.backbone_sha256, "transfer model": made_by.transfer_sha256}
    return {f"weights of the model {made_by.model}": made_by.weights_sha256} | {
        f"weights of {made_by.model}'s {part}": one for part, one in used.items() if one
    }
