from argparse import Namespace

from certmatch_worker.jobs.lifecycle import Jobs
from certmatch_worker.jobs.store import StoreUnavailable
from certmatch_worker.settings import MEGABYTE, Settings, owner_of
from certmatch_worker.stores import open_jobs


def run(arguments: Namespace) -> None:
    jobs = open_jobs(Settings())
    try:
        print(_purged(jobs, arguments.purge) if arguments.purge else _listing(jobs))
    except StoreUnavailable as error:
        raise ValueError(f"the job store cannot be used: {error}") from None


def _listing(jobs: Jobs) -> str:
    """Keys are named by their place in the setting, and never shown."""
    settings, sizes = jobs.settings, jobs.store.usage().size
    owners = [settings.owners_by_hash[owner_of(key.encode())] for key in settings.api_keys]
    lines = [f"{'owner':64}  {'jobs':>6}  {'images':>6}  {'MB':>7}  key"]
    for owner in dict.fromkeys([*owners, *settings.owners, *sizes]):
        job_ids, image_ids = jobs.store.ids_of(owner)
        places = ", ".join(f"number {place}" for place, one in enumerate(owners, 1) if one == owner)
        key = places or ("none needed" if owner in settings.owners else "gone")
        lines.append(
            f"{owner:64}  {len(job_ids):6}  {len(image_ids):6}  {sizes[owner] / MEGABYTE:7.1f}  {key}"
        )
    return "\n".join(lines)


def _purged(jobs: Jobs, owner: str) -> str:
    if owner in jobs.settings.owners:
        raise ValueError("that owner is still served; take its key out of CERTMATCH_API_KEYS first")
    if not any(counts := jobs.purge(owner)):
        raise ValueError("nothing is stored for that owner; `certmatch keys` lists them")
    return "Deleted {} jobs and {} stored images.".format(*counts)
