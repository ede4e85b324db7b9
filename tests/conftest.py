import os

import pytest
from hypothesis import settings
from stage import Stage

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def stage(tmp_path):
    os.environ["BUILDBOOK_HOME"] = str(tmp_path / "home")
    stage = Stage(tmp_path / "my repo é")
    with stage.server:
        stage.server.capture()
        yield stage
    assert stage.server.refused == []
