import pytest

from orchestrator.errors import BadInput
from orchestrator.settings import read_settings


def test_flags_beat_the_file_and_leave_the_rest(tmp_path):
    (tmp_path / "buildbook.toml").write_text('jobs = 3\r\nbudget = 7\r\nsmoke = "true"\r\n', "utf-8-sig")
    settings = read_settings(tmp_path).changed({"jobs": "5", "budget": None, "test": "make test"})
    assert (settings.jobs, settings.budget, settings.test, settings.smoke) == (5, 7, "make test", "")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("jbos = 3", "jbos"),
        ("jobs = 0", "jobs"),
        ("budget = inf", "budget"),
        ("jobs =", "TOML"),
        ("sandbox = false", "cannot set"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, content, said):
    (tmp_path / "buildbook.toml").write_text(content)
    with pytest.raises(BadInput, match=said):
        read_settings(tmp_path)
