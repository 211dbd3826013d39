/* Which daemon answers, and how its sandbox, store, bundles and remote are. */
#include "client/cli/cmd/doctor.h"

#include "client/cli/cmd/settings_check.h"
#include "client/rpc/rpc.h"
#include "client/util/process.h"
#include "cubind.h"
#include "proto/limits.h"
#include "proto/location.h"
#include "proto/row.h"
#include "proto/util/units.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define ZFS_MAGIC 0x2FC12FC1
#define NEARLY_FULL (8 * MIB)
#define RELOAD_ADVICE "send the daemon SIGHUP, or restart it"
#define PROBE_POLL_MS 50
#define PROBE_POLLS 1200

struct findings {
	struct span stats; /* all its cells, as one row */
	struct span health; /* a reply */
};

static bool next_row_of(struct reader *rows, const char *of, struct span *row)
{
	while (row_next(rows, row))
		if (strcmp(row_text(*row, "of"), of) == 0)
			return true;
	return false;
}

static struct span row_of(struct span health, const char *of)
{
	struct reader rows = reader_of(health);
	struct span row;

	return next_row_of(&rows, of, &row) ? row : span_of(NULL, 0);
}

static void report_absence(int status, const struct why *why)
{
	doctor_report(PROBLEM, "daemon", "%s", why->text);
	if (status == -EPERM)
		doctor_advise("set CUBIND_DIR to a private directory of your own; or, for a daemon "
			      "whose owner you trust, put that uid in CUBIND_TRUST_UID");
	else if (process_variable("CUBIND_SOCKET"))
		doctor_advise(
			"start or restart the daemon that CUBIND_SOCKET names, or unset that");
	else if (status == -ETIMEDOUT || status == -EPROTONOSUPPORT)
		doctor_advise("end that daemon; the next request starts another");
	else
		doctor_advise("run `cubind` to see why it does not start, or set CUBIND_DIR to a "
			      "local directory of your own");
}

static void check_identity(const struct findings *found)
{
	struct span stats = found->stats;
	bool system = row_number(stats, "system");
	const char *chooser = process_variable("CUBIND_SOCKET") ? "CUBIND_SOCKET"
			      : process_variable("CUBIND_DIR")	? "CUBIND_DIR"
								: NULL;

	doctor_report(FINE, "daemon", "%s daemon, %s, pid %" PRIu64 ", at %s (%s%s)",
		      system ? "a system" : "a user's", row_text(stats, "version"),
		      row_number(stats, "pid"), row_text(stats, "socket"),
		      chooser ? "chosen by " : "the default", chooser ? chooser : "");
	if (!chooser && !system && access(SYSTEM_SOCKET, F_OK) == 0) {
		doctor_report(NOTE, "daemon", "the system's, at " SYSTEM_SOCKET ", is passed over");
		doctor_advise("run this again with CUBIND_SOCKET=" SYSTEM_SOCKET " to see why");
	}
	if (row_of(found->health, "container").len) {
		doctor_report(NOTE, "daemon",
			      "keeps what nvcc and Triton make here for this container alone");
		doctor_advise("to share those, give this container its own daemon, with CUBIND_DIR "
			      "and CUBIND_REMOTE");
	}
	if (strcmp(row_text(stats, "version"), CUBIND_VERSION) != 0) {
		doctor_report(NOTE, "daemon",
			      "is of another release than this cubinctl, " CUBIND_VERSION);
		doctor_advise("after an upgrade, restart it: `cubinctl stop`");
	}
	if (row_number(stats, "sandbox")) {
		doctor_report(FINE, "sandbox", "compilers run under seccomp");
	} else {
		doctor_report(NOTE, "sandbox",
			      "seccomp is not available, so compilers have your rights");
		doctor_advise("let the container or the kernel allow seccomp filters");
	}
}

static void check_toolkits(const struct findings *found, const struct toolkit *toolkit)
{
	struct reader rows = reader_of(found->health);
	bool listed = !toolkit || !row_number(found->stats, "system");
	struct span row;

	while (next_row_of(&rows, "toolkit", &row)) {
		doctor_report(FINE, "daemon", "compiles with %s", row_text(row, "library"));
		listed = listed || strcmp(row_text(row, "compiler"), toolkit->builds->id) == 0;
	}
	if (row_number(found->stats, "toolkit_missing")) {
		doctor_report(NOTE, "daemon",
			      "requests turned away for want of their toolkit: %" PRIu64,
			      row_number(found->stats, "toolkit_missing"));
		doctor_advise(
			"its log names each build, for its administrator to add with --toolkit");
	}
	if (listed)
		return;
	doctor_report(NOTE, "daemon",
		      "lacks your build of NVRTC, so you compile in a daemon of your own");
	doctor_advise("have its administrator add --toolkit %s", toolkit->builds->library);
}

static const char *file_system_name(uint64_t magic)
{
	static const struct {
		uint32_t magic;
		const char *name;
	} known[] = {
		{ EXT4_SUPER_MAGIC, "ext4" },	{ XFS_SUPER_MAGIC, "XFS" },
		{ BTRFS_SUPER_MAGIC, "Btrfs" }, { ZFS_MAGIC, "ZFS" },
		{ TMPFS_MAGIC, "tmpfs" },	{ OVERLAYFS_SUPER_MAGIC, "overlayfs" },
	};

	for (size_t i = 0; i < COUNT_OF(known); i++)
		if (known[i].magic == magic)
			return known[i].name;
	return "its file system";
}

static void check_disk(struct span stats, struct span disk)
{
	uint64_t spare = row_number(disk, "free_bytes"), cap = row_number(stats, "max_bytes");
	const char *name = file_system_name(row_number(disk, "file_system"));

	if (row_number(disk, "read_only")) {
		doctor_report(PROBLEM, "disk", "%s is read-only", name);
		doctor_advise("mount it for writing, or give the daemon another --dir");
	} else if (spare + row_number(stats, "bytes") < cap) {
		doctor_report(spare < NEARLY_FULL ? PROBLEM : NOTE, "disk",
			      "%s has %s free, and is full before the store reaches its cap", name,
			      format_size(spare).text);
		doctor_advise("make room, or lower --max-size (CUBIND_MAX_SIZE)");
	} else {
		doctor_report(FINE, "disk", "%s has %s free", name, format_size(spare).text);
	}
	if (row_number(disk, "file_system") == TMPFS_MAGIC) {
		doctor_report(NOTE, "disk", "the store takes memory, and is lost at a reboot");
		doctor_advise("set --dir (CUBIND_DIR) to a directory on a local disk");
	}
}

static void check_store(const struct findings *found)
{
	struct span stats = found->stats, disk = row_of(found->health, "store");
	uint64_t pinned = row_number(disk, "pinned_bytes"), cap = row_number(stats, "max_bytes");
	uint64_t errors = row_number(stats, "store_errors"), corrupt = row_number(stats, "corrupt");

	if (row_number(stats, "store_open")) {
		doctor_report(FINE, "store", "%s of %s, in %s",
			      format_size(row_number(stats, "bytes")).text, format_size(cap).text,
			      row_text(stats, "dir"));
	} else {
		doctor_report(PROBLEM, "store", "cannot be opened in %s", row_text(stats, "dir"));
		doctor_advise(
			"the daemon's log says why; the directory may be deleted at any time");
	}
	if (*row_text(stats, "dir_note"))
		doctor_report(NOTE, "store", "%s", row_text(stats, "dir_note"));
	if (row_number(disk, "shared")) {
		doctor_report(PROBLEM, "store",
			      "is writable by its group, whose members can plant code");
		doctor_advise("chmod -R go-w %s", row_text(stats, "dir"));
	}
	if (pinned >= cap) {
		doctor_report(PROBLEM, "store",
			      "pinned entries take %s, and leave no room for others",
			      format_size(pinned).text);
		doctor_advise("raise --max-size, or give some of `cubinctl ls --pinned` to "
			      "`cubinctl pin --undo`");
	}
	if (errors || corrupt) {
		doctor_report(NOTE, "store",
			      "has counted faults: %" PRIu64 " store errors, %" PRIu64 " corrupt",
			      errors, corrupt);
		doctor_advise("run `cubinctl verify`; the daemon's log has the causes");
	}
	if (row_number(disk, "disk_bytes"))
		check_disk(stats, disk);
}

static void check_bundle(struct span row, size_t number)
{
	const char *name = row_text(row, "path");
	char numbered[32];

	snprintf(numbered, sizeof(numbered), "number %zu", number);
	name = *name ? name : numbered;
	if (row_number(row, "absent")) {
		doctor_report(PROBLEM, "bundle", "%s is not in use%s%s", name,
			      *row_text(row, "trouble") ? ": " : "", row_text(row, "trouble"));
		doctor_advise("put it in place, and " RELOAD_ADVICE);
	} else if (row_number(row, "stalled")) {
		doctor_report(PROBLEM, "bundle", "%s does not answer, and is skipped", name);
		doctor_advise("see to its file system, or copy it to a local disk");
	} else if (row_number(row, "rewritten")) {
		doctor_report(PROBLEM, "bundle",
			      "%s was written over after the daemon read its index", name);
		doctor_advise(RELOAD_ADVICE);
	} else if (row_number(row, "bad_entries")) {
		doctor_report(PROBLEM, "bundle",
			      "%s has entries that are damaged, withdrawn or not trusted", name);
		doctor_advise(
			"the daemon's log says why; export it again, from a daemon whose key this "
			"one has as --trust-key");
	} else if (row_number(row, "replaced")) {
		doctor_report(NOTE, "bundle",
			      "%s was replaced or deleted; the old one is still served", name);
		doctor_advise(RELOAD_ADVICE);
	} else {
		doctor_report(FINE, "bundle", "%s, entries: %" PRIu64, name,
			      row_number(row, "entries"));
	}
}

static void check_remote(const struct findings *found)
{
	struct span remote = row_of(found->health, "remote");
	const char *url = row_text(found->stats, "remote");
	bool reads = row_number(remote, "trusted_keys"), signs = row_number(remote, "signs");

	if (!*url || !remote.len)
		return;
	if (row_number(remote, "probing") || *row_text(remote, "trouble")) {
		doctor_report(PROBLEM, "remote", "%s: %s", url,
			      row_number(remote, "probing") ? "it does not answer"
							    : row_text(remote, "trouble"));
		doctor_advise(
			"check the server, and the address and credentials in --remote; compiles "
			"go on without it");
	} else {
		doctor_report(FINE, "remote", "%s answers", url);
	}
	if (!reads) {
		doctor_report(signs ? NOTE : PROBLEM, "remote",
			      "nothing is read from it, as no key is trusted");
		doctor_advise("give the daemon --trust-key, from `cubinctl keygen`");
	}
	if (!signs)
		doctor_report(NOTE, "remote", "nothing is uploaded, as there is no --sign-key");
	if (row_number(found->stats, "remote_refused")) {
		doctor_report(NOTE, "remote", "entries refused as untrusted or damaged: %" PRIu64,
			      row_number(found->stats, "remote_refused"));
		doctor_advise("give the daemon a --trust-key for each node that uploads");
	}
}

static void report_setting(const char *variable, const char *problem, const char *remedy)
{
	doctor_report(PROBLEM, "settings", "%s %s", variable, problem);
	doctor_advise("%s", remedy);
}

/* Has the daemon try its remote, and waits for the outcome. */
static struct span fetch_health(struct buf *storage)
{
	const char *probe = "probe";
	struct command command = { .name = "health", .arguments = &probe, .argument_count = 1 };
	struct span reply;
	struct why why;

	for (int polls = 0; rpc_command(&command, storage, &reply, &why) == 0; polls++) {
		if (!row_number(row_of(reply, "remote"), "probing") || polls == PROBE_POLLS)
			return reply;
		command.argument_count = 0;
		poll(NULL, 0, PROBE_POLL_MS);
	}
	return span_of(NULL, 0);
}

void doctor_check_daemon(const struct toolkit *toolkit)
{
	SCOPED(buf) storage = { 0 }, cells = { 0 };
	struct span reply, row;
	struct why why;
	size_t bundles = 0;
	int r = rpc_command(&(struct command){ .name = "stats" }, &storage, &reply, &why);

	if (r != 0) {
		report_absence(r, &why);
		return;
	}
	for (struct reader rows = reader_of(reply); row_next(&rows, &row);)
		buf_append(&cells, row.data, row.len);
	struct findings found = { buf_span(&cells), fetch_health(&storage) };

	check_identity(&found);
	check_toolkits(&found, toolkit);
	check_store(&found);
	for (struct reader rows = reader_of(found.health); next_row_of(&rows, "bundle", &row);)
		check_bundle(row, ++bundles);
	check_remote(&found);
	settings_check(report_setting);
}
