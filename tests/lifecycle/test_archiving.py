import pytest

from graspd import Conflict
from graspd.spec import StudySpec
from graspd.wire import Ask
from graspd_server.lifecycle import archiving, restoring
from graspd_server.store.engine import open_engine, parse_url
from tests.support import LINE, spec
from tests.support.in_process import coordinate, tell


def edit(coordinator, **settings):
    return coordinator.apply("s", StudySpec(**spec(**settings)))


async def whole(chunks):
    return b"".join([chunk async for chunk in chunks])


@pytest.mark.parametrize(
    "settings",
    [
        {"space": {"x": LINE["x"] | {"high": 2}}},
        {"space": LINE | {"y": LINE["x"] | {"default": 0.5}}},
        {"constraints": ["value > 1"]},
    ],
)
def test_an_export_outlasts_an_edit_and_new_trials(settings):
    async def scenario(coordinator):
        await coordinator.ask("s", Ask(count=2))
        await tell(coordinator, 0, value=1)
        before = await coordinator.info("s")
        chunks = await archiving.pack(coordinator, "s")
        await edit(coordinator, **settings)
        await coordinator.ask("s", Ask(count=3))
        await restoring.restore(coordinator, await whole(chunks), "t")
        return before, await coordinator.info("t")

    before, copy = coordinate(open_engine(parse_url(None)), scenario)
    assert (copy.spec.space, copy.spec.constraints, copy.counts) == (before.spec.space, [], before.counts)
    assert copy.best.model_dump(exclude={"revision"}) == before.best.model_dump(exclude={"revision"})


def test_an_export_fails_rather_than_hold_a_result_that_its_spec_cannot_judge():
    async def scenario(coordinator):
        await edit(coordinator, constraints=["size < 1"])
        await coordinator.ask("s", Ask())
        chunks = await archiving.pack(coordinator, "s")
        await edit(coordinator)
        await tell(coordinator, 0, value=1)
        await whole(chunks)

    with pytest.raises(Conflict, match="constraint"):
        coordinate(open_engine(parse_url(None)), scenario)
