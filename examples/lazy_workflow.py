"""tiledseg between two lazy Dask steps: a shading correction before, and measurements after."""

import dask
import dask.array as da
import numpy as np
from common import command_line, load

import tiledseg

command_line(__doc__).parse_args()
picture, mask, _ = load("tissue")
shading = np.linspace(0.6, 1, picture.shape[1], dtype=np.float32)[None, :, None]
raw = da.from_array(picture * shading, chunks=(256, 256, 3))
calls = []


def correct(block: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Stand for a costly step, and count how often it runs."""
    calls.append(block.shape)
    return block / gain


gains = da.from_array(shading, chunks=(1, 256, 1))
corrected = da.map_blocks(correct, raw, gains, meta=np.empty((0, 0, 0), np.float32))

# The index stores the corrected pixels. Later steps read that copy, and not the lazy upstream.
index = tiledseg.build_index(corrected)
result = index.segment(mask)
red = index.pixels[0]
means = dask.compute(*(red[result.labels == entry.value].mean() for entry in result.classes))

for entry, mean in zip(result.classes, means, strict=True):
    print(f"class {entry.name}: mean red {mean:.0f}")
print(f"the correction ran {len(calls)} times for {corrected.npartitions} blocks")
