/*
 * The one interface to compilers. Each has a descriptor in compiler/NAME/, and a line in
 * registry.c; CONTRIBUTING.md says how to add one. NVIDIA's headers are not needed to build any.
 */
#ifndef CUBIND_COMPILER_COMPILER_H
#define CUBIND_COMPILER_COMPILER_H

#include "compiler/identify.h"
#include "compiler/options.h"
#include "proto/message.h"
#include "proto/result.h"

#define COMPILERS_MAX 4
#define FUNCTIONS_MAX 12

struct loaded_compiler;
struct run;
struct arena;

/* A compiler that is run as a command. Its client makes its entries; see docs/programs.md. */
struct program {
	/* Whether a file with that base name is this program. Every process asks as it starts. */
	bool (*is_named)(const char *name);
	/* The endings of its inputs' names, to NULL. Without any, it has one input, of any name. */
	const char *const *inputs;
	/* It is cached only where one of its include directories has this file; or NULL. */
	const char *needed_header;
	/* A link of objects alone is cached only if it has this option; or NULL. */
	const char *slow_link_option;
	const char *selected_by; /* the name in CUBIND_ONLY that stands for it; NULL for its own */
	bool needs_mode; /* without an OPTION_MODE, it runs untouched */
	bool relocatable; /* it finds its other files from where it lies */
};

struct compiler {
	const char *name; /* begins its builds' ids, and so is in every key */
	const char *title; /* for people */
	/* Raise it when the same request could give another result. 0 adds nothing to the id. */
	unsigned key_version;
	unsigned kinds; /* a bit for each enum request_kind that it runs */

	/* Of the members below, those that no worker loads have only `options`, and `variables` to
	 * key. */
	const struct program *program;

	const char *library; /* its file's name, up to ".so" */
	const char *location; /* a pattern from a toolkit's libraries; NULL if it is among them */
	const struct option_rule *options; /* ends with one that has no name */
	const char *const *variables; /* that change its output, besides the common ones; or NULL */

	/* The symbols to bind. */
	const char *version;
	const char *destroy;
	const char *getters[PART_COUNT]; /* each has a twin that ends in "Size" */
	const char *functions[FUNCTIONS_MAX];
	size_t required; /* how many of the first functions every release has */
	const char *old_suffix; /* old releases have only __NAME and this; or NULL */

	/* Does the request's calls, and writes the fields that are its own. Returns 0 or -errno. */
	int (*run)(struct run *run);
	/* 0 for a status that may be stored. Others say more of the moment than of the request. */
	enum failure (*classify)(int status);

	/* The rest may be NULL. */
	const char *crash_hint;
	const char *const *built_in_files; /* base names that it looks for, and has inside */
	/* Finds what else belongs to the build. Loads nothing. */
	int (*identify)(struct compiler_build *build, struct why *why);
	/* In the client: carries out an option that a worker cannot, and rewrites it. */
	int (*prepare)(struct request *request, const struct compiler_build *build,
		       struct arena *arena, struct why *why);
	/* Something to call a request that has no name; or an empty span. */
	struct span (*name_of)(const struct request *request);
	/* In a fork server: sets up what every job would otherwise set up again. */
	int (*warm_up)(const struct loaded_compiler *loaded, struct why *why);
	/* Appends those that it knows, as "75 80 86". */
	bool (*list_archs)(const struct loaded_compiler *loaded, struct buf *out);
	/* With this, its compiles can be staged: how it turns a name expression into a line. */
	const char *name_directive;
};

/* Ends with NULL. A toolkit is known by the first. */
extern const struct compiler *const compilers[];
/* Those that are programs. It too ends with NULL. */
extern const struct compiler *const client_compilers[];

/* NULL for the kind 0, and for a name that no library has. */
const struct compiler *compiler_for(enum request_kind kind);
const struct compiler *compiler_named(const char *name);
/* The same as compiler_for, but it tells adapters apart. */
const struct compiler *compiler_of(const struct request *request);
/* Steps through the libraries, the programs and the adapters. NULL past the last. */
const struct compiler *compiler_at(size_t index);

static inline enum request_kind compiler_first_kind(const struct compiler *compiler)
{
	return (enum request_kind)__builtin_ctz(compiler->kinds);
}

/* The name that stands for it in CUBIND_ONLY. */
static inline const char *compiler_selector(const struct compiler *compiler)
{
	return compiler->program && compiler->program->selected_by ? compiler->program->selected_by
								   : compiler->name;
}

/* The program that a file with that base name is; or NULL. */
const struct compiler *compiler_run_as(const char *name);

/* Those that change the output of any of NVIDIA's compilers, to NULL. */
extern const char *const compiler_common_variables[];

/* The name of a variable that is set and changes what the compiler does, or NULL. */
const char *compiler_variable_set(const struct compiler *compiler);

#endif
