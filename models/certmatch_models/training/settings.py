from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSettings:
    steps: int = 2000
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    seed: int = 0
    batch_points: int = 96  # a batch takes pairs until each side has about that many points
    sets_per_step: int = 0  # how many data sets give a batch to each step, in turn; 0 is all
    sigma: float = 8.0  # each pair's keypoint noise is uniform up to this, in pixels of the 256 frame
    correlation: float = 0.2  # likewise
    copies: int = 2  # CR-OSRS's n
    similarity_weight: float = 0.01  # CR-OSRS's beta
    node_dropout: float = 0.4  # share of batches in which one view loses points
    partial_share: float = 0.3  # share of batches with stray points on both sides
    in_between_share: float = 0.0  # share of batches with further points, between neighbouring labels
    misread_share: float = 0.0  # share of pairs with features read beside their points, so layout must decide
    tilt: float = 0.0  # degrees by which some objects' points are rotated, their features staying as they are
    corrupted: float = 0.0  # share of labels spoiled on purpose, to study label noise
