"""Replays a run from its saved settings, and holds every frame against its capture."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiqdcsg import wire
from mpiqdcsg.api.result import Result
from mpiqdcsg.engine import resume
from mpiqdcsg.engine.execution import prepare, single_threaded
from mpiqdcsg.engine.loop import Clock, iterate
from mpiqdcsg.errors import InputError, RunError
from mpiqdcsg.gossip import Channel, Channels
from mpiqdcsg.settings import checked
from mpiqdcsg.store import folder
from mpiqdcsg.store.capture import file_names
from mpiqdcsg.transport import Comm

READ_BYTES = 1 << 23


@dataclass(frozen=True)
class Audit:
    """What was found to be the same."""

    rounds: int
    frames: int
    bytes: int


def audit(path: str | os.PathLike[str], **settings: Any) -> Audit:
    """Replay in this process. Raises `RunError` at the first agent and round that differ.

    `settings` supply what the folder cannot: Python objects, and files that have moved.
    """
    run = Path(path)
    saved, result = resume.read_record(run), Result(run)
    given = resume.inherit(saved, checked(settings), run)
    if not given.get("capture"):
        raise InputError(f"{run} has no capture to audit: run it with --capture")
    rounds = result.summary["iterations"]
    with Comm.alone() as comm, single_threaded():
        job, identity = prepare(comm, given, saved, run)
        if saved["method_version"] != identity["method_version"]:
            raise InputError(
                f"{run} was captured by another version of {job.algorithm.name} (release "
                f"{saved.get('version')}), whose frames this one does not reproduce"
            )
        comparison = Comparison(job.channels, run / folder.WIRE)
        iterate(job.algorithm, Clock(), rounds)
        comparison.check_nothing_is_left(rounds)
        replayed = job.problem.to_user(job.algorithm.answer())
    if not np.array_equal(replayed, result.solution, equal_nan=True):
        raise RunError(f"every frame matches, but {run / folder.SOLUTION} is not the replay's")
    facts = {
        "bits_per_link": job.channels.most_bits,
        "state_sha256": hashlib.sha256(replayed.astype("<f8").tobytes()).hexdigest(),
    }
    for name, value in facts.items():
        if result.summary.get(name) != value:
            raise RunError(f"every frame matches, but {name} in {folder.SUMMARY} should be {value}")
    return Audit(rounds, comparison.frames, sum(comparison.offsets))


class Comparison:
    """Reads the capture as the replay goes. It keeps no file open, for there may be thousands."""

    def __init__(self, channels: Channels, captured: Path) -> None:
        self.senders = [ends[0] for ends in channels.streams.ends()]
        self.names = channels.network.names
        self.paths = [captured / name for name in file_names(channels)]
        self.offsets = [0] * len(self.paths)
        self.ahead = [memoryview(b"")] * len(self.paths)
        self.frames = 0
        for path in self.paths:
            if not path.is_file():
                raise RunError(f"{path} is missing from the capture")
        channels.observe(self.compare)

    def compare(self, channel: Channel) -> None:
        frames = sorted(channel.sent_frames(), key=lambda sent: self.senders[sent[0]])
        for file, frame in frames:
            if len(self.ahead[file]) < len(frame):
                with self.paths[file].open("rb") as source:
                    source.seek(self.offsets[file])
                    self.ahead[file] = memoryview(
                        source.read(len(frame) + READ_BYTES // len(self.paths))
                    )
            found, self.ahead[file] = self.ahead[file][: len(frame)], self.ahead[file][len(frame) :]
            if found != frame:
                raise RunError(
                    f"{self._who(file)} differs in round {channel.k}, in the frame at byte "
                    f"{self.offsets[file]} of {self.paths[file]}: {_explain(channel, found, frame)}"
                )
            self.offsets[file] += len(frame)
        self.frames += len(frames)

    def check_nothing_is_left(self, rounds: int) -> None:
        for file, path in enumerate(self.paths):
            if extra := path.stat().st_size - self.offsets[file]:
                raise RunError(
                    f"{self._who(file)} differs in round {rounds}: the run had ended, but {path} "
                    f"has {extra} more bytes"
                )

    def _who(self, file: int) -> str:
        agent = self.senders[file]
        return f"agent {agent}" + (
            "" if self.names[agent] == str(agent) else f" ({self.names[agent]})"
        )


def _explain(channel: Channel, found: memoryview, replayed: memoryview) -> str:
    """Decode both frames, and name the first codeword that differs."""
    if len(found) < len(replayed):
        return "the capture ends there"
    before = offset = 0
    for field in channel.fields:
        theirs, ours = (
            wire.unpack(bytes(frame[offset : offset + field.length]), *field)
            for frame in (found, replayed)
        )
        for j in np.flatnonzero(theirs != ours):
            return f"codeword {before + j} is {theirs[j]}, and the replay has {ours[j]}"
        before, offset = before + field.codewords, offset + field.length
    return "its padding is not zero"
