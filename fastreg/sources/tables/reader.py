"""DuckDB's view of a file, a set of files or a frame. Paths and options are bound, and names are quoted."""

import contextlib
import difflib
import glob
import itertools
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from fastreg.runtime.errors import listing, optional, warn
from fastreg.runtime.threads import thread_count
from fastreg.sources.tables.categories import category_names, declared_order, stored_order
from fastreg.sources.tables.delimited import inspect, native_encoding, rewrite, transcode
from fastreg.sources.tables.dialect import Dialect, explain, quoted
from fastreg.sources.tables.files import Files
from fastreg.sources.tables.frames import as_arrow, read_stata, sql_types
from fastreg.sources.tables.parquet_durations import tick_columns, time_from_ticks
from fastreg.sources.tables.workbooks import WORKBOOKS, read_workbooks

PARQUET = (".parquet", ".parq", ".pq")
_FORMATS = {"parquet": PARQUET, "workbook": WORKBOOKS, "stata": (".dta",)}
_UNREAD = (".feather", ".arrow", ".json", ".zip", ".bz2", ".xz", ".lz4", ".sav", ".rds", ".sas7bdat")
# Given several CSV files at once, DuckDB holds the later ones in memory until their turn. One of any size streams.
_CSV_BYTES_AT_ONCE = 32 << 20
# With no integer type a late fraction cannot be rounded, and with no Boolean one yes and no keep their names.
# Times with a zone stay text, since DuckDB would take BST for Bangladesh.
_SNIFFED_TYPES = ["DOUBLE", "DATE", "TIMESTAMP", "TIME", "VARCHAR"]
_FILE = "__fastreg_file"
_INSPECTED = 1 << 20  # characters at the start of a table's text files together, of which each has at least 1/32


def _format_of(paths: Sequence[str]) -> str:
    if other := [path for path in paths if path.lower().endswith(_UNREAD)]:
        raise ValueError(f"{other[0]} is not CSV, Parquet, Stata or a workbook: unpack it, or save it as one of those.")
    formats = {next((name for name, ends in _FORMATS.items() if path.lower().endswith(ends)), "csv") for path in paths}
    if len(formats) > 1:
        raise ValueError("The files must be all Parquet or all CSV, or else all workbooks or all Stata files.")
    return formats.pop()


class Reader:
    def __init__(self, data: Any, dialect: Dialect, n_jobs: int | None) -> None:
        self.dialect, self.n_jobs = dialect, n_jobs
        self.notes = 0  # lines below the table that were passed over
        optional("pyarrow", "tables")
        self.frame, self.options = None, dict[str, Any]()
        self.iso_dates: set[str] = set()  # columns that are read as text, and known to be dates
        self._originals: dict[str, str] = {}  # the user's files, by the paths of their temporary copies
        self._repeated: set[str] = set()
        self.named: set[str] = set()  # the columns that the user asked for by name
        self._spelling: dict[str, str] = {}  # from DuckDB's name for a column to the user's, where they differ
        if hasattr(type(data), "collect"):
            raise TypeError(f"A {type(data).__name__} holds no rows yet: pass its collect(), or the path of its files.")
        if hasattr(data, "columns") and not hasattr(type(data), "__dask_graph__"):
            self.format, self.label, self.frame = "frame", "the frame", as_arrow(data)[: dialect.rows]
            return
        self._found = Files(data)
        self.files = self._found.paths
        self.label = self.files[0] if len(self.files) == 1 else f"the {len(self.files):,} files"
        self.format = _format_of(self.files)
        if self.format == "workbook":
            sheets, self.notes = read_workbooks(self.files, dialect)
            self.frame = sheets[: dialect.rows]
        elif self.format == "stata":
            self.frame = read_stata(self.files)[: dialect.rows]
        elif self.format == "csv":
            self._open_text()

    def _open_text(self) -> None:
        dialect, originals = self.dialect, self.files
        forms = [inspect(path, dialect, _INSPECTED // min(len(originals), 32)) for path in originals]
        sep, skip, encoding = forms[0].sep, forms[0].skip, native_encoding(dialect)
        regular = forms[0].regular and len(set(forms)) == 1
        if not (regular and encoding):
            folder = tempfile.mkdtemp(prefix="fastreg-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            self.files = self._found.paths = [os.path.join(folder, f"{k}.csv") for k in range(len(originals))]
            for path, form, copy in zip(originals, forms, self.files, strict=True):
                self._originals[copy] = path
                if regular:
                    transcode(path, dialect, copy)
                else:
                    self.notes += rewrite(path, dialect, form, copy)
            sep, skip, encoding = (sep, skip, "utf-8") if regular else (",", 0, "utf-8")
        self.options = {
            "header": True,
            "sep": sep,
            "skip": skip,
            "encoding": encoding,
            "quote": '"',
            "comment": "",  # a guessed one would drop rows such as "#12,…"
            "auto_type_candidates": _SNIFFED_TYPES,
            "decimal_separator": dialect.decimal,
            "nullstr": ["", *dialect.na],
        }
        if dialect.date_format and "%Z" not in dialect.date_format:
            self.set_date_format(dialect.date_format)

    @cached_property
    def categories(self) -> list[str]:
        """The columns that a frame or a Parquet file declares to be categories."""
        stored = category_names(self._schemas if self.frame is None else [self.frame.schema])
        return [self._spelling.get(name, name) for name in stored]

    def declared_levels(self, name: str) -> list[Any]:
        """Those of such a column, in their own order, where they have one."""
        stored = self._sql_name(name)
        return stored_order(self.files, stored) if self.frame is None else declared_order(self.frame, stored)

    @property
    def duckdb(self) -> Any:
        return optional("duckdb", "tables")

    def set_date_format(self, pattern: str) -> None:
        self.options["timestampformat" if re.search("%[HI]", pattern) else "dateformat"] = pattern
        self.__dict__.pop("_sql_types", None)
        self.__dict__.pop("types", None)

    def parses_dates(self, name: str) -> bool:
        """Whether that column's dates are read by a pattern."""
        return (self.format == "csv" or self.types[name] == "VARCHAR") and name not in self.iso_dates

    def keep_as_text(self, names: Sequence[str]) -> None:
        """Read these columns as they are written, whatever they look like."""
        types = self.types
        if self.format == "csv" and (typed := [self._sql_name(name) for name in names if types[name] != "VARCHAR"]):
            self.options["types"] = {**self.options.get("types", {}), **dict.fromkeys(typed, "VARCHAR")}
            self._sql_types.update(self.options["types"])
            self.__dict__.pop("types")

    @cached_property
    def _database(self) -> Any:
        settings = {
            "threads": thread_count(self.n_jobs),
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,  # it would grow with the files
        }
        return self.duckdb.connect(config=settings)

    @contextlib.contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            with self._database.cursor() as connection:
                connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
                connection.execute("SET streaming_buffer_size = '64MB'")  # so that reading goes on during our work
                connection.execute("SET VARIABLE marks = ?", [["", *self.dialect.na]])
                connection.execute("SET VARIABLE pattern = ?", [self.dialect.date_format or "%Y-%m-%d"])
                if self.frame is not None:
                    connection.register("frame", self.frame)
                yield connection
        except (self.duckdb.Error, OSError) as error:  # Arrow passes a reader's errors on as OSError
            message = str(error)
            for copy, original in self._originals.items():
                message = message.replace(copy, original)
            raise ValueError(explain(self.label, message, advise=self.format != "parquet")) from None

    def _call(self, connection: Any, function: str, files: Any, **more: Any) -> str:
        """SQL for a table function. Its arguments are bound to variables, since a query with parameters of
        its own would be run whole before its first batch."""
        options = {name: value for name, value in {**self.options, **more}.items() if value is not None}
        for name, value in {"files": files, **options}.items():
            connection.execute(f'SET VARIABLE "{name}" = ?', [value])
        named = "".join(f", {name} = getvariable('{name}')" for name in options)
        return f"{function}(getvariable('files'){named})"

    def _run(
        self, connection: Any, query: str, files: Sequence[str] = (), stored_only: bool = False, **more: Any
    ) -> Any:
        """DuckDB's queries may begin with their FROM clause, which this supplies."""
        if self.frame is not None:
            return connection.sql(f"FROM frame {query}")
        more |= {"hive_partitioning": False, "union_by_name": len(self.files) > 1 or None}
        derived = {} if stored_only else self._derived
        more |= {"filename": _FILE} if derived else {}
        table = self._call(connection, f"read_{self.format}", list(map(glob.escape, files or self.files)), **more)
        if not derived:
            return connection.sql(f"FROM {table} {query}")

        def by_file(values: list[Any]) -> str:
            variable = f"by_file_{next(numbers)}"
            connection.execute(f"SET VARIABLE {variable} = ?", [values])
            return f"getvariable('{variable}')[list_position(getvariable('paths'), {_FILE})]"

        numbers = itertools.count()
        connection.execute("SET VARIABLE paths = ?", [self.files])
        stored = [name for name in connection.sql(f"FROM {table}").columns if name != _FILE]
        names = [*stored, *(name for name in derived if name not in stored)]
        listed = (f"{derived[name](by_file)} AS {quoted(name)}" if name in derived else quoted(name) for name in names)
        return connection.sql(f"FROM (SELECT {', '.join(listed)} FROM {table}) {query}")

    @cached_property
    def _schemas(self) -> list[Any]:
        import pyarrow.parquet

        try:
            return [pyarrow.parquet.read_schema(path) for path in self.files] if self.format == "parquet" else []
        except (OSError, pyarrow.ArrowException):  # DuckDB will say what is wrong
            return []

    @cached_property
    def _derived(self) -> dict[str, Callable[[Callable[[list[Any]], str]], str]]:
        """SQL for the columns that depend on a row's file: times stored as counts, and the keys of its folders."""
        derived: dict[str, Any] = {
            name: partial(time_from_ticks, name, ticks) for name, ticks in tick_columns(self._schemas).items()
        }
        if self._found.keys:
            with self._connection() as connection:
                stored = {name.lower() for name in self._run(connection, "SELECT *", stored_only=True).columns}
            for key, values in self._found.keys.items():
                if key.lower() not in stored:
                    derived[key] = lambda by_file, values=values: f"CAST({by_file(values)} AS VARCHAR)"
        return derived

    def _parts(self, connection: Any) -> Iterator[Any]:
        """Consecutive parts of the table, each with the columns and types of the whole."""
        runs = self._found.runs(_CSV_BYTES_AT_ONCE) if self.format == "csv" else []
        if len(runs) < 2:
            yield self._run(connection, "SELECT *")
            return
        wanted = {name.lower() for name, kind in self._sql_types.items() if kind == "VARCHAR"}
        for files in runs:
            read = partial(self._run, connection, "SELECT *", files)
            part = read(types=None)
            found = dict(zip(part.columns, map(str, part.types), strict=True))
            if text := [name for name, kind in found.items() if kind != "VARCHAR" and name.lower() in wanted]:
                part = read(types=dict.fromkeys(text, "VARCHAR"))
            present = set(map(str.lower, found))
            yield part.project(
                ", ".join(
                    f"CAST({quoted(name) if name.lower() in present else 'NULL'} AS {kind}) AS {quoted(name)}"
                    for name, kind in self._sql_types.items()
                )
            )

    @cached_property
    def _sql_types(self) -> dict[str, str]:
        if self.frame is not None and (simple := sql_types(self.frame)):
            return simple
        types = self._described()
        folded = set(map(str.lower, types))
        if any(re.fullmatch(r".*_\d+", name) and name.rpartition("_")[0].lower() in folded for name in types):
            header = self._header()  # DuckDB renames a column that differs from another in case alone, or not at all
            renamed = {name: true for name, true in zip(types, header, strict=False) if name.startswith(f"{true}_")}
            self._repeated = {true for true in renamed.values() if header.count(true) > 1}
            self._spelling |= {name: true for name, true in renamed.items() if true not in self._repeated}
        return types

    def _described(self) -> dict[str, str]:
        with self._connection() as connection:
            table = self._run(connection, "SELECT *")
            return dict(zip(table.columns, map(str, table.types), strict=True))

    def _header(self) -> list[str]:
        if self.format != "csv":
            return self.frame.column_names if self.frame is not None else self._schemas[0].names
        with self._connection() as connection:
            options: dict[str, Any] = {"header": False, "all_varchar": True, "types": None}
            first = self._run(connection, "SELECT * LIMIT 1", self.files[:1], True, **options).fetchall()[0]
        return [(cell or "").strip() for cell in first]

    @cached_property
    def types(self) -> dict[str, str]:
        """Each column's SQL type, in order."""
        return {self._spelling.get(name, name): kind for name, kind in self._sql_types.items()}

    def _sql_name(self, name: str) -> str:
        return next((own for own, spelt in self._spelling.items() if spelt == name), name)

    def stored(self, name: str) -> Any:
        """The frame's own column."""
        return self.frame.column(list(self.types).index(name))  # type: ignore[union-attr]

    def column(self, name: str) -> str:
        """SQL for it."""
        return quoted(self._sql_name(name))

    def date_formats(self) -> dict[str, str | None]:
        """The patterns that the sniffer chose for the first file's DATE and TIMESTAMP columns."""
        with self._connection() as connection:
            table = self._call(connection, "sniff_csv", glob.escape(self.files[0]))
            found = connection.sql(f"SELECT DateFormat, TimestampFormat FROM {table}").fetchall()[0]
        return dict(zip(("DATE", "TIMESTAMP"), found, strict=True))

    def count(self) -> int:
        if not self.types or self.frame is not None:
            return self.frame.num_rows if self.frame is not None else 0
        return sum(batch.num_rows for batch in self.batches(["1"], 1 << 16))

    def any_row(self, condition: str) -> bool:
        with self._connection() as connection:
            return bool(self._run(connection, f"SELECT 1 WHERE {condition} LIMIT 1").fetchall())

    def batches(self, expressions: Sequence[str], rows: int, limit: int | None = None) -> Iterator[Any]:
        """Arrow record batches of the `expressions`, in the table's order."""
        limit = min(filter(None, (limit, self.dialect.rows)), default=None)
        listed = ", ".join(f"{expression} AS _{k}" for k, expression in enumerate(expressions))
        with self._connection() as connection:
            for part in self._parts(connection):
                result = part.project(listed).limit(limit) if limit else part.project(listed)
                for batch in (getattr(result, "to_arrow_reader", None) or result.fetch_arrow_reader)(rows):
                    yield batch
                    if limit and not (limit := limit - batch.num_rows):
                        return

    def require(self, names: Sequence[str]) -> None:
        """A name may differ from the table's in case, or by the spaces around it. The column takes that spelling."""
        self.named.update(names)
        for name in names:
            plain = name.strip().lower()
            alike = [] if name in self.types else [other for other in self.types if other.strip().lower() == plain]
            if len(alike) == 1 and alike[0] not in self.named:
                if alike[0].strip() != name.strip():
                    warn(UserWarning(f"{self.label} has no column {name!r}, so {alike[0]!r} is read in its place."))
                self._spelling[self._sql_name(alike[0])] = name
                self.__dict__.pop("types")
        if absent := [repr(name) for name in names if name not in self.types]:
            folded, hint = {name.lower(): name for name in self.types}, ""
            if near := difflib.get_close_matches(absent[0][1:-1].lower(), folded, 1, 0.75):
                hint = f" Did you mean {folded[near[0]]!r}?"
            if self.format in ("csv", "workbook"):
                hint += " If that is not the header, pass skip= with the number of lines above it."
                hint += (
                    " If the columns have run together, pass sep=; for columns aligned by spaces, sep='\\s+'."
                    if self.format == "csv"
                    else " For another sheet, pass sheet=."
                )
            raise ValueError(
                f"There is no column {listing(absent)} in {self.label}. "
                f"Its columns are {listing([repr(name[:80]) for name in self.types], 40)}.{hint}"
            )
        self.require_distinct(names)

    def require_distinct(self, names: Sequence[str]) -> None:
        if twice := [repr(name) for name in dict.fromkeys(names) if name in self._repeated]:
            raise ValueError(f"The header of {self.label} has {listing(twice)} more than once. Rename the others.")
