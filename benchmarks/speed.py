"""Every speed and memory row, from one run. Ten points a side and 100 + 1,000 samples, unless said."""

from benchmarks import gpu_speed, sampling_speed, service_speed
from benchmarks.bench import Bench
from benchmarks.report import print_hardware


def main() -> None:
    bench = Bench("cpu")
    print_hardware()
    print(f"The backbone runs in {bench.matcher.backbone.precision} on this CPU.")
    service_speed.one_job(bench)
    sampling_speed.beside_torch(bench)
    sampling_speed.beside_other_ways(bench)
    service_speed.two_workers()
    service_speed.cost_of_a_job()
    gpu_speed.on_a_gpu()


if __name__ == "__main__":
    main()
