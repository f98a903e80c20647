import pytest

from gearwarden.models.pipeline import Pipeline
from support.machines import PLANT, trained_on


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A gearbox with one accelerometer and no speed signal, trained at one speed."""
    return trained_on(PLANT[0], tmp_path_factory.mktemp("gearbox"))


@pytest.fixture
def watch():
    def run(model, *stretches, machine=None, **options):
        """The readings and events of stretches of signal, with a gap before each."""
        pipeline = Pipeline(machine or model.machine, model, 4096, origin="test", **options)
        readings = [r for samples in stretches for r in pipeline.feed(samples, gap=True)]
        return readings, [event for reading in readings for event in reading.events]

    return run
