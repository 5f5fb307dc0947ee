"""An xarray Dataset or DataTree as one DataArray."""

from typing import TYPE_CHECKING, cast

import numpy as np

from tiledseg.errors import InputError
from tiledseg.io.images.attributes import nodata_in
from tiledseg.io.no_data import differs_from

if TYPE_CHECKING:
    from xarray import DataArray, Dataset, DataTree

_FINEST_SCALE = "scale0"  # Of SpatialData's images.


def as_one_array(target: object) -> object:
    """Return a Dataset's variables as bands, and of a DataTree its image. Leave all else."""
    if not hasattr(target, "data_vars"):  # xarray is optional, so its types cannot be tested for.
        return target
    return _from_node(cast("Dataset | DataTree", target))


def _from_node(node: "Dataset | DataTree") -> "DataArray":
    bands = {name: band for name, band in node.data_vars.items() if band.ndim >= 2}
    if not bands:
        children = getattr(node, "children", {})
        if _FINEST_SCALE in children or len(children) == 1:
            return _from_node(children.get(_FINEST_SCALE, next(iter(children.values()))))
        groups = f"; choose one of its groups: {', '.join(children)}" if children else ""
        raise InputError(f"this {type(node).__name__} has no variable with two dimensions{groups}")
    first = next(iter(bands.values()))
    for name, band in bands.items():
        if band.dims != first.dims:
            raise InputError(
                f"the variables {first.name} and {name} differ in their dimensions; choose bands "
                f"that agree, as in dataset[[{first.name!r}]]"
            )
    dataset = node.to_dataset() if hasattr(node, "children") else node
    # A map's system may be kept in a variable without dimensions.
    dataset = dataset.set_coords([name for name, one in node.data_vars.items() if not one.ndim])
    if len({str(nodata_in(band.attrs)) for band in bands.values()}) > 1:
        dataset = dataset.assign({name: _with_nan(band) for name, band in bands.items()})
        first = first.assign_attrs(_FillValue=np.nan)
    if len(bands) == 1:
        return dataset[first.name].assign_attrs(dataset.attrs | first.attrs)
    array = dataset[list(bands)].to_dataarray("band").assign_attrs(dataset.attrs | first.attrs)
    array.attrs.pop("long_name", None)  # It is only the first band's.
    array.encoding = {
        name: first.encoding[name] for name in first.encoding.keys() & {"grid_mapping"}
    }
    return array


def _with_nan(band: "DataArray") -> "DataArray":
    """Mark a band's gaps with NaN, since one array cannot have a no-data value for each band."""
    nodata = nodata_in(band.attrs)
    return band if nodata is None else band.where(differs_from(band.data, nodata))
