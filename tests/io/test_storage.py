import errno
import os
import types
from unittest import mock

import pytest

from tiledseg.io import storage


def test_a_stamp_changes_where_ctime_is_the_time_of_creation(tmp_path):
    real = os.stat

    def as_on_windows(path):
        status = real(path)
        facts = {name: getattr(status, name) for name in dir(status) if name.startswith("st_")}
        return types.SimpleNamespace(**facts | {"st_ctime_ns": 0})

    stamps = set()
    for second in (1, 2):
        (tmp_path / "a").write_text(str(second))
        os.utime(tmp_path / "a", (second, second))
        with mock.patch("os.stat", as_on_windows):
            stamps.add(storage.stamp(str(tmp_path / "a")))
    assert len(stamps) == 2


def test_a_stamp_covers_linked_folders(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (image := tmp_path / "a.zarr").mkdir()
    (image / ".zarray").touch()
    (image / "0").symlink_to(tmp_path / "elsewhere")
    before = storage.stamp(str(image))
    (tmp_path / "elsewhere/0").touch()
    assert storage.stamp(str(image)) != before


@pytest.mark.parametrize("number", [errno.EACCES, errno.ESTALE])
def test_a_forbidden_folder_or_a_lost_mount_is_not_absence(number, tmp_path):
    assert (storage.exists(f"{tmp_path}/a"), storage.files_under(f"{tmp_path}/a")) == (False, [])
    for call, question in (("os.stat", storage.exists), ("os.scandir", storage.files_under)):
        with (
            pytest.raises(OSError, match="no"),
            mock.patch(call, side_effect=OSError(number, "no")),
        ):
            question(str(tmp_path))
