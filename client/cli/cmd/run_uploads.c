#include "client/cli/cmd/run_uploads.h"

#include "client/cli/util/cli.h"
#include "client/rpc/connect.h"
#include "client/util/process.h"
#include "proto/row.h"
#include "proto/util/clock.h"
#include "proto/util/units.h"

#include <inttypes.h>
#include <signal.h>

#define WAIT_VARIABLE "CUBIND_UPLOAD_WAIT"
/* A pod has 30 seconds after SIGTERM, unless it asks for more. */
#define DEFAULT_WAIT_MS 25000
#define OUTAGE_US 2000000
#define NOTICEABLE_US 200000
#define POLL_NS 10000000

bool uploads_are_expected(void)
{
	return process_variable("CUBIND_REMOTE") && process_variable("CUBIND_SIGN_KEY");
}

static uint64_t longest_wait_us(void)
{
	const char *text = process_variable(WAIT_VARIABLE);
	uint64_t ms = DEFAULT_WAIT_MS;

	if (text && (!parse_duration(text, &ms) || ms > INT32_MAX)) {
		cli_fail("warning: " WAIT_VARIABLE " takes a time such as 25 or 2m, not \"%s\"",
			 text);
		ms = DEFAULT_WAIT_MS;
	}
	return ms * 1000;
}

/* A system daemon outlives the command, so it has none that matter here. */
static uint64_t count_waiting(bool *remote_is_up)
{
	struct command command = { .name = "settings", .connect_flags = CONNECT_NO_START };
	struct span reply = { 0 };
	SCOPED(buf) storage = { 0 };
	struct why ignored;

	bool answered = rpc_command(&command, &storage, &reply, &ignored) == 0;
	struct span row = row_first(answered ? reply : span_of(NULL, 0));
	*remote_is_up = row_number(row, "remote_up");
	return row_number(row, "system") ? 0 : row_number(row, "remote_backlog");
}

static bool is_interrupted_soon(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGQUIT);
	return sigtimedwait(&signals, NULL, &(struct timespec){ .tv_nsec = POLL_NS }) > 0;
}

void uploads_await(uint64_t terminated_us)
{
	uint64_t started = monotonic_us(), now = started, last_up = started, left;
	uint64_t deadline = (terminated_us ? terminated_us : started) + longest_wait_us();
	bool up;

	rpc_save_manifests();
	while ((left = count_waiting(&up)) && now < deadline && now - last_up < OUTAGE_US &&
	       !is_interrupted_soon()) {
		now = monotonic_us();
		last_up = up ? now : last_up;
	}
	double seconds = (double)(now - started) / 1e6;
	if (left)
		cli_fail("warning: after %.1f s, %" PRIu64 " %s still to be uploaded; %s", seconds,
			 left, left == 1 ? "entry is" : "entries are",
			 up ? WAIT_VARIABLE " sets how long to wait"
			    : "the remote does not take uploads");
	else if (now - started >= NOTICEABLE_US)
		fprintf(stderr, "cubind: waited %.1f s for uploads to the remote\n", seconds);
}
