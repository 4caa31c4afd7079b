"""The libraries that the tests can do without."""

import importlib.util

import pytest


def skip_unless_installed(code):
    for name in ("torch", "cvxpy"):
        if f"import {name}" in code and not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
