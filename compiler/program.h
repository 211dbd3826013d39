/* Which runs of a program are compiles to cache. Preloaded code calls these, so they are quick. */
#ifndef CUBIND_COMPILER_PROGRAM_H
#define CUBIND_COMPILER_PROGRAM_H

#include "compiler/compiler.h"

/* Whether it is named as nvcc names the files between its stages, some of which it leaves behind.
 */
bool program_file_is_temporary(const char *path);
/* Whether it is a program, a library, an object, an archive, or GCC's precompiled header. */
bool program_file_is_binary(struct span contents);

/* Whether an argument that is no option names one of the program's inputs. */
bool program_takes_input(const struct request *request, const char *argument);
/* Whether an input is code that has been compiled already, so that its path reaches no output. */
bool program_input_is_compiled(const struct compiler *compiler, const char *input);

/*
 * `arguments` leave out argv[0], and end with NULL. False if the program is to run untouched. With
 * `any`, it needs neither its mode nor its header.
 */
bool program_compiles(const struct compiler *compiler, char *const *arguments, bool any);

#endif
