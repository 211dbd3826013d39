/*
 * The frameworks that have an adapter. They are data: each is a compiler whose descriptor comes
 * from the table in client/adapters/, so that adding one changes no C.
 */
#ifndef CUBIND_COMPILER_ADAPTERS_H
#define CUBIND_COMPILER_ADAPTERS_H

#include "compiler/compiler.h"

/* From lib/cubind. */
#define ADAPTER_PACKAGE "python/cubind_adapters"
#define ADAPTER_TABLE ADAPTER_PACKAGE "/table.txt"
#define ADAPTERS_MAX 24

/* Stands for an adapter that is not in the table. */
extern const struct compiler any_adapter;

/* Call it once, before any other thread may look. Without a table there are no adapters. */
void adapters_load(const char *table_path);

/* NULL past the last. */
const struct compiler *adapter_at(size_t index);
/* By a label or a compiler id, whose first word is the adapter's name; or NULL. */
const struct compiler *adapter_named(const char *label);
/* The symbol that Python looks up as it loads that adapter's framework. */
const char *adapter_symbol(size_t index);

#endif
