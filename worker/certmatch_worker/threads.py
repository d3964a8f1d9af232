from certmatch_worker.settings import Settings


def limit_threads(settings: Settings) -> int:
    """The count is global, so only a process of our own sets it: never the engine, which is a library."""
    import torch

    if settings.threads:
        torch.set_num_threads(settings.threads)
    return torch.get_num_threads()
