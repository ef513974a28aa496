// Places an integer key in blocks: `size` keys go to one shard, the next `size` to the next, and so round.
//
// Each function frees its arguments, and the bindings free what it returns.

#include "property.h"
#include "wit.h"

#include <stdlib.h>

static uint64_t size = 1000;
static uint64_t shards = 1;

static bool block_of(const exports_partition_value_t *key, uint64_t *block) {
  if (key->tag == EXPORTS_PARTITION_VALUE_INT ? key->val.int_ < 0 : key->tag != EXPORTS_PARTITION_VALUE_UINT) {
    return false;
  }
  *block = key->val.uint / size;
  return true;
}

bool exports_partition_configure(exports_partition_setup_t *setup, exports_partition_description_t *ret,
                                 wit_string_t *err) {
  const char *problem = setup->columns.len == 1 ? nullptr : "the key must be one column";
  for (size_t i = 0; i < setup->properties.len; i++) {
    if (!read_number(&setup->properties.ptr[i], "size", &size)) {
      problem = "the only property is `size`, a whole number from 1";
    }
  }
  shards = setup->shard_count;
  exports_partition_setup_free(setup);
  *ret = (exports_partition_description_t){};
  if (problem) wit_string_dup(err, problem);
  return !problem;
}

void exports_partition_locate(exports_partition_list_value_t *values, int64_t now,
                              exports_partition_list_result_place_string_t *ret) {
  ret->len = values->len;
  ret->ptr = calloc(ret->len, sizeof *ret->ptr);
  for (size_t i = 0; i < values->len; i++) {
    uint64_t block = 0;
    if (block_of(&values->ptr[i], &block)) {
      ret->ptr[i].val.ok.shard = block % shards;
    } else {
      ret->ptr[i].is_err = true;
      wit_string_dup(&ret->ptr[i].val.err, "the key must be an integer, 0 or more");
    }
  }
  exports_partition_list_value_free(values);
}

// False asks every shard, and is always right.
bool exports_partition_cover(exports_partition_list_span_t *spans, wit_list_u32_t *ret) {
  const exports_partition_span_t *span = &spans->ptr[0];
  uint64_t first = 0;
  uint64_t last = 0;
  const bool is_narrow = span->low.is_some && block_of(&span->low.val, &first) && span->high.is_some &&
                         block_of(&span->high.val, &last) && last - first < shards;
  exports_partition_list_span_free(spans);
  if (!is_narrow) return false;
  ret->len = last - first + 1;
  ret->ptr = calloc(ret->len, sizeof *ret->ptr);
  for (size_t i = 0; i < ret->len; i++) ret->ptr[i] = (first + i) % shards;
  return true;
}
