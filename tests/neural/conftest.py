import pytest

import rbfjax


@pytest.fixture
def reloaded(tmp_path):
    def through_file(model):
        rbfjax.save(tmp_path / "model.rbf", model)
        loaded = rbfjax.load(tmp_path / "model.rbf")
        assert str(loaded) == str(model)
        return loaded

    return through_file
