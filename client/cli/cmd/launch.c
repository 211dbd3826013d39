/* cubinctl as a compiler's launcher. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/run_env.h"
#include "client/cli/program/launcher.h"

#include <string.h>

bool cli_is_launch(char **argv)
{
	return argv[1] && strchr(argv[1], '/') && compiler_run_as(basename(argv[1]));
}

int cli_launch(char **argv)
{
	const char *path = argv[1];
	const struct compiler *compiler = compiler_run_as(basename(path));

	/* The drop-in gives us the argv[0] that the program had. */
	if (compiler_run_as(basename(argv[0])) == compiler)
		argv[1] = argv[0];
	return preload_remove() == CLI_DONE ? launcher_run(compiler, path, argv + 1) : CLI_FAILED;
}

/* A build system puts the compiler's path after its launcher. */
static int run_driver(int argc, char **argv)
{
	bool named = argc > 1 && strcmp(basename(argv[1]), argv[0]) == 0;

	return cli_launch(argv + named - 1);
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
