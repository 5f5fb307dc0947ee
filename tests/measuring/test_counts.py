"""Counts of generated discs, whatever their sizes and wherever regions and tiles cut them."""

import numpy as np
import pytest
import shapely
from scipy import ndimage

import tiledseg
from tests import scenes
from tiledseg.algorithms.cells.specks import start_of_tail
from tiledseg.measuring import population

NAMES = {"Background*": 1, "Disc": 2}

pytestmark = pytest.mark.usefixtures("small_tiles")


def scattered(shape, radii, seed):
    """Return the centres of discs or balls that lie apart, and the radii that found room."""
    rng = np.random.default_rng(seed)
    centres, placed = np.empty((0, len(shape))), np.empty(0)
    for radius in radii:
        for centre in rng.uniform(radius + 2, np.subtract(shape, radius + 2), (20, len(shape))):
            if (np.linalg.norm(centres - centre, axis=1) > placed + radius + 4).all():
                centres, placed = np.vstack([centres, centre]), np.append(placed, radius)
                break
    return centres, placed


def drawn(shape, centres, radii):
    mask = np.zeros(shape, bool)
    for centre, radius in zip(centres, radii, strict=True):
        window = tuple(slice(int(at - radius), int(at + radius) + 2) for at in centre)
        squares = sum((along - at) ** 2 for along, at in zip(np.ogrid[window], centre, strict=True))
        mask[window] |= squares < radius**2
    return mask


def segmented(mask, image=None, **options):
    is_drawn = np.random.default_rng(0).random(mask.shape) < 3000 / mask.size
    strokes = np.where(is_drawn, 1 + mask, 0).astype("u1")
    image = 100 * mask.astype("u1") if image is None else image
    return tiledseg.segment(image, strokes, classes=NAMES, axes="zyx"[-mask.ndim :], **options)


def region(area, name):
    return scenes.feature("Polygon", [list(area.exterior.coords)], name)


def centres_in(area, mask):
    """Return how many of a mask's components have the pixel at their centroid in an area."""
    ids, count = ndimage.label(mask)
    centres = np.floor(np.add(ndimage.center_of_mass(mask, ids, range(1, count + 1)), 0.5)) + 0.5
    return shapely.intersects_xy(area, centres[:, -1], centres[:, -2]).sum()


@pytest.mark.parametrize("split", [None, "Disc"])
@pytest.mark.parametrize(
    ("shape", "seed"), [((700, 2400), 0), ((700, 2400), 1), ((40, 150, 330), 2)]
)
def test_a_region_counts_the_objects_whose_centres_it_holds(shape, seed, split):
    radii = np.random.default_rng(seed).uniform(6, 12, 2500 if len(shape) == 2 else 200)
    mask = drawn(shape, *scattered(shape, radii, seed))
    areas = {
        "Round": shapely.Point(60, 70).buffer(47.3),
        "Narrow": shapely.box(120, 10, 126, shape[-2] - 10),
        "Beside it": shapely.box(130, 10, 170, shape[-2] - 10),
        "To a seam": shapely.box(200, 0, 256 if len(shape) == 3 else 512, shape[-2] - 40),
    }
    result = segmented(mask, regions=[region(area, name) for name, area in areas.items()])
    found = result.instances(split)
    expected = {name: centres_in(area, mask) for name, area in areas.items()}
    assert {name: (found["region"] == name).sum() for name in areas} == expected
    ids = np.asarray(found.ids)
    assert not ids[np.asarray(result.labels) == 1].any()
    assert np.bincount(ids.ravel())[1:].tolist() == found["pixels"].tolist()
    numbers, firsts = np.unique(ids, return_index=True)
    assert numbers[1:].tolist() == found["id"].tolist() == list(range(1, len(found) + 1))
    assert (np.diff(firsts[1:]) > 0).all()


def assert_same_rows(found, whole, is_wanted):
    """Compare all but the ids, the regions and `touches_edge`."""
    for column in set(whole.table) - {"id", "name", "touches_edge"}:
        np.testing.assert_allclose(found[column], whole[column][is_wanted], 1e-6, err_msg=column)


@pytest.mark.parametrize(
    ("form", "seed", "split"), [("polygons", 0, None), ("raster", 1, "Disc"), ("margin", 2, "Disc")]
)
def test_regions_only_choose_among_the_objects_of_the_whole_image(form, seed, split):
    shape = (700, 1150)
    rng = np.random.default_rng(seed)
    centres, radii = scattered(shape, rng.choice([4, 12, 13], 900), seed)
    mask = drawn(shape, centres, radii) & ~drawn(shape, centres[radii > 12], radii[radii > 12] - 9)
    areas = {
        "Round": shapely.Point(100, 170).buffer(87.3),
        "Narrow": shapely.box(220, 10, 226, 690),
        "Beyond a gap": shapely.box(228, 10, 270, 690),
        "To the seams": shapely.box(300, 0, 512, 512),
    }
    y, x = np.indices(shape) + 0.5
    raster = sum(n * shapely.intersects_xy(one, x, y) for n, one in enumerate(areas.values(), 1))
    options = {"regions": [region(area, name) for name, area in areas.items()]}
    if form == "raster":
        options = {"regions": raster.astype("u1")}
    if form == "margin":
        options["margin"] = {"Round": 20}
    cleanup = {"min_area": {"Disc": 380}, "fill_holes": 70}
    whole = segmented(mask, **cleanup)
    result = whole.refined(**options)
    labels = np.asarray(result.labels)
    np.testing.assert_array_equal(labels, np.where(labels > 0, whole.labels, 0))

    every, found = whole.instances(split, ring=5), result.instances(split, ring=5)
    pixels = [np.floor(every[axis] + 0.5).astype(int) for axis in "yx"]
    assert len(found) > 80
    assert_same_rows(found, every, labels[*pixels] > 0)
    names = np.array(["Round margin", *(areas if form != "raster" else "1234")])
    assert found["region"].tolist() == names[raster[*pixels][labels[*pixels] > 0]].tolist()


def test_objects_are_seen_beyond_an_index_for_the_regions_and_in_each_frame(tmp_path):
    shape = (600, 2600)
    masks = [drawn(shape, *scattered(shape, [radius] * 200, radius)) for radius in (45, 30)]
    area = shapely.box(100, 50, 470, 480)
    regions = [region(area, "Box")]
    result = segmented(masks[0], regions=regions, min_area=20)
    (_, discs) = result.save(tmp_path / "a.csv", instances=tmp_path / "b.csv")
    assert discs.count == centres_in(area, masks[0])

    model = tiledseg.train([(100 * masks[0].astype("u1"), 1 + masks[0] * 1)], classes=NAMES)
    movie = model.apply(100 * np.array(masks, "u1"), axes="tyx", time="all", regions=regions)
    counts = np.bincount(movie.instances()["time"])
    assert counts.tolist() == [centres_in(area, mask) for mask in masks]


@pytest.mark.parametrize("tile", [1, None])
def test_the_clean_up_follows_what_the_regions_cut_beyond_their_index(tile, tmp_path):
    mask = np.zeros((300, 2600), bool)
    mask[50:70, 100:2300] = mask[150:170, 100:1900] = True
    regions = [region(shapely.box(50, 20, 200, 280), "Box")]
    result = segmented(mask, regions=regions, min_area={"Disc": 40_000}, tile=tile)
    (_, discs) = result.save(tmp_path / "a.csv")
    assert discs.pixels == (np.asarray(result.labels) == 2).sum() == 20 * 100


def test_an_object_that_reaches_far_beyond_the_regions_is_seen_whole():
    mask = drawn((900, 2600), [(450, 480), (450, 1900)], [400, 400])
    regions = [
        region(shapely.box(1800, 300, 2000, 600), "A"),
        region(shapely.box(0, 0, 200, 900), "B"),
    ]
    found = segmented(mask, regions=regions).instances("Disc")
    assert found["region"].tolist() == ["A"]
    assert found["pixels"][0] == pytest.approx(mask.sum() / 2, rel=0.01)


def test_each_part_of_a_tissue_in_the_regions_is_an_object():
    tissue = np.zeros((900, 1200), bool)
    tissue[:, :700] = True
    areas = {
        "Within": shapely.box(500, 100, 600, 200),
        "On its edge": shapely.box(690, 100, 800, 200),
    }
    found = segmented(
        tissue, regions=[region(one, name) for name, one in areas.items()]
    ).instances()
    assert found["region"].tolist() == list(areas)
    assert found["pixels"].tolist() == [100 * 100, 100 * 10]
    assert found["touches_edge"].all()


@pytest.mark.parametrize(
    ("shape", "radius"),
    [
        ((1100, 1100), 40),
        ((1700, 1700), 120),
        ((2900, 2900), 300),
        ((180,) * 3, 25),
    ],
)
def test_large_objects_are_parted_wherever_tiles_meet(shape, radius):
    middles, _ = scattered(shape, [1.7 * radius] * 30, seed=radius)
    offsets = np.random.default_rng(radius).normal(size=middles.shape)
    offsets *= 0.7 * radius / np.linalg.norm(offsets, axis=1, keepdims=True)
    centres = np.vstack([middles + offsets, (middles - offsets)[1:]])  # Pairs, and one alone.
    mask = drawn(shape, centres, [radius] * len(centres))
    result = segmented(mask, min_area=0)
    found = result.instances("Disc")
    assert len(found) == len(centres)
    assert found["pixels"].sum() == (np.asarray(result.labels) == 2).sum()
    assert found["pixels"].min() > 0.85 * found["pixels"].max()


def test_objects_that_are_too_large_to_part_are_refused(monkeypatch):
    monkeypatch.setattr(population, "_MOST_SEEN", 500**2)
    result = segmented(drawn((600, 600), [(300, 300)], [100]))
    with pytest.raises(tiledseg.InputError, match=r"radius of about 100 pixels.*coarser"):
        result.instances("Disc")


@pytest.mark.parametrize(("spread", "seed"), [(0.35, 0), (0.5, 1), (0.7, 2), (0.9, 3), (1.1, 4)])
def test_the_small_among_particles_of_all_sizes_are_no_specks(spread, seed):
    radii = np.random.default_rng(seed).lognormal(np.log(8), spread, 400).clip(2, 60)
    centres, radii = scattered((900, 900), radii, seed)
    found = segmented(drawn((900, 900), centres, radii)).instances("Disc")
    assert len(found) == pytest.approx(len(radii), rel=0.01)


def disc_sizes(rng, count, radius, spread):
    return np.ceil(np.pi * rng.lognormal(np.log(radius), spread, count) ** 2)


@pytest.mark.parametrize("noise", [0, 500])
def test_a_wide_peak_of_sizes_is_all_objects(noise):
    rng = np.random.default_rng(0)
    kept = []
    for _ in range(200):
        particles = disc_sizes(rng, 400, radius=10, spread=0.9)
        least = np.median(particles)
        parts = np.sort(np.r_[particles, rng.geometric(0.5, noise)])
        kept.append(np.mean(particles >= (start_of_tail(parts, least) or least)))
    assert np.mean(np.greater(kept, 0.9)) >= 0.98


@pytest.mark.parametrize(("radius", "spread"), [(0.7, 0.5), (3, 0.1), (4, 0.5)])
def test_noise_and_debris_are_no_tail_of_the_objects(radius, spread):
    rng = np.random.default_rng(0)
    starts = []
    for _ in range(200):
        parts = np.r_[disc_sizes(rng, 200, 20, 0.15), disc_sizes(rng, 100, radius, spread)]
        starts.append(start_of_tail(np.sort(parts), least=150))
    assert starts.count(None) >= 0.98 * len(starts)
