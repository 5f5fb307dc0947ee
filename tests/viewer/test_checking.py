import numpy as np
import pytest

import tiledseg
from tests import scenes
from tiledseg.results.result import labelled_image
from tiledseg.viewer.checking import Checking
from tiledseg.viewer.events import Judged


@pytest.mark.parametrize(("answers", "has_region"), [(17, False), (50, False), (100, True)])
def test_the_running_estimate_is_that_of_the_export(answers, has_region, tmp_path):
    scene = scenes.halves((200, 300))
    result = tiledseg.segment(scene.image, scene.scribbles)
    checking = Checking(str(tmp_path / "checks.geojson"))
    checking.begin(result.sample(200))
    checking.version()
    rng = np.random.default_rng(answers)
    for point in checking.points[:answers]:
        checking.answer(*point.key, rng.choice([entry.name for entry in result.classes]).item())
    region = scenes.feature("Polygon", [scenes.rectangle(100, 0, 290, 200)], "Part")
    final = result.refined(checks=checking.location, regions=[region] if has_region else None)
    judged = Judged.of(labelled_image(final)) if has_region else Judged()
    running = checking.so_far(result.classes, judged).areas
    for one, other in zip(running, final.checked().areas, strict=True):
        np.testing.assert_allclose(one.estimated_percent, other.estimated_percent)
