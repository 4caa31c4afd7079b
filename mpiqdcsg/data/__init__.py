"""Users' data: reading it, lining it up, and giving each agent its rows."""

from mpiqdcsg.data.shards import shard_names
