import os

import pytest
from hypothesis import HealthCheck, settings
from support import ENGINES, FORMS, patches, start

import taijax as ti

os.environ.pop("TAIJAX_BACKEND", None)
os.environ["TI_OFFLINE_CACHE"] = "0"

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=12, derandomize=True, **_common)
settings.register_profile("sweep", max_examples=300, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def _fresh_program():
    yield
    with patches:
        ti.reset()


@pytest.fixture(params=ENGINES)
def engine(request):
    """Runs a test on the interpreter and on both engines of the vectoriser."""
    start(request.param)
    return request.param


@pytest.fixture(params=FORMS)
def form(request):
    """Runs a test on each engine, and on JAX under each schedule and as it would on an accelerator."""
    start(request.param)
    return request.param
