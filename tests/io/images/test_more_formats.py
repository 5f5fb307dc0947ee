"""What microscopes and satellites write."""

import json
import os
import shutil
import zipfile

import h5py
import mrcfile
import nibabel
import numpy as np
import pytest
import rasterio.shutil
import tifffile
import zarr
from PIL import Image
from pylibCZIrw import czi

import tiledseg
from tests import scenes
from tests.io import writers
from tiledseg import InputError, open_image

FLAT = scenes.halves()
VOLUME = np.stack([np.roll(FLAT.image[..., 1], z, axis=0) for z in range(11)])
STROKES = FLAT.scribbles * (np.arange(11) == 5)[:, None, None]
SPACING = (2.0, 0.5, 0.5)


def write_czi(path):
    with czi.create_czi(str(path)) as file:
        for z, plane in enumerate(VOLUME):
            file.write(plane[..., None].copy(), location=(-7, 30), plane={"Z": z})
        file.write_metadata(channel_names={0: "DAPI"}, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("volume/data", data=VOLUME.T[..., None], compression="gzip")
        dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "xyzc"]})
        dataset.attrs["element_size_um"] = SPACING


def write_nifti(path):
    image = nibabel.Nifti1Image(VOLUME.T, np.diag([0.5, 0.5, 2, 1]))
    image.header.set_xyzt_units("micron")
    nibabel.save(image, path)


def write_slices(path, suffix="png"):
    path.mkdir()
    for z, plane in enumerate(VOLUME):
        Image.fromarray(plane).save(path / f"slice {z + 1}.{suffix}")
    (path / "Thumbs.db").touch()


WRITERS = {
    "a.czi": write_czi,
    "a.h5": write_hdf5,
    "a.nii": write_nifti,
    "a.nii.gz": write_nifti,
    "a.mrc": lambda path: mrcfile.write(path, VOLUME, voxel_size=(5000, 5000, 20_000)),
    "a.lif": lambda path: writers.write_lif(path, VOLUME, np.multiply(SPACING, 1e-6)),
    "a.nd2": lambda path: writers.write_nd2(path, VOLUME, SPACING),
    "slices": write_slices,
}


@pytest.fixture(scope="module")
def expected():
    return tiledseg.segment(VOLUME, STROKES, axes="zyx", spacing=SPACING).labels.compute()


@pytest.mark.parametrize("name", WRITERS)
def test_one_volume_gives_the_same_labels_in_each_format(name, expected, tmp_path):
    WRITERS[name](path := tmp_path / name)
    image = open_image(path, spacing=SPACING if name == "slices" else None)
    assert (image.grid.spacing, image.grid.unit) == (pytest.approx(SPACING), "micrometer")
    np.testing.assert_array_equal(scenes.pixels_of(image).pixels[0], VOLUME)
    np.testing.assert_array_equal(tiledseg.segment(image, STROKES).labels, expected)


@pytest.mark.parametrize("name", WRITERS)
def test_a_truncated_file_is_an_error(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    cut = path / "slice 7.png" if path.is_dir() else path
    os.truncate(cut, cut.stat().st_size * 2 // 3)
    with pytest.raises(InputError, match=r"truncated|incomplete"):
        scenes.pixels_of(open_image(path))


def test_workers_reopen_each_format(client, expected, tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name)
        read = client.submit(scenes.pixels_of, open_image(tmp_path / name), pure=False)
        np.testing.assert_array_equal(read.result().pixels[0], VOLUME)


def test_a_missing_frame_and_a_missing_extra(tmp_path, monkeypatch):
    writers.write_nd2(path := tmp_path / "a.nd2", VOLUME, SPACING, leave_out=4)
    with pytest.raises(InputError, match="frame 4 is missing"):
        scenes.pixels_of(open_image(path))
    monkeypatch.setitem(os.sys.modules, "nd2", None)
    with pytest.raises(InputError, match=r'pip install "\.\[microscopy\]"'):
        open_image(path)


def test_a_colour_mosaic_has_no_data_between_its_tiles(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as file:
        for left in (0, 200):
            file.write(FLAT.image[..., ::-1].copy(), location=(left, 0))
    block = (image := open_image(tmp_path / "a.czi")).read(
        tiledseg.box.Box((0, 0, 100), (1, 96, 328))
    )
    np.testing.assert_array_equal(np.moveaxis(block.pixels[:, 0, :, 100:], 0, 2), FLAT.image)
    assert (image.rgb, (~block.valid[0]).sum(axis=1).tolist()) == (True, [72] * 96)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda at: (at / "slice 4.tif").unlink(), r"missing .* between .*slice 3\.tif"),
        (lambda at: tifffile.imwrite(at / "slice 4.tif", VOLUME[0, 1:]), r"slice 4\.tif has shape"),
        (lambda at: tifffile.imwrite(at / "mask.tif", VOLUME[0]), r"mask\.tif is not named like"),
    ],
)
def test_slices_that_do_not_belong_are_named(spoil, cause, tmp_path):
    write_slices(folder := tmp_path / "a", "tif")
    spoil(folder)
    with pytest.raises(InputError, match=cause):
        open_image(folder)


def test_a_pattern_notices_a_changed_slice_and_takes_no_output(tmp_path):
    write_slices(folder := tmp_path / "a", "tif")
    result = tiledseg.segment(folder / "*.tif", STROKES)
    with pytest.raises(InputError, match="would alter"):
        result.save(folder / "labels.tif")
    tifffile.imwrite(folder / "slice 9.tif", VOLUME[0])
    with pytest.raises(tiledseg.StaleIndexError):
        result.labels.compute()


def test_a_scene_as_bands_a_vrt_and_jpeg_2000(tmp_path):
    bands = np.moveaxis(FLAT.image, 2, 0)
    whole = scenes.write_geotiff(tmp_path / "whole.tif", bands)
    for name, band in zip(("B2", "B3", "B10"), bands, strict=True):
        scenes.write_geotiff(tmp_path / f"scene_{name}.tif", band[None])
    rasterio.shutil.copy(whole, tmp_path / "a.vrt", driver="VRT")
    rasterio.shutil.copy(
        whole, tmp_path / "a.jp2", driver="JP2OpenJPEG", quality=100, reversible=True
    )
    for name in ("scene_B*.tif", "a.vrt", "a.jp2"):
        image = open_image(tmp_path / name)
        np.testing.assert_array_equal(scenes.pixels_of(image).pixels[:, 0], bands)
        assert image.grid.georeference.transform == (10, 0, 5e5, 0, -10, 5e6)
    assert open_image(tmp_path / "scene_B*.tif", channels=["B10"]).channels == (2,)
    assert str(whole) in open_image(tmp_path / "a.vrt").files
    os.unlink(whole)
    with pytest.raises(InputError, match=r"whole\.tif"):
        scenes.pixels_of(open_image(tmp_path / "a.vrt"))
    scenes.write_geotiff(tmp_path / "scene_B3.tif", bands[:1], transform=(10, 0, 6e5, 0, -10, 5e6))
    with pytest.raises(InputError, match=r"B3\.tif lies on another map grid"):
        open_image(tmp_path / "scene_B*.tif")


def test_mpp_on_an_image_in_degrees(tmp_path):
    transform = (1e-4, 0, 350, 0, -1e-4, 60)
    path = scenes.write_geotiff(tmp_path / "a.tif", VOLUME[:1], "EPSG:4326", transform)
    result = tiledseg.segment(path, FLAT.scribbles, mpp=15)
    assert result.grid.spatial_shape == (round(96 * 11.14 / 15), round(128 * 5.58 / 15))
    area = result.save(tmp_path / "a.csv")[0]
    assert area.measure / area.pixels == pytest.approx(225, rel=0.01)


@pytest.mark.parametrize(
    ("dpi", "options", "micrometres"),
    [
        (600, {"imagej": True, "metadata": {"unit": "inch"}}, 25_400 / 600),
        (300, {"imagej": True, "metadata": {"unit": "inch"}}, None),
        (300, {"software": "EPSON Scan", "resolutionunit": "inch"}, 25_400 / 300),
        (600, {"resolutionunit": "inch"}, None),
    ],
)
def test_a_scan_is_calibrated_and_a_print_is_not(dpi, options, micrometres, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME[0], resolution=(dpi, dpi), **options)
    grid = open_image(tmp_path / "a.tif").grid
    assert (grid.unit and grid.spacing[2]) == pytest.approx(micrometres)


def test_a_plate_by_field_and_as_a_cohort(tmp_path):
    wells, axes = ["A/1", "B/2"], [{"name": letter, "type": "space"} for letter in "yx"]
    plate = zarr.create_group(path := tmp_path / "plate.zarr", zarr_format=2)
    plate.attrs["plate"] = {"wells": [{"path": well} for well in wells]}
    for number, well in enumerate(wells):
        plate.create_group(well).attrs["well"] = {"images": [{"path": "0"}]}
        field = plate.create_group(f"{well}/0")
        field.attrs["multiscales"] = [{"axes": axes, "datasets": [{"path": "0"}]}]
        field.create_array("0", data=VOLUME[number])
    np.testing.assert_array_equal(
        scenes.pixels_of(open_image(path / "B/2")).pixels[0, 0], VOLUME[1]
    )
    with pytest.raises(InputError, match=r"1 \(B/2/0\)"):
        open_image(path)
    model = tiledseg.train([(path / "A/1/0", FLAT.scribbles)])
    rows = tiledseg.apply(model, [path], tmp_path / "out").rows
    assert {row["image"] for row in rows} == {"plate_A1_0", "plate_B2_0"}


@pytest.mark.parametrize(
    ("name", "options", "shape", "channels", "pixel"),
    [
        ("xyz__multiple_images.czi", {"series": 1}, (2, 251, 251), 1, 0.19564),
        ("2d_cells_apoptotic_1channel.h5", {}, (1024, 1344), 1, None),
        ("2d_cells_apoptotic_1channel-data_Probabilities.tif", {}, (1024, 1344), 2, None),
        ("HAADFscan.mrc", {}, (16, 16), 1, 0.0056791),
        ("FEI-Helios-Ebeam-8bits.tif", {}, (471, 512), 1, 3.372),
        ("test_tiff_Zeiss_SEM_1k.tif", {}, (768, 1024), 1, 2.615),
        ("test.lsm", {}, (512, 512), 1, 0.692),
        ("xy_12bit__saturated_plant.tif", {}, (512, 512), 1, 2.486),
        ("xyt_calibrated_16bit__golgi_bfa_sum_projection.tif", {"time": 29}, (137, 147), 1, 0.3514),
    ],
)
def test_real_files(name, options, shape, channels, pixel, data):
    image = open_image(data / "more-formats/microscopy" / name, **options)
    block = image.read(tiledseg.box.Box.of_shape(image.grid.shape))
    assert (image.grid.spatial_shape, len(image.channels), block.valid) == (shape, channels, None)
    assert (image.grid.unit and image.grid.spacing[2]) == (pixel and pytest.approx(pixel, rel=1e-3))
    assert np.ptp(block.pixels) > 0


def test_a_real_folder_of_slices(data, tmp_path):
    with zipfile.ZipFile(next(data.glob("more-formats/microscopy/*series.zip"))) as archive:
        archive.extractall(tmp_path)
    files = sorted(next(tmp_path.glob("*/*series")).glob("*.tif"))
    expected = np.array([tifffile.imread(file) for file in files])
    np.testing.assert_array_equal(scenes.pixels_of(open_image(files[0].parent)).pixels[0], expected)
    shutil.rmtree(files[0].parent)


def test_a_pickle_is_named_and_not_opened(tmp_path):
    np.save(tmp_path / "a_seg.npy", {"masks": np.eye(8)})
    with pytest.raises(InputError, match="holds Python objects"):
        tiledseg.open_image(tmp_path / "a_seg.npy")
