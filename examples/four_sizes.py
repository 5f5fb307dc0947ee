"""Paiva and Tasdizen's table: four image sizes, with and without novelty selection."""

import numpy as np
from common import command_line, load, panels, save, show_labels
from dense import measure, propagate, propagate_on_novel, warm_up
from skimage import color, transform

SIZES = {"coins": (110, 122), "tissue": (150, 150), "rocket": (128, 128), "coffee": (200, 300)}
SIGMA, DELTA = 4.0, 2.0  # In CIELAB.

parser = command_line(__doc__)
parser.add_argument("--memory", type=float, default=4, help="GB that dense affinities may take")
parser.add_argument("--shrink", type=int, default=1, help="divide each side, for a quick look")
arguments = parser.parse_args()

warm_up()
print("| Image | Size | Reduced set | With selection | Without | Speed-up | Labels agree |")
print("|---|---|---|---|---|---|---|")
figure, axes = panels(list(SIZES))
for panel, (name, size) in zip(axes, SIZES.items(), strict=True):
    picture, mask, classes = load(name)
    shape = np.floor_divide(size, arguments.shrink)
    picture = transform.resize(picture if picture.ndim == 3 else color.gray2rgb(picture), shape)
    labels = np.zeros(shape, np.uint8)
    labels[*(np.argwhere(mask) * shape // mask.shape).T] = mask[mask > 0]
    problem = color.rgb2lab(picture).reshape(-1, 3), labels.ravel(), SIGMA

    (found, reduced), fast, small = measure(propagate_on_novel, *problem, DELTA)
    row = [name, f"{shape[1]}x{shape[0]}", f"{len(reduced):,}", f"{fast:.3f} s, {small:.0f} MB"]
    if (needed := 4 * labels.size**2 / 1e9) > arguments.memory:
        row += [f"does not fit: {needed:.1f} GB", "", ""]
    else:
        exact, slow, large = measure(propagate, *problem)
        row += [f"{slow:.1f} s, {large:,.0f} MB", f"{slow / fast:.0f}"]
        row += [f"{np.mean(found == exact):.1%}"]
    print(f"| {' | '.join(row)} |", flush=True)
    show_labels(panel, picture, found.reshape(shape), classes)
save(figure, arguments.out / "four_sizes.jpg")
