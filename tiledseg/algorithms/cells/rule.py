"""All that has been learned of some classes' objects, as a model keeps it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tiledseg.algorithms.cells.parting import Parting
from tiledseg.json_types import Record

NETWORK_STRIDE = 16
"""Of its coarsest level, in its own pixels."""

_PREFIX = "objects_"


@dataclass(frozen=True)
class ObjectRule:
    """How the pixels of one population are parted into objects.

    Attributes
    ----------
    names : tuple of str
        The population's classes.
    parting : Parting
        With a network, only its sizes count.
    period : int
        The image's pixels for each `NETWORK_STRIDE` of the network's.
    network : dict of ndarray
        The weights of one that outlines have taught, if there is one.
    """

    names: tuple[str, ...]
    parting: Parting
    period: int = NETWORK_STRIDE
    network: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def settings(self) -> Record:
        """All but its arrays, as JSON."""
        return {"names": self.names, **vars(self.parting), "period": self.period}

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """Its arrays, by the names that a model stores."""
        return {_PREFIX + name: values for name, values in self.network.items()}

    @classmethod
    def from_parts(cls, settings: Record, arrays: Mapping[str, np.ndarray]) -> "ObjectRule":
        """Undo `settings` and `arrays`. Those of a whole model will do."""
        own = {
            name.removeprefix(_PREFIX): arrays[name] for name in arrays if name.startswith(_PREFIX)
        }
        parting = Parting(settings["size"], tuple(settings["brightness"]), settings["small"])
        return cls(tuple(settings["names"]), parting, settings["period"], own)
