import json

import numpy as np
import pytest
import xarray
import zarr
from PIL import Image
from scipy import ndimage

import tiledseg
from tests import scenes
from tiledseg import InputError

UNSEEN = scenes.tissue((600, 700), seed=5)


@pytest.fixture(scope="module")
def model(scene):
    """Neither pair has all three classes, and their values differ."""
    other = scenes.tissue((600, 700), seed=1)
    names = dict(enumerate(["glass", "stroma", "tumour"], 1))

    def points(mask, *values):
        drawn = [(value, np.argwhere(mask == value)[:, ::-1].tolist()) for value in values]
        return [scenes.feature("MultiPoint", xy, names[value]) for value, xy in drawn]

    pairs = [
        (scene.image, points(scene.scribbles, 2, 3)),
        (other.image, points(other.scribbles, 1)),
    ]
    return tiledseg.train(pairs, spacing=[0.5])


def test_classes_are_joined_by_name_and_carry_to_another_image(model):
    assert [(c.name, c.value) for c in model.classes] == [
        ("glass", 1),
        ("stroma", 2),
        ("tumour", 3),
    ]
    assert len({c.colour for c in model.classes}) == 3
    result = model.apply(UNSEEN.image, spacing=[0.5])
    assert np.mean(result.labels.compute() == UNSEEN.truth) > 0.97
    far = result.unfamiliarity.compute() > 1
    assert result.unfamiliar_share == pytest.approx(far.mean())
    # No stroke lay on a border or deep in glass, but they covered the insides of the tissues.
    inside = ndimage.minimum_filter(UNSEEN.truth, 31) == ndimage.maximum_filter(UNSEEN.truth, 31)
    assert far[inside & (UNSEEN.truth > 1)].mean() < 0.02


def test_the_same_labels_after_saving_for_any_tile_and_on_a_cluster(model, tmp_path, request):
    expected = model.apply(UNSEEN.image, spacing=[0.5], tile=1024).labels.compute()
    model.save(tmp_path / "model")
    request.getfixturevalue("client")
    result = tiledseg.open_model(tmp_path / "model").apply(UNSEEN.image, spacing=[0.5], tile=512)
    np.testing.assert_array_equal(result.labels, expected)
    assert json.loads((tmp_path / "model/.zattrs").read_text())["tiledseg"]["format"] == 3
    np.testing.assert_array_equal(
        zarr.open(tmp_path / "model")["representatives"], model.representatives
    )


def test_a_damaged_model_is_refused(model, tmp_path):
    model.save(tmp_path / "model")
    with pytest.raises(InputError, match="exists"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", overwrite=True)
    (tmp_path / "model/scores/0.0").unlink()
    with pytest.raises(InputError, match="damaged"):
        tiledseg.open_model(tmp_path / "model")


def test_a_term_of_a_later_release_asks_for_an_upgrade(model, tmp_path):
    model.save(tmp_path / "model")
    path = tmp_path / "model/.zattrs"
    attributes = json.loads(path.read_text())
    attributes["tiledseg"]["terms"].append("future")
    path.write_text(json.dumps(attributes))
    with pytest.raises(InputError, match=r"the term 'future'.*upgrade tiledseg"):
        tiledseg.open_model(tmp_path / "model")


def test_an_image_is_resampled_to_the_models_resolution(model):
    finer = np.asarray(Image.fromarray(UNSEEN.image).resize((1400, 1200), Image.Resampling.LANCZOS))
    labels = model.apply(finer, spacing=[0.25]).labels.compute()
    assert np.mean(labels == UNSEEN.truth) > 0.96


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (UNSEEN.image[..., 0], {"spacing": [0.5]}, "has 1 channels, but the model is for 3"),
        (UNSEEN.image, {}, "spacing="),
        (UNSEEN.image, {"level": 1}, "the model fixes `level=`"),
    ],
    ids=["channels", "size", "level"],
)
def test_an_image_of_another_kind_is_refused(model, image, options, cause):
    with pytest.raises(InputError, match=cause):
        model.apply(image, **options)


@pytest.mark.parametrize(("dtype", "gain"), [("u2", 1), ("u2", 257), ("f4", 1 / 255)])
def test_a_picture_in_another_stored_type_gets_the_same_labels(model, dtype, gain):
    expected = model.apply(UNSEEN.image, spacing=[0.5]).labels
    stored = (UNSEEN.image * float(gain)).astype(dtype)
    assert np.mean(model.apply(stored, spacing=[0.5]).labels == expected) > 0.999


def test_ink_is_unfamiliar_and_suggested_and_gaps_are_not(model):
    inked = np.dstack([UNSEEN.image, np.full(UNSEEN.truth.shape, 255, np.uint8)])
    inked[300:380, 400:650, :3], inked[:100, :, 3] = (20, 110, 60), 0
    result = model.apply(inked, spacing=[0.5])
    assert (result.unfamiliarity[310:370, 410:640].compute() > 1).all()
    assert not result.labels[:100].compute().any()
    assert (inked[*result.places[0], :3] == (20, 110, 60)).all()


def test_one_class_in_all_is_refused():
    with pytest.raises(InputError, match="1 class in all"):
        tiledseg.train([(UNSEEN.image, UNSEEN.scribbles == 1)] * 2)


def test_a_model_of_volumes():
    planes = np.stack([scenes.halves(seed=seed).image[..., 1] for seed in range(12)])
    mask = np.zeros_like(planes)
    mask[5] = scenes.halves().scribbles
    result = tiledseg.train([(planes, mask)], axes="zyx").apply(planes[:7, :, ::-1], axes="zyx")
    assert np.mean(result.labels.compute() == scenes.halves().truth[:, ::-1]) > 0.99


def test_a_model_and_an_index_agree_on_their_own_image(scene):
    noisy = scene.image + np.random.default_rng(0).normal(0, 60, scene.image.shape)
    from_index = tiledseg.segment(noisy, scene.scribbles).labels.compute()
    from_model = tiledseg.train([(noisy, scene.scribbles)]).apply(noisy).labels.compute()
    # Only an index has the strokes at hand, and favours their class around them.
    far = ndimage.distance_transform_edt(scene.scribbles == 0) > 100
    assert np.mean(from_index[far] != from_model[far]) < 0.1 * np.mean(
        from_index[far] != scene.truth[far]
    )
    assert np.mean(from_index == from_model) > 0.997


@pytest.mark.parametrize(("gain", "offset"), [(0.6, 0), ((0.9, 0.75, 0.85), 25)])
@pytest.mark.parametrize("little_tissue", [False, True])
def test_a_model_adapts_to_stain_and_brightness(model, gain, offset, little_tissue):
    image, truth = UNSEEN.image, UNSEEN.truth
    if little_tissue:  # Nine tenths is one class, taken from a patch of it.
        y, x = np.unravel_index(
            ndimage.distance_transform_edt(np.pad(truth == 1, 1)).argmax(), np.add(truth.shape, 2)
        )
        patch = image[y - 17 : y + 15, x - 17 : x + 15]
        image = np.concatenate([image, np.tile(patch, (19, 200, 1))[: len(image)]], axis=1)
    result = model.apply((image * np.array(gain) + offset).astype("u1"), spacing=[0.5])
    assert np.mean(result.labels[:, : truth.shape[1]] == truth) > 0.95


def test_leaving_a_pair_out_shows_whether_it_agrees_with_the_others():
    pairs = [(one.image, one.scribbles) for one in (scenes.halves(seed=n) for n in range(4))]
    pairs[3] = pairs[3][0], np.uint8([0, 2, 1])[pairs[3][1]]
    *alike, swapped = tiledseg.train(pairs).held_out
    assert (min(alike) > 0.5, swapped < 0.1) == (True, True)
    assert tiledseg.train(pairs[:1]).held_out == [None]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_one_class_on_an_unfamiliar_image_does_not_make_the_model_sure(dtype):
    known, like = (scenes.halves(seed=seed) for seed in range(2))
    greens = np.array([(0, 0, 0), (20, 200, 40), (30, 170, 40)])[known.truth]
    foreign = (greens + np.random.default_rng(0).normal(0, 3, greens.shape)).astype(dtype)
    lone = np.where(known.scribbles == 1, 1, 0)
    pairs = [(foreign, lone), (known.image, known.scribbles), (like.image, like.scribbles)]
    with pytest.warns(UserWarning, match="only one class"):
        model = tiledseg.train(pairs)
    assert model.apply(foreign, adapt="never").expected_error > 0.3
    assert [score is None for score in model.held_out] == [True, False, False]

    # A rival on an image of the same look makes them safe.
    events = []
    tiledseg.train([*pairs, (foreign[::-1], known.scribbles[::-1])], progress=events.append)
    assert not [event for event in events if "only one class" in str(event)]


def test_expected_error_follows_the_real_one(model):
    rng, real, expected = np.random.default_rng(0), [], []
    for noise in (0, 40, 120):
        image = (UNSEEN.image + rng.normal(0, noise, UNSEEN.image.shape)).clip(0, 255).astype("u1")
        result = model.apply(image, spacing=[0.5])
        real.append(float(np.mean(result.labels != UNSEEN.truth)))
        expected.append(result.expected_error)
    assert (real, expected) == (sorted(real), sorted(expected))
    assert expected[0] < 0.1


def test_adapting_does_not_make_foreign_material_familiar(model):
    assert model.apply(UNSEEN.image[..., [1, 0, 2]], spacing=[0.5]).unfamiliar_share > 0.5


def test_an_image_of_background_alone_gets_no_objects():
    movie, _ = scenes.colonies(0)
    trained = tiledseg.train([(movie[0], scenes.colony_strokes(0))])
    noise = np.random.default_rng(1).normal(160, 11, movie[0].shape).astype("u2")
    assert np.mean(trained.apply(noise).labels == 1) < 0.002


def test_a_model_finds_its_named_channels_among_more(scene):
    def named(names, order):
        return xarray.DataArray(scene.image[..., order], {"c": names}, ("y", "x", "c"))

    three = named(["red", "nir", "swir"], [0, 1, 2])
    more = named(["swir", "blue", "nir", "red", "qa"], [2, 0, 1, 0, 1])
    for channels in (None, ["swir", "red"], [2, 0]):
        trained = tiledseg.train([(three, scene.scribbles)], channels=channels)
        np.testing.assert_array_equal(trained.apply(more).labels, trained.apply(three).labels)
    numbered = tiledseg.train([(named(["C0", "C1", "C2"], [0, 1, 2]), scene.scribbles)])
    for model, names in ((trained, "red red nir swir"), (numbered, "C0 C1 C2 C3")):
        with pytest.raises(InputError, match="has 4 channels, but the model is for 3"):
            model.apply(named(names.split(), [0, 0, 1, 2]))


def test_named_channels_are_matched_by_name(scene):
    def named(names, order=slice(None)):
        return xarray.DataArray(scene.image[..., order], {"c": names}, ("y", "x", "c"))

    trained = tiledseg.train([(named(["DAPI", "CD8", "CK"]), scene.scribbles)])
    expected = trained.apply(named(["DAPI", "CD8", "CK"])).labels
    for image in (named(["CK", "DAPI", "CD8"], [2, 0, 1]), named(["C1", "C2", "C3"])):
        np.testing.assert_array_equal(trained.apply(image).labels, expected)
    with pytest.raises(InputError, match="DAPI, FoxP3, CK, but the model is for DAPI, CD8, CK"):
        trained.apply(named(["DAPI", "FoxP3", "CK"]))
