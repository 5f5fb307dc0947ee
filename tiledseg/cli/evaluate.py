"""``tiledseg evaluate``."""

from argparse import Namespace

from tiledseg import evaluate
from tiledseg.cli import display
from tiledseg.cli.arguments import scribble_options
from tiledseg.pipeline.tools.cluster import scheduler


def run(arguments: Namespace) -> None:
    """Print each class's IoU, and the confusion matrix."""
    with scheduler(arguments.scheduler, arguments.workers), display.reporting() as progress:
        scores = evaluate(
            arguments.result,
            arguments.truth,
            exclude=arguments.exclude,
            progress=progress,
            **scribble_options(arguments),
        )
    names, confusion = scores.names, scores.confusion.tolist()
    if arguments.json:
        return display.print_json(
            {"mean_iou": scores.mean_iou, "iou": scores.iou, "names": names, "confusion": confusion}
        )
    rows = [
        {"truth": name, "IoU": scores.iou[name]}
        | {f"as {other}": count for other, count in zip(names, counts, strict=True)}
        for name, counts in zip(names, confusion, strict=True)
        if name in scores.iou
    ]
    display.print_table(rows)
    print(f"mean IoU: {scores.mean_iou:.4f}")
