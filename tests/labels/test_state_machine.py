"""Random edits, runs, interruptions and changes of format, beside a plain record of what a person did."""

import random
from pathlib import Path

import pytest

from tests.labels.helpers import OUTPUTS, TRUTH, move, points_in, write


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_a_persons_points_change_only_by_a_persons_edit(again, estimator, seed):
    rng, path = random.Random(seed), OUTPUTS[seed % 4]
    own = {("0.png", index): at for index, at in enumerate(TRUTH[0])}
    write(path, [0])

    def runs(out, *flags, stop_after=None):
        def interrupt():
            if len(estimator.requests) == stop_after:
                raise KeyboardInterrupt

        estimator.before_each = interrupt
        again(path, out, *flags, code=(0, 130))
        if estimator.requests:
            by_image = {name: [own.get((name, index)) for index in range(5)] for name, _ in own}
            assert sorted(map(str, estimator.templates)) == sorted(
                str(one) for one in by_image.values() if any(one)
            )

    for step in range(25):
        action, objects = (
            rng.choice(["move", "move", "delete", "accept", "run", "stop", "convert"]),
            points_in(path),
        )
        place, index = rng.randrange(len(objects)), rng.randrange(5)
        name, points = objects[place]
        if action == "move":
            own[name, index] = [rng.randrange(40, 290) + 0.125, rng.randrange(10, 250) + 0.125]
            move(path, place, index, own[name, index])
        elif action == "delete" and points[index] and sum(map(bool, points)) > 2:
            own[name, index] = None
            move(path, place, index, None)
        elif action == "accept":
            own |= {(name, index): at for index, at in enumerate(points)}
            runs(path, "--accept", name)
        elif action == "stop":
            runs(path, "--tolerance", step + 1, stop_after=rng.randrange(3))
        elif action == "convert":
            Path(f"round{step}").mkdir()
            runs(out := f"round{step}/{rng.choice(OUTPUTS)}")
            path = out
        elif action == "run":
            runs(path)
            content = Path(path).read_bytes()
            runs(path)
            assert not estimator.requests and Path(path).read_bytes() == content

        now = points_in(path)
        assert len(dict(now)) == len(now) >= len(objects)
        assert {key: dict(now)[key[0]][key[1]] for key in own} == own
