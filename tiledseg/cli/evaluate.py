"""``tiledseg evaluate``."""

import dataclasses
from argparse import Namespace

from tiledseg import evaluate
from tiledseg.accuracy.evaluation import check_report
from tiledseg.accuracy.weighted import Weighted
from tiledseg.cli import display
from tiledseg.io import storage
from tiledseg.io.outputs.readable import estimate_in, measure_of, rounded, with_interval
from tiledseg.options.groups import ScribbleOptions
from tiledseg.pipeline.execution.cluster import scheduler


def run(arguments: Namespace) -> None:
    """Print the error matrix and its figures."""
    if arguments.output:
        check_report(storage.locate(arguments.output), arguments.overwrite)
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        scores = evaluate(
            arguments.result,
            arguments.truth,
            exclude=arguments.exclude,
            progress=progress,
            **ScribbleOptions.among(vars(arguments)).given(),
        )
    if arguments.output:
        scores.save(arguments.output, overwrite=arguments.overwrite)
    if arguments.json:
        return display.print_json(scores.summary())
    if scores.images:
        rows = [
            {
                "image": image,
                "overall_accuracy": of_image.overall_accuracy,
                "kappa": of_image.kappa,
                "mean_iou": of_image.mean_iou,
            }
            for image, of_image in scores.images.items()
        ]
        display.print_table(rows)
    *by_class, _of_all = dataclasses.replace(scores, weighted=None).rows()
    display.print_table(by_class)
    for pair in scores.pairing:
        if pair.result and pair.by != "name":
            reason = "--classes" if pair.by == "classes" else pair.by
            print(f"the truth's {pair.truth} is the result's {pair.result}, by {reason}")
    print(f"overall accuracy: {scores.overall_accuracy:.4f}")
    if scores.kappa is not None:
        print(f"kappa: {scores.kappa:.4f}")
    print(f"mean IoU: {scores.mean_iou:.4f}")
    if scores.weighted:
        _print_weighted(scores.weighted)


def _print_weighted(weighted: Weighted) -> None:
    by_class = weighted.cells()
    sizes = [
        {name.removeprefix("mapped_"): size for name, size in cells.items() if "mapped_" in name}
        for cells in by_class.values()
    ]
    column, unit = measure_of(sizes)
    titles = {
        f"estimated_{column}": f"Estimate, {unit}",
        "weighted_users_accuracy": "User's accuracy",
        "weighted_producers_accuracy": "Producer's accuracy",
    }
    rows = [
        {"Class": name, f"Mapped, {unit}": rounded(cells[f"mapped_{column}"])}
        | {title: with_interval(estimate_in(cells, key)) for key, title in titles.items()}
        for name, cells in by_class.items()
    ]
    print("\nThose figures count each point once. Weighted by area, with 95% intervals:")
    display.print_table(rows)
    print(f"weighted overall accuracy: {with_interval(weighted.overall_accuracy)}")
