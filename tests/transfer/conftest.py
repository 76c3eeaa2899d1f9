import pytest
from typer.testing import CliRunner

from graspd_cli.main import app


@pytest.fixture
def cli():
    """The command in this process, which is quicker. What it would print as its error is raised."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
