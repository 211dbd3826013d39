/*
 * Reads the dynamic sections of loaded objects. The drop-in stands in for dlsym and dlvsym, so
 * this is how it finds the real ones.
 *
 * Sanitizers and allocators call dlsym before they or libc are ready. So nothing here calls a
 * function of another library, or is instrumented.
 */
#ifndef CUBIND_CLIENT_DROPIN_ELF_H
#define CUBIND_CLIENT_DROPIN_ELF_H

#include <link.h>
#include <stdbool.h>
#include <stddef.h>

/* In place of libc's string functions. The first gives what follows the prefix, or NULL. */
const char *after_prefix(const char *text, const char *prefix);
bool names_equal(const char *name, const char *other);

/* The program, from which l_next leads to every other object; and the drop-in. */
const struct link_map *elf_first(void);
const struct link_map *elf_self(void);

/* Whether that code is in a library that was preloaded before the drop-in. */
bool elf_precedes_self(const void *code);

/* The function that the object itself defines under that name, in any version; or NULL. */
void *elf_function(const struct link_map *image, const char *name);

/* The first definition after the drop-in's, kept in `cache`. It must be loaded at start-up. */
void *elf_next_cached(void *_Atomic *cache, const char *name);
void *next_dlsym(void);
void *next_dlvsym(void);

struct symbol {
	const char *name;
	const char *version; /* or NULL */
};

/* libc's dlsym or dlvsym, with the drop-in as the caller. */
void *real_lookup(void *handle, const struct symbol *symbol);

/* "" if it has none. */
const char *elf_soname(const struct link_map *image);

/* These step through names, and end with NULL: start with *cursor = 0. */
const char *elf_next_needed(const struct link_map *image, size_t *cursor);
const char *elf_next_import(const struct link_map *image, size_t *cursor);

#endif
