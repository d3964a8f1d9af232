from certmatch_worker.settings import Settings


def limit_threads(settings: Settings) -> None:
    """The count is global, so only a process of our own sets it: never the engine, which is a library."""
    if settings.threads:
        import torch

        torch.set_num_threads(settings.threads)
