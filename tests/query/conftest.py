"""Fixtures that run the same tests on SQLite and on a temporary PostgreSQL server."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
import sqlalchemy as sa

from slu_prob.query import create_catalogue

_DATABASE_IDS = count()


class SQLite:
    name = "sqlite"

    def __init__(self, directory):
        self._directory = directory

    def create_from_script(self, script):
        """Create a database by running the SQL script, and return its path."""
        self.run_script(path := self._make_path(), script)
        return path

    def run_script(self, path, script):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)

    def create_from_rows(self, rows, table="items"):
        """Create a database with ``rows`` as its only table, and return its path."""
        create_catalogue(path := self._make_path(), rows, table)
        return path

    def _make_path(self):
        return self._directory / f"my films #{next(_DATABASE_IDS)}?.db"


class PostgreSQL:
    name = "postgresql"

    def __init__(self, socket_directory, sqlite):
        self._socket_directory, self._sqlite = socket_directory, sqlite

    def create_from_script(self, script):
        """Run the script in a new database if it can see other schemas, or else in a new schema."""
        name = f"films{next(_DATABASE_IDS)}"
        if script and "CREATE SCHEMA" not in script:
            url = f"{self._make_url('postgres')}&options=-csearch_path%3D{name}"
            self.run_script(url, f"CREATE SCHEMA {name}; {script}")
            return url
        self.run_script(self._make_url("postgres"), f"CREATE DATABASE {name}")
        self.run_script(url := self._make_url(name), script)
        return url

    def run_script(self, url, script):
        import psycopg

        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(script)

    def create_from_rows(self, rows, table="items"):
        url = self.create_from_script("SELECT 1")
        sqlite_url = sa.URL.create(
            "sqlite", database=str(self._sqlite.create_from_rows(rows, table))
        )
        source = sa.create_engine(sqlite_url, poolclass=sa.NullPool)
        target = sa.create_engine(url.replace(":", "+psycopg:", 1), poolclass=sa.NullPool)
        with source.connect() as reader, target.begin() as writer:
            original = sa.Table(table, sa.MetaData(), autoload_with=reader)
            columns = [
                sa.Column(c.name, _to_portable_type(c.type), key=f"c{k}")
                for k, c in enumerate(original.c)
            ]
            (copy := sa.Table(table, sa.MetaData(), *columns)).create(writer)
            keys = copy.c.keys()
            records = [dict(zip(keys, r, strict=True)) for r in reader.execute(original.select())]
            writer.execute(copy.insert(), records)
        return url

    def _make_url(self, database):
        return f"postgresql://tester@/{database}?host={self._socket_directory}"


def _to_portable_type(column_type):
    return (
        sa.JSON(none_as_null=True) if isinstance(column_type, sa.JSON) else column_type.as_generic()
    )


def _find_bin_directory():
    """Return the directory of PostgreSQL's server programs, which Debian omits from PATH."""
    candidates = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if candidates[0] is None:
        fail_or_skip = pytest.fail if os.environ.get("SLU_PROB_REQUIRE_POSTGRES") else pytest.skip
        fail_or_skip("PostgreSQL's server is not installed")
    return Path(candidates[0]).resolve().parent


@pytest.fixture(scope="session")
def sqlite(tmp_path_factory):
    return SQLite(tmp_path_factory.mktemp("sqlite"))


@pytest.fixture(scope="session")
def postgresql(sqlite):
    """A server that listens only on a Unix socket in a private temporary directory."""
    bin_directory = _find_bin_directory()
    # PostgreSQL refuses to run as root, and other users cannot access pytest's directories.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="slu-pg-") as directory:
        if user:
            shutil.chown(directory, user)

        def run_program(program, *arguments):
            command = [bin_directory / program, "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, timeout=120)

        run_program(
            "initdb", "-U", "tester", "--auth=trust", "--no-sync", "-EUTF8", "--locale=C.UTF-8"
        )
        options = f"-c listen_addresses='' -k {directory} -c fsync=off -c jit=off"
        run_program("pg_ctl", "start", "--wait", "-o", options, "-l", f"{directory}/log")
        try:
            yield PostgreSQL(directory, sqlite)
        finally:
            run_program("pg_ctl", "stop", "--wait", "--mode=immediate")


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def engine(request):
    return request.getfixturevalue(request.param)
