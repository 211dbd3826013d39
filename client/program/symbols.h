/* What the launcher needs to know of an output or a library that may be an ELF file. */
#ifndef CUBIND_CLIENT_PROGRAM_SYMBOLS_H
#define CUBIND_CLIENT_PROGRAM_SYMBOLS_H

#include "proto/util/bytes.h"

bool elf_is_cubin(struct span file);
bool elf_is_shared_library(struct span file);
/* The names of a host file's sections, each with a NUL after it. */
struct span elf_section_names(struct span file);

/*
 * nvcc renames an anonymous namespace by its source's path, and makes its members global. This says
 * whether a host file has such a symbol that another unit could clash with, or share.
 */
bool elf_exports_private_symbol(struct span file);

/* Whether it is a shared library whose sections show its dynamic symbols. */
bool elf_has_interface(struct span file);
/* Appends digests of all of it but its code, data, relocations and static symbols. */
void elf_put_interface(struct span file, struct buf *out);

#endif
