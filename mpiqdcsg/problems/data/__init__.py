"""Users' data: reading it, lining it up, and giving each agent its rows."""

from mpiqdcsg.problems.data.shards import shard_names

__all__ = ["shard_names"]
