"""The index in SQLite. All SQL is in this package, and the names below are the only way in."""

# mypy: implicit-reexport
# ruff: noqa: F401
from bm25db.store.cache import DEFAULT_MEGABYTES, Memory
from bm25db.store.followed.application import Application, stored_follows
from bm25db.store.followed.aside import Cause
from bm25db.store.followed.declarations import ROWID, Declarations, Join
from bm25db.store.postings.offloading import Workers
from bm25db.store.postings.prefixes import has_stored_set
from bm25db.store.postings.segments import Segment
from bm25db.store.postings.strip import Counts, InField, Strip
from bm25db.store.reader import Reader
from bm25db.store.scratch import scratch_reader
from bm25db.store.sqlite.giving_way import GaveWayError, unless_awaited
from bm25db.store.sqlite.guest import Lender
from bm25db.store.sqlite.internals import all_mappers
from bm25db.store.sqlite.migrate import SCRIPTS
from bm25db.store.sqlite.schema import include_name
from bm25db.store.sqlite.sql import damaged
from bm25db.store.store import Store, is_url, open_store
from bm25db.store.tables.access import Tables
from bm25db.store.tables.codes import Codes
from bm25db.store.tables.columns import WHOLE_NUMBERS
from bm25db.store.tables.dictionary import TermRow, WordRow
from bm25db.store.tables.log import Choice, Impression, Request
from bm25db.store.tables.sorted_values import SortedValues
from bm25db.store.tables.state import (
    MAX_FIELDS,
    Followed,
    Prompts,
    Related,
    Retention,
    Selection,
    Settings,
    VectorModel,
    default_weight,
    source_of_table,
)
from bm25db.store.tables.vectors import Vector
from bm25db.store.upkeep.inspection import analyze, export, stats, terms
from bm25db.store.upkeep.maintenance import backup, bring_up_to_date, check, optimize, restore, restore_file
from bm25db.store.upkeep.reanalysis import rebuild
from bm25db.store.writer import Changes, Writer
