/* The command line of cubinctl compile and cubinctl link. */
#ifndef CUBIND_CLIENT_CLI_CMD_COMPILE_ARGS_H
#define CUBIND_CLIENT_CLI_CMD_COMPILE_ARGS_H

#include "compiler/arch.h"
#include "proto/util/arena.h"

struct arguments {
	char **files;
	size_t file_count;
	const char **names;
	size_t name_count;
	const char **options; /* the compiler's */
	size_t option_count;
	const char *arch;
	const char *output;
	const char *toolkit;
	struct arch archs[ARCH_LIST_MAX];
	int arch_count;
	uint32_t emit;
	uint32_t flags;
	bool links;
	bool output_is_directory;
	bool verbose;
	struct arena arena;
};

/* Set `links` first, and deinit the arena. Returns an enum cli_status. */
int arguments_parse(struct arguments *args, int argc, char **argv);

/* Of a cubind_format, as --emit takes it and as a file's extension. */
const char *format_name(uint32_t format);

#endif
