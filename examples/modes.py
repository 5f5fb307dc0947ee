"""Both modes: all that looks like a coin, or only the coins that were marked."""

from common import command_line, load, panels, save, show_labels, show_strokes

import tiledseg

out = command_line(__doc__).parse_args().out
picture, mask, classes = load("coins")
index = tiledseg.build_index(picture)

figure, (drawn, *results) = panels(["Strokes", "--mode classes", "--mode objects"], 384 / 303)
show_strokes(drawn, picture, mask, classes)
for panel, mode in zip(results, ("classes", "objects"), strict=True):
    labels = index.segment(mask, mode=mode).labels.compute()
    show_labels(panel, picture, labels, classes)
    print(f"{mode}: {(labels == 1).sum()} pixels of coin")
save(figure, out / "modes.jpg")
