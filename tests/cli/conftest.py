import pytest

from abreast.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder of its own, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more):
        main([*words.split(), *map(str, more)])
        return capsys.readouterr().out

    return run
