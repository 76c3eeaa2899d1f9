"""PostgreSQL plans from statistics that know nothing of a new study. Queries under its lock must stay cheap anyway."""

import pytest
from sqlalchemy import text

from graspd.spec import StudySpec
from graspd_server.store.engine import open_engine, parse_url
from graspd_server.store.ledger import Ledger, insert_study
from graspd_server.store.reader import NUMBERED, Reader
from tests.support import spec

TRIALS = text("""
    INSERT INTO trials (study_id, number, digest, repeat, state, excluded, revision, loss, document)
    SELECT :study, n, int8send(n), 0, 'complete', false, 0, n, repeat('x', 300) FROM generate_series(0, 2999) n
""")
RUNGS = text("""
    INSERT INTO rungs (study_id, rung, number, loss)
    SELECT :study, rung, n, n + rung FROM generate_series(0, 2999) n, unnest(ARRAY[1, 3, 9]) rung
""")
ROWS_READ = text("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables")


def large_study(connection, name):
    reader = Reader(connection, None)
    insert_study(reader, StudySpec(**spec(name=name)))
    ledger = Ledger(reader, name)
    for statement in (TRIALS, RUNGS):
        connection.execute(statement, {"study": ledger.study.id})
    return ledger


@pytest.fixture(params=["never analysed", "analysed before the study"])
def ledger(request, cluster):
    engine = open_engine(parse_url(cluster.new_database()))
    # Nothing is committed, so autovacuum cannot step in.
    with engine.connect() as connection:
        if request.param != "never analysed":
            large_study(connection, "older")
            connection.execute(text("ANALYZE"))
        yield large_study(connection, "new")
    engine.dispose()


def test_a_stopping_decision_reads_only_the_trials_that_it_compares(ledger):
    before = ledger.reader.connection.scalar(ROWS_READ)
    assert ledger.rung(3, besides=2999, limit=20) == [(n, n + 3, "complete") for n in range(2998, 2978, -1)]
    assert ledger.leaders([3, 9, 27], limit=20) == {n: {3: n + 3, 9: n + 9} for n in range(20)}
    assert ledger.curves([7, 2000], [1, 27]) == {7: {1: 8}, 2000: {1: 2001}}
    assert 0 < ledger.reader.connection.scalar(ROWS_READ) - before < 200


def test_asks_and_tells_read_only_their_own_trials(ledger):
    before, numbers = ledger.reader.connection.scalar(ROWS_READ), range(0, 3000, 300)
    assert len(ledger.reader.rows_among(NUMBERED, numbers, study=ledger.study.id)) == 10
    assert len(ledger.find([number.to_bytes(8) for number in numbers])) == 10
    assert 0 < ledger.reader.connection.scalar(ROWS_READ) - before < 50
