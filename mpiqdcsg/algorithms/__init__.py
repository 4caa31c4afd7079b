"""One file per algorithm, with its equations at the top."""

from functools import partial

from mpiqdcsg import plugins
from mpiqdcsg.interfaces import Algorithm

ALL = plugins.discover(__name__, Algorithm)  # type: ignore[type-abstract]
find = partial(plugins.find, Algorithm, ALL)  # type: ignore[type-abstract]
