// Passes a SELECT's rows on, and fails it if there are more than `max_rows`.
//
// Each function frees its arguments and what the host gave it, and the bindings free what it returns.

#include "property.h"
#include "wit.h"

static uint64_t max_rows = 1000;

bool exports_handler_configure(exports_handler_setup_t *setup, wit_string_t *err) {
  bool is_valid = true;
  for (size_t i = 0; i < setup->properties.len; i++) {
    is_valid = is_valid && read_number(&setup->properties.ptr[i], "max_rows", &max_rows);
  }
  exports_handler_setup_free(setup);
  if (!is_valid) wit_string_dup(err, "the only property is `max_rows`, a whole number from 1");
  return is_valid;
}

bool exports_handler_route(exports_handler_statement_t *statement, exports_handler_decision_t *ret, host_error_t *err) {
  const bool is_select = statement->verb == EXPORTS_HANDLER_VERB_SELECT;
  ret->tag = is_select ? EXPORTS_HANDLER_DECISION_TAKE : EXPORTS_HANDLER_DECISION_DECLINE;
  exports_handler_statement_free(statement);
  return true;
}

bool exports_handler_process(exports_handler_statement_t *statement, host_outcome_t *ret, host_error_t *err) {
  const host_cursor_t cursor = host_query(&statement->sql, &(host_list_value_t){});
  exports_handler_statement_free(statement);

  host_list_column_t columns;
  if (!host_columns(cursor, &columns, err)) return false;
  const size_t width = columns.len;
  host_send_columns(&columns);
  host_list_column_free(&columns);

  for (uint64_t count = 0; count <= max_rows;) {
    host_rows_t rows;
    if (!host_fetch(cursor, &rows, err)) return false;
    if (rows.lengths.len == 0) return host_finish(cursor, ret, err);
    count += rows.lengths.len / width;
    if (count <= max_rows) host_send_rows(&rows);
    host_rows_free(&rows);
  }
  *err = (host_error_t){};
  wit_string_dup(&err->message, "too many rows: add a LIMIT");
  return false;
}
