"""What a process of our own does with its threads."""

import subprocess
import sys

import torch

from certmatch_models.devices import threads

LIMITED = """
import cv2, threadpoolctl
from certmatch_worker.own_process import limit_threads
from certmatch_worker.settings import Settings
for count in 3, 1:
    ours = limit_threads(Settings(threads=count))
    pools = [one for one in threadpoolctl.threadpool_info() if one.get("threading_layer") != "disabled"]
    print({ours, cv2.getNumThreads(), *(one["num_threads"] for one in pools)})
"""


def test_the_setting_limits_torch_opencv_and_every_blas():
    printed = subprocess.run(
        [sys.executable, "-c", LIMITED], capture_output=True, text=True, check=True
    ).stdout
    assert printed.split() == ["{3}", "{1}"]


def test_each_thread_takes_its_own_images_and_the_setting_is_restored(monkeypatch):
    before, batch = torch.get_num_threads(), torch.arange(5)[:, None]

    def work(some):
        return torch.cat([some, torch.full_like(some, torch.get_num_threads())], dim=1)

    try:
        torch.set_num_threads(2)
        for allowed, count in (False, 2), (True, 1):
            monkeypatch.setattr(threads, "may_set_threads", allowed)
            assert threads.split_over_threads(work, batch).tolist() == [[one, count] for one in range(5)]
            assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)
