import numpy as np
import pytest
import tifffile

import tiledseg
from tests import scenes

solvers = pytest.mark.parametrize("solver", ["guided", "published"])


def painted(mask, noise, colours=((40, 50, 60), (200, 120, 90))):
    grain = np.random.default_rng(0).normal(0, noise, (*mask.shape, len(colours[0])))
    return np.clip(np.array(colours)[mask.astype(int)] + grain, 0, 255).astype("u1")


def objects(image, scribbles, **options):
    return tiledseg.segment(image, scribbles, mode="objects", **options).labels.compute()


@solvers
@pytest.mark.parametrize(
    "colours", [((40,), (200,)), ((40, 50, 60), (200, 120, 90)), ((9,) * 6, (90,) * 6)]
)
def test_of_two_identical_discs_only_the_stroked_one(solver, colours):
    y, x = np.indices((300, 900))
    first, second = (np.hypot(y - 150, x - centre) < 90 for centre in (480, 760))
    scribbles = np.zeros(y.shape, "u1")
    scribbles[150, 470:490], scribbles[20, 20:100] = 2, 1
    labels = objects(painted(first | second, 3, colours), scribbles, solver=solver, axes="yxc")
    assert (labels[first] == 2).mean() > 0.99
    if solver == "guided":
        assert (labels[~first] == 2).sum() < 0.01 * first.sum()
    else:  # The paper's distances tie on the other disc: both classes must cross its rim.
        assert (labels[~first & ~second] == 2).sum() < 0.01 * first.sum()


def combs(width):
    truth = np.zeros((1200, 1700), "u1")
    truth[10:30, 10:-10], truth[-30:-10, 10:-10] = 1, 2
    for left in range(20, 1650, 60):
        truth[10:-60, left : left + width], truth[60:-10, left + 30 : left + 30 + width] = 1, 2
    return truth


@solvers
@pytest.mark.parametrize(
    ("width", "noise", "background"), [(12, 0, False), (4, 4, False), (12, 12, False), (8, 4, True)]
)
def test_interleaved_combs_from_one_dot_each(solver, width, noise, background):
    truth = combs(width)
    scribbles = np.zeros_like(truth)
    scribbles[20, 20], scribbles[-20, -20], scribbles[3, 3] = 1, 2, 3 * background
    labels = objects(painted(truth > 0, noise), scribbles, solver=solver, tile=512)
    assert (labels == truth)[truth > 0].mean() > 0.995


@solvers
def test_look_alikes_parted_by_a_faint_line(solver):
    line = np.zeros((400, 900), bool)
    line[:, 700:703] = True
    scribbles = np.zeros(line.shape, "u1")
    scribbles[200, 20:60], scribbles[100:140, 800] = 1, 2
    labels = objects(
        painted(line, 1.5, ((150, 140, 130), (130, 120, 110))), scribbles, solver=solver
    )
    assert (labels[:, :690] == 1).mean() > 0.99
    assert (labels[:, 710:] == 2).mean() > 0.99


@solvers
def test_a_tube_is_followed_through_a_volume(solver):
    z, y, x = np.indices((70, 80, 140))
    tubes = [np.hypot(y - row - 8 * np.sin(x / 15), z - 5 - x / 2.4) < 4 for row in (20, 55)]
    scribbles = np.zeros(z.shape, "u1")
    scribbles[5, 20, 0], scribbles[5, 55, 0], scribbles[5, 38, 60:] = 1, 2, 3
    labels = objects(painted(tubes[0] | tubes[1], 3)[..., 0], scribbles, solver=solver, axes="zyx")
    for value, tube in enumerate(tubes, 1):
        assert (labels[tube] == value).mean() > 0.97
        assert (labels[~tube] == value).sum() < 0.1 * tube.sum()


@solvers
def test_an_island_in_no_data_gets_a_class(solver):
    image = painted(np.indices((200, 700))[1] > 300, 2).astype("f4")
    image[:, 600:620] = np.nan
    scribbles = np.zeros((200, 700), "u1")
    scribbles[100, 100], scribbles[100, 400] = 1, 2
    np.testing.assert_array_equal(
        objects(image, scribbles, solver=solver) == 0, np.isnan(image[..., 0])
    )


@solvers
def test_the_same_labels_for_any_tile_and_on_a_cluster(scene, solver, tmp_path, request):
    expected = tiledseg.segment(
        scene.image, scene.scribbles, mode="objects", solver=solver, tile=4096
    )
    labels, confidence = expected.labels.compute(), expected.confidence.compute()
    assert 0 < confidence.min() <= confidence.max() <= 1
    request.getfixturevalue("client")
    np.testing.assert_array_equal(
        objects(scene.image, scene.scribbles, solver=solver, tile=512, index=tmp_path), labels
    )


def test_damage_and_changed_pixels_are_caught(workdir, cli, scene):
    command = "segment image.tif strokes.png --mode objects --index kept --overwrite -o"
    assert cli(f"{command} a.tif").status == 0
    result = tiledseg.open_index("kept").segment("strokes.png", mode="objects")
    next(workdir.glob("kept/forests/*/owners/0/1/1")).unlink()
    with pytest.raises(tiledseg.DamagedIndexError):
        result.labels.compute()
    assert cli(f"{command} b.tif").status == 0
    np.testing.assert_array_equal(tifffile.imread("a.tif"), tifffile.imread("b.tif"))
    tifffile.imwrite("image.tif", scene.image[::-1])
    with pytest.raises(tiledseg.StaleIndexError):
        result.labels.compute()


def test_forests_of_earlier_strokes_are_discarded_unless_in_use(tmp_path):
    scene = scenes.tissue((200, 200))
    index, scribbles = tiledseg.build_index(scene.image, tmp_path), scene.scribbles.copy()
    held = index.segment(scribbles, mode="objects")
    for column in range(5):
        scribbles[0, column] = 1
        index.segment(scribbles, mode="objects")
    assert len(list(tmp_path.glob("forests/*"))) == 3
    assert held.labels.compute().all()


def test_a_join_too_large_is_refused_before_any_work(workdir, cli, monkeypatch):
    monkeypatch.setattr("tiledseg.label.objects.memory_per_thread", lambda: 1000)
    before = scenes.files_in(workdir)
    outcome = cli("segment image.tif strokes.png --mode objects -o a.tif")
    assert (outcome.status, scenes.files_in(workdir)) == (2, before)
    assert "must join" in outcome.err
