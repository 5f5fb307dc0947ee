"""A trained model, as users meet it."""

from typing import TypeVar

from tiledseg.io import storage
from tiledseg.jobs.job import Job
from tiledseg.jobs.model_file import read_model, write_model
from tiledseg.jobs.trained import TrainedModel
from tiledseg.options.declare import takes
from tiledseg.options.groups import FOR_APPLYING, Options
from tiledseg.progress import Progress, reporter, silent
from tiledseg.results.result import Result
from tiledseg.results.showing import names_of

Other = TypeVar("Other")


class Model:
    """What strokes on a few images taught. Get one from `train` or `open_model`.

    Attributes
    ----------
    classes : tuple of LabelClass
    input_spec : InputSpec
        The resolution, channels and stored type that it expects.
    representatives : ndarray of shape (n, 16)
        The points that stand for all pixels.
    held_out : list of float or None
        A score on strokes: each training image's mean IoU on its own, when it is left out. It is
        not the accuracy of labels, which check points give.
    adapt : {"auto", "always", "never"}
        The default of `apply`.
    location : str or None
        Where it was opened from.
    """

    def __init__(self, trained: TrainedModel) -> None:
        self.classes = trained.classes
        self.input_spec = trained.input_spec
        self.representatives = trained.codebook.representatives
        self.held_out = trained.held_out
        self.adapt = trained.adapt
        self.location = trained.location
        self._trained = trained

    def __repr__(self) -> str:
        return f"<tiledseg.Model of {names_of(self.classes)}>"

    @takes(*FOR_APPLYING)
    def apply(
        self, image: object, *, progress: Progress | bool = silent, **options: object
    ) -> Result:
        """Label an image lazily, in one pass and without an index.

        The model fixes `level`, `mpp` and `channels`, and `spacing` is for an image that has none.

        Parameters
        ----------
        image : path, URL, Image, or numpy, zarr, dask or xarray array
            It is brought to the model's resolution and stored type. An `Image` that was opened
            with a `level`, `mpp` or `channels` must have the model's.
        progress : callable or True, optional

        Returns
        -------
        Result

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> model = tiledseg.train([(image, scribbles)])
        >>> model.apply(image[:, ::-1]).labels[0, [10, 50]].compute().tolist()
        [2, 1]
        """
        progress = reporter(progress)
        given = Options.allowing(FOR_APPLYING, options)
        return Job.of(image, self._trained, given, progress).run(progress)

    def save(self, path: storage.PathLike, *, overwrite: bool = False) -> None:
        """Write the model as a folder.

        Parameters
        ----------
        path : path or URL
        overwrite : bool
            Replace what is there, once the model is complete.

        Examples
        --------
        >>> import numpy as np, tiledseg
        >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
        >>> scribbles = image * np.eye(64, dtype=int)
        >>> tiledseg.train([(image, scribbles)]).save("halves.tsmodel")
        """
        write_model(self._trained, path, overwrite)


def open_model(path: storage.PathLike, *, features: object = None) -> Model:
    """Open a model that `Model.save` or ``tiledseg train`` wrote.

    Parameters
    ----------
    path : path or URL
    features : str, optional
        If it has a pretrained network, ``pretrained:FOLDER`` names a copy of the weights.

    Returns
    -------
    Model

    Examples
    --------
    >>> import numpy as np, tiledseg
    >>> image = np.tile(np.repeat([1, 2], 32), (64, 1))  # Two halves, and a diagonal stroke.
    >>> scribbles = image * np.eye(64, dtype=int)
    >>> tiledseg.train([(image, scribbles)]).save("halves.tsmodel")
    >>> [entry.value for entry in tiledseg.open_model("halves.tsmodel").classes]
    [1, 2]
    """
    return Model(read_model(path, features))


def unwrapped(argument: Model | Other) -> TrainedModel | Other:
    """Return what lies behind a `Model`, and anything that users give in its place as it is."""
    return argument._trained if isinstance(argument, Model) else argument
