import csv
import json

import numpy as np
import pytest
import tifffile
import xarray
import zarr

import tiledseg
from tests import scenes
from tiledseg.cli.main import main


@pytest.mark.parametrize(("growth", "offset", "time"), [(0, 0, 0), (4, 100, 0), (3, 1000, 6)])
def test_growth_shows_and_bleaching_does_not(growth, offset, time, tmp_path):
    movie, truth = scenes.colonies(growth, offset)
    result = tiledseg.segment(movie, scenes.colony_strokes(time), axes="tyx", time="all")
    areas = [area for area in result.save(tmp_path / "a.csv") if area.label.name == "Colony"]
    assert [area.time for area in areas] == list(range(8))
    np.testing.assert_allclose([area.pixels for area in areas], (truth == 2).sum(axis=(1, 2)), 0.1)


def test_a_dropped_frame_is_background_and_misleads_no_other():
    movie, truth = scenes.colonies(2)
    movie[3], truth[3] = 0, 1
    labels = tiledseg.segment(movie, scenes.colony_strokes(0), axes="tyx", time="all").labels
    np.testing.assert_allclose((labels == 1).sum(axis=(1, 2)), (truth == 2).sum(axis=(1, 2)), 0.1)


def test_a_class_that_disperses_is_not_taken_for_bleaching():
    rng, (y, x) = np.random.default_rng(0), np.indices((200, 300))
    spots = np.hypot(y % 100 - 50, x % 100 - 50) < 14
    cytoplasm = 200 + 100 * np.sin(y / 23) * np.sin(x / 17)
    movie = rng.poisson(cytoplasm + spots * 1000 * 0.6 ** np.arange(8)[:, None, None]).astype("u2")
    labels = tiledseg.segment(movie, scenes.colony_strokes(0), axes="tyx", time="all").labels
    areas = (labels == 1).sum(axis=(1, 2)).compute()
    assert areas[0] == pytest.approx(spots.sum(), 0.1)
    assert areas[-1] < 0.1 * areas[0]


def test_every_output_has_the_time_axis(tmp_path):
    movie, truth = scenes.colonies(3)
    mask = (
        truth
        * (np.random.default_rng(0).random(truth.shape) < 0.005)
        * (np.arange(8) == 1)[:, None, None]
    )
    image = xarray.DataArray(movie, {"time": 10 * np.arange(8)}, ("time", "y", "x"))
    result = tiledseg.segment(image, mask, time="3-5", min_area=9)
    assert result.probabilities.dims == ("time", "class", "y", "x")
    assert result.labels.time.values.tolist() == [30, 40, 50]
    paths = [tmp_path / f"a.{suffix}" for suffix in ("zarr", "tif", "geojson", "jpg")]
    result.save(*paths, probabilities=tmp_path / "p.zarr", instances=tmp_path / "o.csv")
    np.testing.assert_array_equal(zarr.open(paths[0] / "0"), result.labels)
    np.testing.assert_array_equal(tifffile.imread(paths[1]), result.labels)
    np.testing.assert_array_equal(zarr.open(tmp_path / "p.zarr/0"), result.probabilities)
    assert {f["geometry"]["plane"]["t"] for f in json.loads(paths[2].read_text())["features"]} == {
        3,
        4,
        5,
    }
    rows = csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    assert [row["time"] for row in rows if row["name"] == "2"] == [
        t for t in "345" for _ in range(6)
    ]
    for scored in (result, *paths[:2]):
        scores = tiledseg.evaluate(scored, truth)
        assert (scores.confusion.sum(), scores.mean_iou > 0.95) == (truth[3:6].size, True)


def test_a_mask_without_time_is_refused():
    movie, truth = scenes.colonies(0)
    with pytest.raises(tiledseg.InputError, match="which frame"):
        tiledseg.segment(movie, truth[0], axes="tyx", time="all")


def test_frames_of_one_file_do_not_collide_in_apply(tmp_path):
    movie, truth = scenes.colonies(3)
    tifffile.imwrite(path := tmp_path / "m.tif", movie, imagej=True, metadata={"axes": "TYX"})
    tiledseg.train([(path, scenes.colony_strokes(0))], time=0).save(tmp_path / "model")
    for time in ("0", "1", "all"):
        words = [
            "apply",
            tmp_path / "model",
            path,
            "-o",
            tmp_path / "out",
            "--time",
            time,
            "--instances",
            "csv",
        ]
        assert main(list(map(str, words))) == 0
    rows = list(csv.DictReader((tmp_path / "out/cohort.csv").read_text().splitlines()))
    assert {row["image"] for row in rows} == {"m", "m.t0", "m.t1"}
    found = [int(row["pixels"]) for row in rows if (row["image"], row["name"]) == ("m", "Colony")]
    np.testing.assert_allclose(found, (truth == 2).sum(axis=(1, 2)), 0.1)
    assert (tmp_path / "out/m.t1.instances.csv").exists()


@pytest.mark.parametrize("time", ["all", [0]])
def test_a_movie_of_one_frame_equals_that_frame(scene, labels, time):
    movie = tiledseg.segment(scene.image[None], scene.scribbles[None], axes="tyxc", time=time)
    np.testing.assert_array_equal(movie.labels, labels[None])
