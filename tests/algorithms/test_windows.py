import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tiledseg.algorithms.pretrained.windows import Windows
from tiledseg.box import Box


@given(st.integers(1, 2), st.integers(1, 1800), st.integers(1, 1800))
def test_windows_cover_the_image_and_blend_without_a_step(planes, height, width):
    windows = Windows((planes, height, width), 16)
    whole, count = Box.of_shape(windows.cells.counts), len(windows.positions)
    assert all(windows[n] & whole == windows[n] for n in range(count))
    part = windows.cells_around(Box((0, height // 2, width // 3), (1, height, width // 3 + 1)))
    assert list(windows.touching(part)) == [n for n in range(count) if (windows[n] & part).size]

    def checkerboard(number):
        return np.full((1, *windows.size[1:]), sum(windows.positions.position(number)) % 2, "i1")

    blended = windows.blend(whole, checkerboard)
    np.testing.assert_array_equal(windows.blend(part, checkerboard), blended[part.index])
    assert max(np.abs(np.diff(blended, axis=a)).max(initial=0) for a in (2, 3)) < 0.26
