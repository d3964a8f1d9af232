"""Every speed and memory row, from one run. Ten points a side and 100 + 1,000 samples, unless said."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import gpu_speed, sampling_speed, service_speed
from benchmarks.bench import Bench
from benchmarks.release import Release
from benchmarks.report import print_hardware


def main() -> None:
    bench = Bench("cpu")
    print_hardware()
    print(f"The backbone runs in {bench.matcher.backbone.precision} on this CPU.")
    with TemporaryDirectory() as folder:
        release = Release(Path(folder))
        service_speed.one_job(bench, release)
        sampling_speed.beside_the_release(bench, release)
    sampling_speed.beside_other_ways(bench)
    service_speed.two_workers()
    service_speed.cost_of_a_job()
    gpu_speed.on_a_gpu()


if __name__ == "__main__":
    main()
