"""What twenty labelled images give, by the commands that a user would run. `benchmarks.trust` prints it."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cluster import COMMAND
from benchmarks.data import dataset, write_subset
from benchmarks.matchers import named, registry
from benchmarks.report import seconds
from benchmarks.scores import accuracy
from certmatch_models.catalogue.checkpoint import read_description
from certmatch_models.training.datasets.layouts import Dataset
from certmatch_models.training.datasets.protocols import class_pairs
from certmatch_models.training.held_out import not_trained_on

LABELLED = 20


def twenty_bees() -> None:
    bees = dataset("bees").instances("test")
    bees = [bees[i] for i in np.random.default_rng(0).permutation(len(bees))]
    others = class_pairs(Dataset("bees", {"test": bees[LABELLED:]}), per_class=100)
    with TemporaryDirectory() as folder:
        data = write_subset("bees", bees[:LABELLED], Path(folder, "bees.json"))
        out = f"{folder}/mine.safetensors"
        command = [COMMAND, "train", "--from", "otgm", "--data", str(data), "--out", out]
        no_cached_features = os.environ | {"CERTMATCH_CACHE_DIR": folder}
        print(flush=True)
        taken = seconds(lambda: subprocess.run(command, env=no_cached_features, check=True))
        before, after = (100 * accuracy(named(name), others) for name in ("otgm", out))
    print(f"Twenty bees, in {taken:.0f} s: {before:.1f} % before and {after:.1f} % after, on the other bees")


def sigma_in_five_orders() -> None:
    """Each order has a seed of its own too, since `calibrate` sorts a file before it draws from it."""
    birds, sigmas = dataset("birds"), []
    fresh = not_trained_on(registry().read("otgm").description.training, birds, birds.instances("test"))
    chosen = [fresh[i] for i in np.random.default_rng(0).permutation(len(fresh))[:LABELLED]]
    for seed in range(5):
        with TemporaryDirectory() as folder:
            order = [chosen[i] for i in np.random.default_rng(seed).permutation(LABELLED)]
            data = write_subset("birds", order, Path(folder, "birds.json"))
            out = Path(folder, "out.safetensors")
            flags = ["--data", str(data), "--out", str(out), "--seed", str(seed), "--dense"]
            printed = subprocess.check_output([COMMAND, "calibrate", "otgm", *flags], text=True)
            sigmas.append(read_description(out).noise.sigmas[0] if "Stored" in printed else np.nan)
    spread = np.max(sigmas) / np.min(sigmas)
    print(f"\nSigma from twenty birds, in five orders: {sigmas}, within {spread:.2f} times")
