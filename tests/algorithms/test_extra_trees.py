import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from tiledseg.algorithms.extra_trees import tree_votes


def test_votes_are_as_close_to_scikit_learns_as_its_own_are():
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 1500, p=[0.7, 0.2, 0.1])
    examples = rng.normal(size=(1500, 12)) + 1.5 * np.eye(12)[classes]
    queries = rng.normal(size=(2000, 12))
    few, many = (
        ExtraTreesClassifier(count, max_features=6, class_weight="balanced", random_state=count)
        .fit(examples, classes)
        .predict_proba(queries)
        for count in (40, 300)
    )
    assert (
        np.abs(tree_votes(examples, classes, queries) - many).mean()
        < 1.1 * np.abs(few - many).mean()
    )


def test_examples_that_cannot_be_told_apart_share_the_vote():
    votes = tree_votes(np.ones((4, 3)), np.array([0, 0, 0, 1]), np.zeros((2, 3)))
    np.testing.assert_allclose(votes, 0.5)
