"""The time spent on loading and compiling kernels, which is no part of any round."""

import time


class Stopwatch:
    """It runs inside `with`. Another thread may read it meanwhile."""

    def __init__(self) -> None:
        self.spent = 0.0
        self.starts: list[float] = []

    def __enter__(self) -> None:
        self.starts.append(time.perf_counter())

    def __exit__(self, *_: object) -> None:
        began = self.starts.pop()
        self.spent += 0 if self.starts else time.perf_counter() - began


COMPILING = Stopwatch()


def compile_seconds() -> float:
    return COMPILING.spent + sum(time.perf_counter() - began for began in COMPILING.starts[:1])
