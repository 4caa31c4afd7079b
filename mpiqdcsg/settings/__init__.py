"""One declaration of every option, and the checks on what users give for them."""

from mpiqdcsg.settings.declaration import Settings
from mpiqdcsg.settings.method import Method
from mpiqdcsg.settings.reading import checked, read_toml, record, validate
