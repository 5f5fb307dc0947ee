import numpy as np
import pytest

import tiledseg
from tests import scenes
from tiledseg.viewer.checking import Checking


@pytest.mark.parametrize("answers", [17, 23, 50])
def test_the_running_estimate_is_that_of_the_export(answers, tmp_path):
    scene = scenes.halves((200, 300))
    result = tiledseg.segment(scene.image, scene.scribbles)
    checking = Checking(str(tmp_path / "checks.geojson"))
    checking.begin(result.sample(200))
    checking.version()
    rng = np.random.default_rng(answers)
    for point in checking.points[:answers]:
        checking.answer(*point.key, rng.choice([entry.name for entry in result.classes]).item())
    running = checking.so_far(result.classes).areas
    final = result.refined(checks=checking.location).checked().areas
    for one, other in zip(running, final, strict=True):
        np.testing.assert_allclose(one.estimated_percent, other.estimated_percent)
