"""`sklearn:NAME`: the small data sets that come with scikit-learn. Nothing is downloaded."""

from mpiqdcsg.data.readers import arrays
from mpiqdcsg.data.table import Reading, Table
from mpiqdcsg.errors import unknown

PREFIX = "sklearn:"
NAMES = ("breast_cancer", "diabetes", "digits", "iris", "wine")


def read(source: str, reading: Reading) -> Table:
    name = source.removeprefix(PREFIX)
    if name not in NAMES:
        raise unknown("scikit-learn data set", name, NAMES)
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    columns = {**dict(zip(bunch.feature_names, bunch.data.T, strict=True)), "target": bunch.target}
    table = arrays.features(columns, reading, source)
    table.classes = "target_names" in bunch and reading.target in (None, "target")
    return table
