from argparse import Namespace

from certmatch.cli import ERROR
from certmatch_app.doctor.device import check_device, check_versions
from certmatch_app.doctor.models import check_models
from certmatch_app.doctor.store import check_store
from certmatch_worker.own_process import limit_threads
from certmatch_worker.settings import Settings

CHECKS = {
    "Versions": check_versions,
    "Device": check_device,
    "Models": check_models,
    "Store and workers": check_store,
}


def run(arguments: Namespace) -> int:
    settings, faults = Settings(), 0
    limit_threads(settings)
    for title, check in CHECKS.items():
        print(title, flush=True)
        try:
            for finding in check(settings):
                print(f"  {'PROBLEM: ' * finding.is_fault}{finding.text}", flush=True)
                faults += finding.is_fault
        except Exception as error:  # one broken part must not hide the others
            print(f"  PROBLEM: this check itself failed, with {type(error).__name__}: {error}")
            faults += 1
    print(f"\nProblems: {faults}." if faults else "\nNothing is wrong.")
    return ERROR if faults else 0
