import json
import sys
from argparse import Namespace
from statistics import mean

from certmatch.outputs import replacing
from certmatch_app.training.labelled_data import certify_sample, load_model
from certmatch_models.training.datasets.layouts import read_dataset
from certmatch_models.training.datasets.protocols import class_pairs
from certmatch_models.training.evaluation.plot import plot_certified_accuracy
from certmatch_models.training.evaluation.scores import certified_scores, class_accuracies
from certmatch_models.training.held_out import digests, trained_on


def run(arguments: Namespace) -> None:
    datasets, loaded = [read_dataset(source) for source in arguments.data], load_model(arguments.model)
    model, matcher = loaded.model, loaded.matcher
    for dataset in datasets:
        scored = dataset.instances(arguments.split)
        if known := digests(trained_on(model.description.training, dataset, scored)):
            print(
                f"Warning: {model.name} trained on {len(known)} of the {len(digests(scored))} photos scored "
                f"from {dataset.name}, so these figures flatter it.",
                file=sys.stderr,
            )
    scores = certified_scores(certify_sample(arguments, loaded))
    pairs = [
        pair
        for one in datasets
        for pair in class_pairs(one, arguments.split, arguments.per_class, arguments.seed)
    ]
    by_class = class_accuracies(matcher, pairs)
    scores = {
        "model": model.name,
        "accuracy": mean(by_class.values()),
        "accuracy_by_class": by_class,
        **scores,
    }

    rows = {f"accuracy on {len(pairs)} pairs": scores["accuracy"]}
    rows |= {f"  {category}": value for category, value in by_class.items()}
    rows |= {f"certified accuracy at {r} px": value for r, value in scores["certified_accuracy"].items()}
    rows["mean lower radius, px"] = scores["mean_lower_radius"]
    rows |= {f"ACR, {kind}": value for kind, value in scores["acr"].items()}
    rows["matches certified and right"] = scores["matches_certified_and_right"]
    rows |= {f"sampled size at {width} sigma": value for width, value in scores["sampled_size"].items()}
    print(f"{model.name}, {scores['pairs']} pairs certified")
    for name, value in rows.items():
        print(f"{name:36}{value:10.4f}")
    if arguments.json:
        with replacing(arguments.json) as file:
            json.dump(scores, file, indent=1)
    if arguments.plot:
        plot_certified_accuracy(scores["curves"], model.name, arguments.plot)
