import pytest

from inspector import ops
from inspector.rules.custom import table


@pytest.fixture(autouse=True)
def _no_ops_left(monkeypatch):
    yield
    # Other tests of this process would have to compile everything again.
    monkeypatch.setattr("jax.clear_caches", lambda: None)
    for name in table.registered():
        ops.unregister(name)
