/* cubinctl as a compiler's launcher. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/run_env.h"
#include "client/program/launcher.h"
#include "client/util/run.h"

#include <string.h>

bool cli_is_launch(char **argv)
{
	return argv[1] && strchr(argv[1], '/') && compiler_run_as(basename(argv[1]));
}

/* The tools find their toolkit by argv[0], so a program keeps the one that it would have had. */
static int launch(const char *path, char **argv)
{
	if (preload_remove() != CLI_DONE)
		return CLI_FAILED;
	run_join_process_group("build");
	return launcher_run(compiler_run_as(basename(path)), path, argv);
}

int cli_launch(char **argv)
{
	const char *path = argv[1];

	/* The drop-in gives us the argv[0] that the program had. */
	if (compiler_run_as(basename(argv[0])) == compiler_run_as(basename(path)))
		argv[1] = argv[0];
	return launch(path, argv + 1);
}

/* A build system puts the compiler's path after its launcher. */
static int run_driver(int argc, char **argv)
{
	bool named = argc > 1 && strcmp(basename(argv[1]), argv[0]) == 0;

	return launch(argv[named], argv + named);
}

const struct cli_command cli_driver = {
	.name = "nvcc",
	.usage = "[PATH/nvcc] ARGUMENT...",
	.summary = "Run nvcc through the cache, as a launcher",
	.help = "Every argument goes to nvcc, which is the one on PATH unless its path comes "
		"first.\n"
		"A path alone does as well, for ptxas and a host compiler too: cubinctl "
		"/usr/bin/g++ "
		"...\n"
		"\nExample: cmake '-DCMAKE_CUDA_COMPILER_LAUNCHER=cubinctl;nvcc' ..\n",
	.run = run_driver,
};
