#include "client/ahead/ahead.h"
#include "client/cli/cmd/commands.h"
#include "client/rpc/spawn.h"
#include "client/util/run.h"
#include "cubind.h"
#include "proto/util/suggest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const struct cli_command *const commands[] = {
	&cli_compile, &cli_link,  &cli_run,    &cli_env,     &cli_driver, &cli_report,
	&cli_stats,   &cli_ls,	  &cli_show,   &cli_explain, &cli_verify, &cli_pin,
	&cli_rm,      &cli_clear, &cli_doctor, &cli_stop,    &cli_export, &cli_import,
	&cli_prewarm, &cli_push,  &cli_keygen, &cli_metrics,
};

static const struct cli_command *find_command(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		if (strcmp(commands[i]->name, name) == 0)
			return commands[i];
	return NULL;
}

static int refuse_command(const char *word)
{
	/* What other programs call them. */
	static const char *const synonyms[][2] = {
		{ "list", "ls" },	   { "remove", "rm" },	       { "delete", "rm" },
		{ "status", "stats" },	   { "info", "show" },	       { "why", "explain" },
		{ "unpin", "pin --undo" }, { "version", "--version" },
	};
	struct suggestion near = { .typed = span_of_text(word + strspn(word, "-")) };

	for (size_t i = 0; i < COUNT_OF(commands); i++)
		suggest_consider(&near, commands[i]->name);
	suggest_consider(&near, "help");
	for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
		suggest_consider(&near, synonyms[i][0]);
		if (near.name == synonyms[i][0])
			near.name = synonyms[i][1];
	}
	if (!near.name)
		return cli_usage_error("unknown command %s", word);
	return cli_usage_error("unknown command %s (did you mean %s?)", word, near.name);
}

static int print_overview(void)
{
	puts("usage: cubinctl COMMAND [ARGUMENT...]\n\n"
	     "Uses and manages cubind, the cache for CUDA kernels compiled at run time.\n");
	for (size_t i = 0; i < COUNT_OF(commands); i++)
		printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
	puts("\n`cubinctl COMMAND --help` says more. CUBIND_DIR or CUBIND_SOCKET picks the cache.\n"
	     "Exit status: 0 done, 1 failed, 2 wrong usage.");
	return CLI_DONE;
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2)
		return cli_usage_error("a command is missing");
	if (cli_is_launch(argv))
		return cli_launch(argv);
	if (argc == 4 && strcmp(argv[1], AHEAD_COMMAND) == 0 && run_join(argv[3])) {
		ahead_start((pid_t)strtol(argv[2], NULL, 10));
		return CLI_DONE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		puts("cubinctl " CUBIND_VERSION);
		return CLI_DONE;
	}
	bool help =
		!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
	if (help && argc == 2)
		return print_overview();

	cli_current = find_command(argv[1 + help]);
	if (!cli_current)
		return refuse_command(argv[1 + help]);
	return help ? cli_print_help(cli_current) : cli_current->run(argc - 1, argv + 1);
}

int main(int argc, char **argv)
{
	int status = dispatch(argc, argv);

	if (fflush(stdout) != 0 && status == CLI_DONE)
		return cli_fail("cannot write to standard output: %s", strerror(errno));
	return status;
}
