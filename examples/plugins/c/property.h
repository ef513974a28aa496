#ifndef PROPERTY_H
#define PROPERTY_H

#include "wit.h"

#include <string.h>

// Reads a property if it has this name and is a whole number from 1. The host's strings do not end in a zero byte.
static inline bool read_number(const wit_tuple2_string_string_t *property, const char *name, uint64_t *number) {
  if (property->f0.len != strlen(name) || memcmp(property->f0.ptr, name, property->f0.len) != 0) return false;
  *number = 0;
  for (size_t i = 0; i < property->f1.len; i++) {
    const unsigned digit = property->f1.ptr[i] - '0';
    if (digit > 9 || *number > (UINT64_MAX - digit) / 10) return false;
    *number = *number * 10 + digit;
  }
  return *number > 0;
}

#endif
