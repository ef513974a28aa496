"""Passes a SELECT's rows on, and fails it if there are more than `max_rows`."""

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports.handler import Decision, Decision_Decline, Decision_Take, Setup, Statement, Verb
from wit_world.imports import host


class Handler(exports.Handler):
    # The bindings make several objects of this class, so the settings belong to the class.
    max_rows = 1000

    def configure(self, setup: Setup) -> None:
        for name, text in setup.properties:
            if name != "max_rows" or not text.isdecimal() or int(text) == 0:
                raise Err("the only property is `max_rows`, a whole number from 1")
            Handler.max_rows = int(text)

    def route(self, statement: Statement) -> Decision:
        return Decision_Take() if statement.verb == Verb.SELECT else Decision_Decline()

    def process(self, statement: Statement) -> host.Outcome:
        # A query that fails raises Err, which goes to the client.
        cursor = host.query(statement.sql, [])
        columns = host.columns(cursor)
        host.send_columns(columns)
        count = 0
        while (rows := host.fetch(cursor)).lengths:
            count += len(rows.lengths) // len(columns)
            if count > self.max_rows:
                raise Err(host.Error(code=0, state="", message="too many rows: add a LIMIT"))
            host.send_rows(rows)
        return host.finish(cursor)
