"""Read-only database connections, with one-line errors that omit the password."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from slu_prob.data import DataError
from slu_prob.data.files import StrPath

_PSYCOPG = "postgresql+psycopg"  # the driver that the postgres extra installs
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|odbc_connect|conninfo|dsn", re.IGNORECASE)
_PASSWORD_ASSIGNMENT = re.compile(r"(password|passwd|pwd)['\"]?\s*[=:]", re.IGNORECASE)


class Database:
    """A SQLite file or a database at a SQLAlchemy URL."""

    def __init__(self, url_or_file: StrPath) -> None:
        url = _parse_url(os.fspath(url_or_file))
        backend = url.get_backend_name()
        self._secrets, self._uses_psycopg = _list_secrets(url), url.drivername == _PSYCOPG
        self.is_postgresql = backend == "postgresql"
        self._version_connection: sa.Connection | None = None
        if backend == "sqlite":
            self.name = url.database or ":memory:"
            self.engine = _open_sqlite(self.name)
        else:
            self.name = f"{backend} database {url.database or ''}".strip()
            with self._translate_errors():
                self.engine = sa.create_engine(
                    url, pool_pre_ping=True, execution_options={"postgresql_readonly": True}
                )

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """Yield a connection whose transaction is never committed."""
        with self._translate_errors(), self.engine.connect() as connection:
            yield connection

    def read_version(self) -> object:
        """Return a value that differs from the last one if the data may have changed.

        Calls must not be concurrent.
        """
        if self.is_postgresql:
            with self.connect() as connection:
                return connection.scalar(sa.text("SELECT CAST(txid_current_snapshot() AS text)"))
        if self.engine.name != "sqlite":
            return object()
        with self._translate_errors():  # SQLite's versions are comparable only within a connection
            connection = self._version_connection = (
                self._version_connection or self.engine.connect()
            )
            return connection, connection.exec_driver_sql("PRAGMA data_version").scalar()

    def close(self) -> None:
        if self._version_connection is not None:
            self._version_connection.close()
            self._version_connection = None
        self.engine.dispose()

    def build_error(self, cause: str) -> DataError:
        return DataError(f"{self.name}: {cause}")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except ImportError as error:
            hint = "; run pip install 'slu-prob[postgres]'" if self._uses_psycopg else ""
            raise self.build_error(f"its driver is not installed: {error}{hint}") from None
        except sa.exc.NoSuchTableError as error:  # its message is only the table name
            raise self.build_error(f"no such table: {error}") from None
        except (sa.exc.SQLAlchemyError, UnicodeError) as error:
            cause = str(getattr(error, "orig", None) or error)
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise self.build_error(cause.strip().partition("\n")[0]) from None


def _parse_url(source: str) -> sa.URL:
    if "://" not in source:
        has_credentials = ("@" in source and ":" in source) or _PASSWORD_ASSIGNMENT.search(source)
        if has_credentials and not Path(source).exists():
            raise _build_url_error()
        return sa.URL.create("sqlite", database=source)
    try:
        url = sa.make_url(source)
    except (sa.exc.ArgumentError, ValueError):
        raise _build_url_error() from None
    # After an unescaped @, the rest of the password is parsed as fields that errors would show.
    options = [(key, value) for key, values in url.normalized_query.items() for value in values]
    fields = [
        url.username,
        url.host,
        url.database,
        *(v for k, v in options if not _SECRET_KEY.search(k)),
    ]
    has_stray_at = url.password and "@" in f"{url.host}{url.database}{''.join(url.query)}"
    if has_stray_at or any(_PASSWORD_ASSIGNMENT.search(field or "") for field in fields):
        raise _build_url_error()
    return url.set(drivername=_PSYCOPG) if url.drivername in ("postgres", "postgresql") else url


def _list_secrets(url: sa.URL) -> list[str]:
    options = url.normalized_query.items()
    secrets = [value for key, values in options if _SECRET_KEY.search(key) for value in values]
    return sorted(filter(None, [url.password, *secrets]), key=len, reverse=True)


def _build_url_error() -> DataError:
    return DataError(
        "the database URL should read dialect://user:password@host/name, with any other @ as %40"
    )


def _open_sqlite(name: str) -> sa.Engine:
    path = Path(name).expanduser().resolve()
    if not path.is_file():
        raise DataError(f"{name}: no such database file")

    def open_connection() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, check_same_thread=False)
        # One cell of invalid UTF-8 must not make its whole column unreadable.
        connection.text_factory = partial(str, encoding="utf-8", errors="replace")
        return connection

    return sa.create_engine("sqlite://", creator=open_connection, poolclass=sa.QueuePool)
