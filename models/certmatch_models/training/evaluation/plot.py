from pathlib import Path

from matplotlib.figure import Figure


def plot_certified_accuracy(curves: dict[str, list[float]], title: str, path: Path) -> None:
    """`curves` is the entry of that name in `certified_scores`."""
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axis = figure.subplots()
    for kind, style in (("lower", "solid"), ("volume", "dashed"), ("upper", "dotted")):
        label = "lower (the guarantee)" if kind == "lower" else kind
        axis.plot(curves["radius"], curves[kind], linestyle=style, drawstyle="steps-pre", label=label)
    axis.set(xlabel="radius, px of 256", ylabel="certified accuracy", ylim=(0, 1.02), xlim=(0, None))
    axis.set_title(title, parse_math=False)
    axis.grid(alpha=0.3)
    axis.legend()
    figure.savefig(path, dpi=110)
