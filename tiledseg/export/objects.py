"""Counting a result's objects once its labels are stored, and writing their table."""

import dataclasses

from tiledseg.errors import InputError
from tiledseg.export.rasters import Rasters
from tiledseg.export.surroundings import label_surroundings
from tiledseg.io.image import Image
from tiledseg.io.outputs import detections, object_table
from tiledseg.label.finishing import Finishing
from tiledseg.measuring.columns import Describing
from tiledseg.measuring.learning import population_of
from tiledseg.measuring.numbering import Numbering
from tiledseg.measuring.objects import ObjectFiles, Objects
from tiledseg.measuring.population import classes_to_split
from tiledseg.measuring.scene import Scene, reach_of
from tiledseg.measuring.sums import Summing, with_all_channels
from tiledseg.options.groups import ObjectOptions
from tiledseg.pipeline.execution.executor import Executor


def describing_of(
    options: ObjectOptions, image: Image, finishing: Finishing, keeps_outlines: bool = False
) -> Describing:
    """Return what is to be measured, or refuse options that do not fit an image or its classes."""
    kept_by_model = finishing.rule.names if finishing.rule else ()
    split = classes_to_split(options.split or kept_by_model, finishing.classes)
    if options.split and len(split) == len(finishing.classes) > 1:
        raise InputError(
            "all classes are to be parted, and so there is no background around the objects; "
            "leave it out of `split=`, or end its name in *"
        )
    if finishing.outlines and not split:
        raise InputError("`outlines=` needs `split=`, with the classes that they are objects of")
    summing = Summing(with_all_channels(image), tuple(split), options.ring, keeps_outlines)
    return Describing(
        summing, finishing.classes, finishing.regions, options.positive, are_within_regions=True
    )


def count_objects(
    location: str,
    rasters: Rasters,
    finishing: Finishing,
    describing: Describing,
    executor: Executor,
) -> Objects:
    """Find, number and measure the objects of computed `rasters`, in the folder `location`."""
    labels = rasters.pyramid("labels")
    aspect = rasters.frames[0].source.chunked.scales.aspect
    reach = reach_of(aspect)
    surroundings = label_surroundings(rasters, reach, f"{location}/surroundings", executor)
    scenes = Scene.stored(rasters.frames, labels, surroundings)
    population = population_of(describing.summing.population, scenes, finishing, executor.progress)
    if population and (wider := reach_of(aspect, population.rule.parting.radius(aspect))) != reach:
        surroundings = label_surroundings(rasters, wider, f"{location}/surroundings", executor)
        scenes = Scene.stored(rasters.frames, labels, surroundings)
    ids = dataclasses.replace(labels, location=f"{location}/raster", dtype="uint32")
    numbering = Numbering(f"{location}/pieces", ids, scenes, population)
    numbering.run(executor)
    files = ObjectFiles(location, ids, labels, describing, surroundings)
    return Objects(files, numbering.items, executor)


def write_objects(objects: Objects, suffix: str, path: str) -> None:
    """Write the objects' table, or their detections."""
    describing = objects.files.describing
    if suffix == ".geojson":
        grid = describing.summing.image.grid
        detections.write(objects.detections(), grid, describing.classes, path)
    else:
        object_table.write(objects.batches(), path, suffix, describing.texts)
