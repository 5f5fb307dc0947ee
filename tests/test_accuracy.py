"""The headline accuracy must not fall: on the evaluation images, and on generated scenes."""

import numpy as np
import pytest

import tiledseg
from benchmarks.cases import axes_of, load_cases, mean_iou
from benchmarks.generated import scene
from benchmarks.learning import regret

SLACK = 0.01  # Another CPU or library version moves a set's score by less.
RECORDED = {
    ("classes", "aerial"): 0.682,
    ("classes", "em-vnc"): 0.576,
    ("classes", "fluo-nuclei"): 0.919,
    ("classes", "histo-glas"): 0.721,
    ("classes", "histo-glomeruli"): 0.693,
    ("classes", "histo-nuclei"): 0.712,
    ("classes", "human-cardiac-mri"): 0.612,
    ("classes", "ihc-ki67"): 0.818,
    ("classes", "inst-dic-hela"): 0.700,
    ("classes", "inst-he-nuclei"): 0.836,
    ("classes", "inst-phase-hela"): 0.818,
    ("classes", "retina"): 0.664,
    ("classes", "sem-coating"): 0.883,
    ("classes", "sem-myelin"): 0.491,
    ("objects", "bsds"): 0.762,
    ("objects", "grabcut-sparse"): 0.834,
}
RECORDED_ON_SCENES = 0.939


def score(case, **options):
    result = tiledseg.segment(case.image, case.scribbles, axes=axes_of(case.image), **options)
    return mean_iou(np.asarray(result.labels), case.scribbles, case.truth)


@pytest.mark.system
@pytest.mark.parametrize(("mode", "name"), RECORDED)
def test_each_set_keeps_its_score(mode, name, data):
    scores = [score(case, mode=mode) for case in load_cases(mode, name)]
    assert np.mean(scores) > RECORDED[mode, name] - SLACK


def test_generated_scenes_keep_their_score():
    assert np.mean([score(scene(seed)) for seed in range(24)]) > RECORDED_ON_SCENES - SLACK


def test_no_simple_classifier_is_far_ahead_on_any_layout_or_signal():
    regrets = np.array([regret(seed) for seed in range(100, 120)])
    assert regrets.max() < 0.15
    assert np.mean(regrets > 0.05) <= 0.1
