"""A segmentation as users meet it: lazy arrays, and the means to save them."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tiledseg.classes import LabelClass
from tiledseg.classify.solution import ClassPredictor
from tiledseg.errors import InputError
from tiledseg.export.outputs import Outputs, SampleRequest
from tiledseg.export.save import save, unsaved
from tiledseg.export.staged import Measured
from tiledseg.io import storage
from tiledseg.io.image import Image
from tiledseg.io.outputs.measures import Checked
from tiledseg.json_types import Record
from tiledseg.label.figures import Figures
from tiledseg.label.image import LabelledImage
from tiledseg.options.declare import refuse_unknown, takes
from tiledseg.options.groups import (
    USUAL_SAMPLE_SIZE,
    CellOptions,
    ObjectOptions,
    Options,
    OutputOptions,
    ResultOptions,
)
from tiledseg.pipeline.execution.dask_array import (
    LazyArray,
)
from tiledseg.progress import Progress, reporter, silent
from tiledseg.results import showing
from tiledseg.results.arrays import Arrays
from tiledseg.results.instances import Instances, instances_of
from tiledseg.results.tables import Areas

if TYPE_CHECKING:
    import dask.array
    from matplotlib.axes import Axes


class Result:
    """A label for every pixel, computed when it is asked for.

    Arrays are dask arrays over the image's spatial axes, ``(y, x)`` or ``(z, y, x)``; a slice
    computes only its own tiles. A movie's have a first axis of time. For an xarray image they are
    DataArrays with its coordinates.

    Attributes
    ----------
    classes : tuple of LabelClass
    times : tuple of int, or None
        A movie's time points.
    image : Image
    grid : Grid

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
    >>> scribbles = image * np.eye(64, dtype=int)
    >>> result = tiledseg.segment(image, scribbles)
    >>> result.labels.shape, result.probabilities.shape
    ((64, 64), (2, 64, 64))
    """

    def __init__(
        self,
        image: Image,
        classes: tuple[LabelClass, ...],
        labelled: LabelledImage | Callable[[], LabelledImage],
    ) -> None:
        self.classes = classes
        self.times = image.times
        self.image = image
        self.grid = image.grid
        self._source = labelled  # A function is called at the first use.
        if isinstance(labelled, LabelledImage):
            self._arrays  # noqa: B018  It refuses tiles that will not fit.

    @functools.cached_property
    def labels(self) -> LazyArray:
        """Each pixel's class value, as unsigned integers; 0 where there is no data."""
        return self._arrays.described("labels")

    @functools.cached_property
    def confidence(self) -> LazyArray:
        """The winning class's probability, as float32."""
        return self._arrays.described("confidence")

    @functools.cached_property
    def probabilities(self) -> LazyArray:
        """Float32, with an axis in the order of `classes`. They sum to 1 where there is data."""
        return self._arrays.described("probabilities")

    @functools.cached_property
    def unfamiliarity(self) -> LazyArray:
        """The distance, in appearance, to the nearest scribbled pixel. Over 1 is far."""
        return self._arrays.described("unfamiliarity")

    @functools.cached_property
    def pyramid(self) -> list["dask.array.Array"]:
        """The labels for a viewer: see `pyramid_of`."""
        return self.pyramid_of("labels")

    @property
    def held_out(self) -> dict[str, float | None]:
        """By class, a score on strokes: how much of them is right when they are left out.

        It is None for a class with too few. Strokes lie where it is easy, so this is not the
        accuracy of the labels, which `checked` gives.
        """
        predictor = self._labelled.frames[-1].predictor
        scores = predictor.solution.held_out if isinstance(predictor, ClassPredictor) else ()
        return {
            entry.name: None if np.isnan(score) else float(score)
            for entry, score in zip(self.classes, scores, strict=False)
        }

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Up to six pixels worth a stroke, the best first, as rows of ``([time,] [z,] y, x)``."""
        spatial = [1, 2, 3][-self.grid.ndim :]
        columns = [0, *spatial] if self.times else spatial
        return self._labelled.places()[:, columns]

    @property
    def unfamiliar_share(self) -> float:
        """The share of pixels with data whose unfamiliarity is over 1, on a grid of a million."""
        return self._labelled.unfamiliar_share()

    @property
    def expected_error(self) -> float:
        """The share of pixels that are expected to be wrong."""
        return sum(self._labelled.figures(), Figures()).expected_error

    def pyramid_of(self, quantity: str) -> list["dask.array.Array"]:
        """Return a quantity at ever coarser levels, for a viewer.

        For an index of over 16 million pixels in classes mode, the levels at least as coarse as
        the ids are looked up from those, and cost only what they show. All others are exact.

        Parameters
        ----------
        quantity : {"labels", "confidence", "probabilities", "unfamiliarity"}

        Returns
        -------
        list of dask arrays
            Number n has every ``2 ** n``-th pixel in y and x. The last has 512 a side at most.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> [level.shape for level in tiledseg.segment(image, scribbles).pyramid_of("confidence")]
        [(64, 64)]
        """
        return self._arrays.pyramid(quantity)

    @takes(ResultOptions)
    def refined(self, *, progress: Progress | bool = silent, **options: object) -> "Result":
        """Return this result with other options. None takes one off, and the rest stay.

        Parameters
        ----------
        progress : callable or True, optional

        Returns
        -------
        Result

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> result = tiledseg.segment(image, scribbles)
        >>> result.refined(min_area=10, colours={"1": "red"}).classes[0].colour
        (255, 0, 0)
        """
        progress = reporter(progress)
        given = Options.allowing([ResultOptions], options)
        finishing = self._labelled.finishing.updated(given, options, self.image, progress)
        return Result(self.image, finishing.classes, self._labelled.with_finishing(finishing))

    @takes(CellOptions)
    def instances(
        self,
        split: str | Sequence[str] | None = None,
        progress: Progress | bool = silent,
        *,
        outlines: object = None,
        **options: object,
    ) -> Instances:
        """Label everything, and number the connected objects, as `scipy.ndimage.label` would.

        Parameters
        ----------
        split : str or sequence of str, optional
            The classes whose touching objects are parted. They are one population.
        progress : callable or True, optional
        outlines : path, GeoJSON or array, optional
            Polygons or a numbered mask, each of which is exactly one object of those classes.

        Returns
        -------
        Instances
            Of all classes but those whose names end in ``*``.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> tiledseg.segment(image, scribbles).instances()["pixels"].tolist()
        [2048, 2048]
        """
        progress = reporter(progress)
        wanted = ObjectOptions.of({"split": split, **options})
        labelled = (self if outlines is None else self.refined(outlines=outlines))._labelled
        return instances_of(labelled, wanted, progress)

    def sample(
        self, size: int = USUAL_SAMPLE_SIZE, seed: int = 0, *, progress: Progress | bool = silent
    ) -> Record:
        """Label everything, and draw points to check. Classified, they can be given as `checks=`.

        Parameters
        ----------
        size : int
            Up to 4,000. Any first part of them is a fair sample too.
        seed : int
        progress : callable or True, optional

        Returns
        -------
        dict
            A GeoJSON FeatureCollection of Points at pixel centres, in the coordinates of strokes.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> points = tiledseg.segment(image, scribbles).sample(50)
        >>> len(points["features"]), points["features"][0]["properties"]["name"]
        (50, 'Check 1')
        """
        progress = reporter(progress)
        if not (isinstance(seed, int | np.integer) and seed >= 0):
            raise InputError(f"`seed=` must be a whole number from 0, not {seed!r}")
        checked = OutputOptions(sample_size=size).sample_size
        request = SampleRequest(checked or USUAL_SAMPLE_SIZE, int(seed))
        with unsaved(self._labelled, request, progress) as staged:
            return staged.sample

    def areas(self, *, progress: Progress | bool = silent) -> Areas:
        """Label everything, and measure it, without writing a file.

        Parameters
        ----------
        progress : callable or True, optional

        Returns
        -------
        list of ClassArea
            For each frame, region and class. With `checks=`, they have estimates.
            The list has ``to_pandas()``.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> [area.percent for area in tiledseg.segment(image, scribbles).areas()]
        [50.0, 50.0]
        """
        progress = reporter(progress)
        return Areas(self._measure(progress).areas, self.grid.measure_name)

    def checked(self, *, progress: Progress | bool = silent) -> Checked | None:
        """Label everything, and return its accuracy and its estimated areas as a whole.

        Parameters
        ----------
        progress : callable or True, optional

        Returns
        -------
        Checked, or None without `checks=`

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> result = tiledseg.segment(image, image * np.eye(64, dtype=int))
        >>> points = result.sample(50)
        >>> for point in points["features"]:
        ...     x, y = point["geometry"]["coordinates"]
        ...     point["properties"]["class"] = int(image[int(y), int(x)])
        >>> result.refined(checks=points).checked().accuracy.value
        1.0
        """
        progress = reporter(progress)
        return self._measure(progress).checked if self._labelled.finishing.checks else None

    def estimated_pixels(self) -> dict[str, int] | None:
        """Count each class's pixels in all frames; those of a large index, from a subsample.

        Returns
        -------
        dict of int, or None
            By the class's name. In objects mode there is no estimate.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> tiledseg.segment(image, scribbles).estimated_pixels()
        {'1': 2048, '2': 2048}
        """
        if self._labelled.frames[-1].predictor.scores is None:
            return None
        counts = self._labelled.class_pixels()
        return {entry.name: round(counts[number]) for number, entry in enumerate(self.classes, 1)}

    @takes(OutputOptions, ResultOptions)
    def save(
        self,
        *paths: storage.PathLike,
        overwrite: bool = False,
        progress: Progress | bool = silent,
        **options: object,
    ) -> Areas:
        """Compute all labels once, and write them to each path. An interrupted call resumes.

        Parameters
        ----------
        *paths : path or URL
            Ending in ``.zarr``, ``.tif``, ``.png``, ``.geojson``, ``.gpkg``, ``.csv``, ``.xlsx``,
            ``.html`` or ``.jpg``.
        overwrite : bool
            Replace existing outputs, once their replacements are complete.
        progress : callable or True, optional

        Returns
        -------
        list of ClassArea
            For each frame, region and class.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> areas = tiledseg.segment(image, scribbles).save("labels.tif", instances="objects.csv")
        >>> [(area.percent, area.count) for area in areas]
        [(50.0, 1), (50.0, 1)]
        """
        progress = reporter(progress)
        refuse_unknown(options, OutputOptions, ResultOptions)
        changes = ResultOptions.among(options).given()
        result = self.refined(progress=progress, **changes) if changes else self
        outputs = Outputs.of(paths, OutputOptions.among(options), overwrite)
        return Areas(save(outputs, result._labelled, progress).areas, self.grid.measure_name)

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Show the labels over the image: a volume's middle plane, and a movie's last frame.

        Parameters
        ----------
        axes : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> from matplotlib.figure import Figure
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> axes = tiledseg.segment(image, image * np.eye(64, dtype=int)).plot(Figure().subplots())
        >>> [text.get_text() for text in axes.get_legend().texts]
        ['1', '2']
        """
        picture = showing.overlay(self.image, self.pyramid, self.classes)
        return showing.plotted(picture, self.image, self.classes, axes)

    def __repr__(self) -> str:
        names = showing.names_of(self.classes)
        return f"<tiledseg.Result of {showing.summary_of(self.image)}: {names}>"

    def _repr_html_(self) -> str:
        is_ready = isinstance(self._source, LabelledImage)  # Otherwise its input is still lazy.
        is_small = math.prod(self.grid.shape) <= showing.MOST_SHOWN_PIXELS
        picture = (
            showing.overlay(self.image, self.pyramid, self.classes)
            if is_ready and is_small
            else None
        )
        return showing.as_html(f"Labels of {showing.summary_of(self.image)}", self.classes, picture)

    def __getstate__(self) -> dict[str, object]:
        labelled_image(self)  # Or each copy would prepare its own, and compute a lazy input again.
        return vars(self)

    @property
    def _labelled(self) -> LabelledImage:
        if not isinstance(self._source, LabelledImage):
            self._source = self._source()
        return self._source

    def _measure(self, progress: Progress) -> Measured:
        with unsaved(self._labelled, None, progress) as staged:
            return staged.measured

    @functools.cached_property
    def _arrays(self) -> Arrays:
        return Arrays(self._labelled)


def labelled_image(result: Result) -> LabelledImage:
    """Return what lies behind a result, for the rest of this package."""
    return result._labelled
