"""The engine as scheduling sees it."""

from dataclasses import astuple

import torch

from certmatch.request import JobRequest
from certmatch_models.devices.selection import fault_of
from certmatch_worker import RELEASE
from certmatch_worker.engine.decoding import Decoded, LatestViews, decode
from certmatch_worker.engine.registry import ModelRegistry
from certmatch_worker.engine.run_job import Job, start_job

SAMPLES_A_THREAD_SECOND = 20_000  # of the quickest models, on ten points
READ_AHEAD_ON_A_GPU = 2  # on a CPU, decoding would only take a core from the job that runs


class Engine:
    def __init__(self, registry: ModelRegistry) -> None:
        self.registry, self.settings, self.device = (
            registry,
            registry.settings,
            torch.device(registry.loader.device),
        )
        is_gpu = self.device.type == "cuda"
        self.device_kind = torch.cuda.get_device_name(self.device) if is_gpu else self.device.type
        asked = self.settings.read_ahead
        self.read_ahead = READ_AHEAD_ON_A_GPU * is_gpu if asked is None else asked
        self._latest = LatestViews()

    def signatures(self) -> dict[str, dict[str, str | None]]:
        return {
            name: {
                "the model's weights": loaded.model.weights_hash,
                "its backbone": loaded.backbone.file_hash if loaded.backbone else None,
                "its default noise": str(astuple(loaded.model.description.noise)),
                "its precision": loaded.backbone.precision if loaded.backbone else None,
                "the plug-in": self.registry.entries[name].plug_in,
                "the kind of device": self.device_kind,
                "the release": RELEASE,
            }
            for name, loaded in self.registry.loaded.copy().items()
        }

    def decode(self, request: JobRequest) -> Decoded:
        return decode(request, self.registry.loaded[request.model or ""], self._latest)

    def is_plainly_long(self, samples: int) -> bool:
        return self.device.type == "cpu" and samples > SAMPLES_A_THREAD_SECOND * torch.get_num_threads()

    def start(self, decoded: Decoded) -> Job:
        return start_job(decoded, decoded.request.model or "", self.registry)

    def device_works(self) -> bool:
        return fault_of(str(self.device)) is None
