// Package plugin passes a SELECT's rows on, and fails it if there are more than `max_rows`.
package plugin

import (
	"strconv"

	handler "plugins/my-plugin/bindings/imports/shardcat_plugin_handler"
	host "plugins/my-plugin/bindings/imports/shardcat_plugin_host"
	"plugins/my-plugin/bindings/types"
)

var maxRows = 1000

// Configure runs once on each instance.
func Configure(setup handler.Setup) types.Result[types.Unit, string] {
	for _, property := range setup.Properties {
		number, err := strconv.Atoi(property.F1)
		if property.F0 != "max_rows" || err != nil || number < 1 {
			return types.Err[types.Unit]("the only property is `max_rows`, a whole number from 1")
		}
		maxRows = number
	}
	return types.Ok[types.Unit, string](types.Unit{})
}

// Route decides who answers.
func Route(statement handler.Statement) types.Result[handler.Decision, host.Error] {
	if statement.Verb == handler.Verb_Select {
		return types.Ok[handler.Decision, host.Error](handler.MakeDecisionTake())
	}
	return types.Ok[handler.Decision, host.Error](handler.MakeDecisionDecline())
}

// Process answers a statement that Route took.
func Process(statement handler.Statement) types.Result[host.Outcome, host.Error] {
	cursor := host.Query(statement.Sql, nil)
	columns := host.Columns(cursor)
	if columns.IsErr() {
		return types.Err[host.Outcome](columns.Err())
	}
	host.SendColumns(columns.Ok())
	for count := 0; ; {
		rows := host.Fetch(cursor)
		if rows.IsErr() {
			return types.Err[host.Outcome](rows.Err())
		}
		if len(rows.Ok().Lengths) == 0 {
			return host.Finish(cursor)
		}
		if count += len(rows.Ok().Lengths) / len(columns.Ok()); count > maxRows {
			return types.Err[host.Outcome](host.Error{Message: "too many rows: add a LIMIT"})
		}
		host.SendRows(rows.Ok())
	}
}
