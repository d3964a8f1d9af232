"""Keeps one output from mixing the results of two models."""

from certmatch.result import ModelInfo, Result

CHOSEN_BY_AUTO = {"auto", "otgm", "scene"}


class SameModel:
    def __init__(self, models: list[ModelInfo], advice: str) -> None:
        self._weights = {model.name: model.weights_sha256 for model in models}
        self._default, self._advice = next((model.name for model in models if model.default), None), advice
        self._seen: dict[str, str | None] = {}

    def check_earlier(self, asked: str | None, name: str, weights: str | None) -> None:
        """Whether a job that asked for that model would get the same one today."""
        today = asked or self._default
        if today and name != today and not (today == "auto" and name in CHOSEN_BY_AUTO):
            raise ValueError(
                f"earlier results come from {name}, and the default model is now {today}; {self._advice}"
            )
        self._compare(name, weights, self._weights.get(name, weights))
        self._seen[name] = weights

    def check(self, result: Result) -> None:
        name, weights = result.provenance.model, result.provenance.weights_sha256
        self._compare(name, self._seen.setdefault(name, weights), weights)

    def _compare(self, name: str, before: str | None, now: str | None) -> None:
        if before != now:
            change = f"from {(before or 'none')[:12]} to {(now or 'none')[:12]}"
            raise ValueError(f"the weights of the model {name} have changed, {change}; {self._advice}")
