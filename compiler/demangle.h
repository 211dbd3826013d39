/*
 * Reads the C++ name out of a mangled symbol, without its parameters. libstdc++ has a demangler,
 * but loading it into a program that later brings a newer copy of its own would break that program.
 */
#ifndef CUBIND_COMPILER_DEMANGLE_H
#define CUBIND_COMPILER_DEMANGLE_H

#include "proto/util/bytes.h"

#define DEMANGLED_MAX 1024

/*
 * Writes such a name as "ns::reduce<const float*, 256>", less anonymous namespaces and the marks of
 * internal linkage. Template arguments that are too long, or more than types and integers, become
 * "<...>". What is not mangled, or cannot be read, is copied, cut to fit.
 */
void demangle(char out[DEMANGLED_MAX], const char *symbol);

/* Appends the symbol of a variable with such a name as "ns::counter". */
void mangle_variable(struct buf *out, const char *name);

#endif
