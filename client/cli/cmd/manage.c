/* The commands that change the store or the daemon: rm, pin, clear and stop. */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/entries.h"
#include "client/cli/util/nvidia_cache.h"
#include "client/cli/util/origin_filter.h"
#include "client/rpc/connection.h"
#include "proto/row.h"
#include "proto/util/io.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define STOP_MS 60000

static int send_command(const char *name, const char *const *arguments, size_t count)
{
	struct command command = { .name = name, .arguments = arguments, .argument_count = count };
	SCOPED(buf) storage = { 0 };
	struct span reply;
	return cli_ask(&command, &storage, &reply);
}

static int send_with_operands(const char *name, int argc, char **argv)
{
	return send_command(name, (const char *const *)argv + optind, (size_t)(argc - optind));
}

struct removal {
	struct origin_filter filter;
	size_t count;
	int status;
};

static bool remove_if_chosen(void *context, struct span row)
{
	struct removal *removal = context;
	const char *id = row_text(row, "id");

	if (origin_filter_passes(&removal->filter, row)) {
		removal->status = send_command("rm", &id, 1);
		removal->count += removal->status == CLI_DONE;
	}
	return removal->status == CLI_DONE;
}

static int run_rm(int argc, char **argv)
{
	struct removal removal = { 0 };
	const struct cli_flag flags[] = {
		ORIGIN_FILTER_FLAGS(&removal.filter),
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, INT_MAX);
	bool filtered = removal.filter.origin || removal.filter.signer[0];
	if (filtered == (optind < argc))
		return cli_usage_error(filtered ? "IDs do not go with --origin or --signer"
						: "an argument is missing");
	if (!filtered)
		return send_with_operands("rm", argc, argv);
	int status = entries_visit("ls", remove_if_chosen, &removal);
	printf("%zu %s removed\n", removal.count, removal.count == 1 ? "entry" : "entries");
	return status == CLI_DONE ? removal.status : status;
}

static int run_pin(int argc, char **argv)
{
	bool undo = false;
	const struct cli_flag flags[] = {
		{ "undo", CLI_SWITCH, .target = &undo },
		{ 0 },
	};

	cli_parse(argc, argv, flags, 0, INT_MAX);
	return optind == argc ? cli_usage_error("no ID was given")
			      : send_with_operands(undo ? "unpin" : "pin", argc, argv);
}

static int run_clear(int argc, char **argv)
{
	char path[PATH_MAX];

	cli_parse(argc, argv, NULL, 0, 0);
	int status = send_with_operands("clear", argc, argv);
	int r = status == CLI_DONE && nvidia_cache_locate(path) ? nvidia_cache_clear(path) : 0;
	return r < 0 ? cli_fail("cannot empty %s: %s", path, strerror(-r)) : status;
}

/*
 * The daemon holds the connection until it exits; where we can see its pid, that ends just after.
 * The peer of an `activated` one is whoever made its socket, and stays.
 */
static int await_exit(int fd, bool activated)
{
	struct pollfd hangup = { .fd = fd, .events = POLLRDHUP };
	struct ucred peer = { 0 };
	socklen_t len = sizeof(peer);

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len);
	if (poll(&hangup, 1, STOP_MS) != 1)
		return cli_fail("the daemon has not stopped after %d s", STOP_MS / 1000);
	if (activated) {
		fputs("cubinctl: stopped, but the next request starts it again while cubind.socket "
		      "is active\n",
		      stderr);
		return CLI_DONE;
	}
	SCOPED_FD process = (int)syscall(SYS_pidfd_open, peer.pid, 0);
	if (process >= 0)
		poll(&(struct pollfd){ .fd = process, .events = POLLIN }, 1, STOP_MS);
	return CLI_DONE;
}

static int run_stop(int argc, char **argv)
{
	struct command command = { .name = "stop",
				   .connect_flags = CONNECT_NO_START | CONNECT_ANY_VERSION };
	struct rpc_connection *connection;
	SCOPED(buf) storage = { 0 };
	struct span reply = { 0 };
	struct why why;

	cli_parse(argc, argv, NULL, 0, 0);
	int r = rpc_command(&command, &storage, &reply, &why);
	if (r == -ENOENT)
		return CLI_DONE;
	/* This is the connection that carried the command, back from the pool. */
	if (r == 0)
		r = rpc_connection_acquire(&connection, CONNECT_NO_START, &why);
	if (r != 0)
		return cli_fail("%s", why.text);
	int status = await_exit(connection->stream.fd, row_number(row_first(reply), "activated"));
	rpc_connection_release(connection, -ECONNRESET);
	return status;
}

const struct cli_command cli_rm = {
	.name = "rm",
	.usage = "ID... | [--origin ORIGIN] [--signer KEY]",
	.summary = "Remove entries",
	.help = "An ID is from `cubinctl ls`. If one is wrong, nothing is removed. On a system "
		"daemon,\n"
		"an entry that other users share leaves only this user's list.\n\n"
		"  --origin ORIGIN   all entries that are compiled, remote, bundle or unknown\n"
		"  --signer KEY      all that this key signed: its .pub file, or its digits in "
		"`ls`\n",
	.run = run_rm,
};

const struct cli_command cli_pin = {
	.name = "pin",
	.usage = "[--undo] ID...",
	.summary = "Keep entries from being evicted",
	.help = "Pinned entries count towards the cap.\n\n"
		"  --undo   let them be evicted again\n",
	.run = run_pin,
};

const struct cli_command cli_clear = {
	.name = "clear",
	.usage = "",
	.summary = "Remove every entry",
	.help = "Pinned entries go too, and NVIDIA's cache where it is kept under CUBIND_DIR.\n"
		"Counters, bundles and the remote are left as they are.\n",
	.run = run_clear,
};

const struct cli_command cli_stop = {
	.name = "stop",
	.usage = "",
	.summary = "Stop the daemon",
	.help = "Returns once it is gone, and succeeds if there is none. Programs that are "
		"compiling\n"
		"start another, or compile for themselves.\n",
	.run = run_stop,
};
