import gc
import os
import tempfile

import jax
import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from rbfjax._runtime import compiling

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")
# Hypothesis would mix in numbers from the modules loaded so far, so examples would follow the tests' order.
providers._get_local_constants = lambda: providers._local_constants

# Tracing makes many objects that live on, and the collector would search them again and again.
gc.set_threshold(100_000)


def pytest_configure(config):
    """Give the run, with its workers and the processes that they start, an empty cache of its own."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["XDG_CACHE_HOME"] = folder.name


@pytest.fixture
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry whenever JAX compiles a program."""
    events = []
    monkeypatch.setattr(compiling, "_programs", 1)  # No release falls within the test by chance.
    monkeypatch.setattr(compiling, "_released", 0)

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
