/* cubinctl run. With nothing to do afterwards, it becomes its command. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/run_env.h"
#include "client/cli/cmd/settings_check.h"
#include "client/cli/cmd/spool.h"
#include "client/cli/cmd/run_summary.h"
#include "client/cli/cmd/run_uploads.h"
#include "client/program/supervise.h"
#include "client/rpc/connect.h"
#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/util/units.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

struct run_args {
	char **command;
	const char *record;
	bool append;
	bool summary;
	bool fail_on_miss;
	bool needs_a_request;
};

/* The work ahead lasts as long as the process that starts it. */
static int become(char **command)
{
	rpc_start_ahead();
	return supervisor_become(command[0], command);
}

/* Returns a wait status. */
static int supervise(struct supervisor *supervisor, char **command)
{
	pid_t child = supervisor_fork(supervisor);

	if (child == 0)
		_exit(become(command));
	if (child > 0)
		return supervisor_wait(supervisor, NULL);
	cli_fail("cannot run %s: %s", command[0], strerror(errno));
	return W_EXITCODE(STATUS_CANNOT_RUN, 0);
}

static int report(const struct run_args *run, struct summary *summary)
{
	if (summary_finish(summary) != CLI_DONE)
		return run->fail_on_miss ? CLI_FAILED : CLI_DONE;

	uint64_t compiled = summary->compiled;
	if (run->summary || compiled || !summary->hits)
		summary_print(summary);
	if (run->needs_a_request && !compiled && !summary->hits)
		return cli_fail("--fail-on-miss=all: no compile was seen");
	if (run->fail_on_miss && compiled)
		return cli_fail("--fail-on-miss: %" PRIu64 " had to be compiled", compiled);
	return CLI_DONE;
}

static int run_and_report(const struct run_args *run)
{
	bool counting = run->summary || run->fail_on_miss;
	struct summary summary = { 0 };
	struct supervisor supervisor;
	int own = CLI_DONE;

	if (counting && summary_begin(&summary) != CLI_DONE)
		return CLI_FAILED;
	if (run->record && record_begin(run->record, run->append) != CLI_DONE) {
		if (counting)
			summary_finish(&summary);
		return CLI_FAILED;
	}
	int status = supervise(&supervisor, run->command);
	/* A standard error that nobody reads any more must not take the status's place. */
	signal(SIGPIPE, SIG_IGN);
	if (run->record)
		own = record_finish(run->record, run->append);
	if (counting && report(run, &summary) != CLI_DONE)
		own = CLI_FAILED;
	if (uploads_are_expected())
		uploads_await(supervisor.terminated_us);
	return status ? supervisor_mirror(status) : own;
}

static void warn_of_setting(const char *variable, const char *problem, const char *remedy)
{
	cli_fail("warning: %s %s; %s", variable, problem, remedy);
}

/* The command's own processes could not say this: their streams are often captured and parsed. */
static bool is_cache_usable(void)
{
	struct stream stream;
	unsigned traits;
	struct why why;

	if (parse_switch(process_variable("CUBIND_DISABLE")))
		return true;
	int r = rpc_connect(&stream, CONNECT_CHECK_START, &traits, &why);
	stream_deinit(&stream);
	if (r < 0)
		cli_fail("warning: nothing will be cached, as %s", why.text);
	return r == 0;
}

static int take_fail_on_miss(void *target, const char *value)
{
	struct run_args *run = target;

	run->fail_on_miss = true;
	run->needs_a_request |= value != NULL;
	if (value && strcmp(value, "all") != 0)
		return cli_usage_error("--fail-on-miss takes all, or no value");
	return CLI_DONE;
}

static int run_command(int argc, char **argv)
{
	struct run_args run = { 0 };
	bool real_paths = false;
	const struct cli_flag flags[] = {
		{ "summary", CLI_SWITCH, .target = &run.summary },
		{ "fail-on-miss", CLI_CALL_OPTIONAL, .target = &run, take_fail_on_miss },
		{ "real-paths", CLI_SWITCH, .target = &real_paths },
		{ "only", CLI_CALL, .target = NULL, preload_select },
		{ "service", CLI_CALL, .target = NULL, preload_name_service },
		{ "without", CLI_CALL, .target = NULL, preload_turn_off },
		{ "record", CLI_TEXT, .target = &run.record },
		{ "append", CLI_SWITCH, .target = &run.append },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, CLI_COMMAND_LINE);
	if (optind == argc)
		return cli_usage_error("a command is missing");
	if (run.append && !run.record)
		return cli_usage_error("--append goes with --record");
	if (is_cache_usable())
		settings_check(warn_of_setting);
	run.command = argv + optind;
	if (preload_set_environment(real_paths) != CLI_DONE)
		return CLI_FAILED;
	if (run_begin(run.command))
		run_log_add(&(struct run_event){ 0 });
	return run.summary || run.fail_on_miss || run.record || uploads_are_expected()
		       ? run_and_report(&run)
		       : become(run.command);
}

const struct cli_command cli_run = {
	.name = "run",
	.usage = "[--summary] [--fail-on-miss[=all]] [--only NAME,...] [--service NAME] "
		 "[--without ahead] [--real-paths] [--record FILE [--append]] -- COMMAND...",
	.summary = "Run an unmodified program with its CUDA compiles cached",
	.help = "  --summary        print hits, misses, pass-throughs and the time saved\n"
		"  --fail-on-miss   exit with 1 if the command succeeds but a compiler ran;\n"
		"                   with =all, also if no compile was asked for\n"
		"  --only NAME,...  cache only these: nvrtc, nvjitlink, nvvm, nvcc, ptxas, "
		"tileiras,\n"
		"                   or a framework, such as triton, inductor or jax\n"
		"  --service NAME   the name under which its kernels are fetched ahead\n"
		"  --without ahead  do nothing before the command asks for it\n"
		"  --real-paths     let the compiler see real paths, which become part of the key\n"
		"  --record FILE    keep the requests, for `cubinctl prewarm`\n"
		"  --append         add them to that record; ranks may do so at once\n"
		"\n"
		"Child processes are covered. The exit status is the command's.\n"
		"CUBIND_LOG=stderr, or =FILE, logs each compile; CUBIND_DISABLE=1 turns the cache "
		"off.\n",
	.run = run_command,
};
