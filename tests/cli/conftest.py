import pytest

from torchmedieval.cli import execute


@pytest.fixture
def say(capsys):
    def say(*arguments, status=0):
        capsys.readouterr()
        assert execute([str(argument) for argument in arguments]) == status
        printed = capsys.readouterr()
        return printed.err if status == 2 else printed.out

    return say
