"""Marks the tests that start a control plane. `make test` runs them one at a time, and the others beside them."""

import pytest


def pytest_configure(config):
    config.addinivalue_line("markers", "control_plane: starts or uses kube-apiserver")
    config.addinivalue_line("markers", "one_mode: a test of the planner that runs once, with its policies as written")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "control_plane" in item.fixturenames or item.path.name == "test_demo.py":
            item.add_marker("control_plane")
