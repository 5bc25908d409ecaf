import jax
import pytest

# Four virtual devices for the sharding tests, and no silent broadcasting in any test.
jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def four_devices():
    if jax.device_count() < 4:
        pytest.skip("this accelerator has fewer than four devices")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield
