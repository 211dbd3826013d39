/* The daemon's figures in Prometheus's text format. No user's text is among them. */
#include "client/cli/util/cli.h"
#include "client/cli/cmd/stats.h"

#include <inttypes.h>
#include <string.h>

/* The histograms' limits are the powers of two between these, in microseconds. */
#define FIRST_LIMIT 8
#define LAST_LIMIT (UINT64_C(1) << 29)

static const char *help_for(const char *name)
{
	static const char *const helps[][2] = {
		{ "hits", "Requests answered from the cache." },
		{ "misses", "Requests that needed a compile." },
		{ "coalesced", "Requests answered by another request's compile." },
		{ "link_steps",
		  "The drop-in's questions about a link in progress, and verifications of IR." },
		{ "compiles", "Runs of a compiler for a request." },
		{ "prefix_compiles",
		  "Compiles that began with their leading headers already parsed." },
		{ "prefix_builds", "Times that parsed headers were kept for later compiles." },
		{ "worker_failures", "Compiles that crashed, timed out or ran out of memory." },
		{ "bundle_hits", "Hits that came from a bundle." },
		{ "bundle_refused", "Entries of bundles that no trusted key has signed." },
		{ "remote_hits", "Hits that came from the remote." },
		{ "remote_misses", "Lookups for which the remote had nothing." },
		{ "remote_errors", "Remote lookups and uploads that failed or were passed over." },
		{ "remote_refused", "Entries from the remote that were untrusted or damaged." },
		{ "remote_uploads", "Entries uploaded to the remote." },
		{ "remote_waits", "Misses that waited for another node's compile." },
		{ "ahead_fetched", "Entries fetched before their service asked for them." },
		{ "ahead_compiled", "Entries compiled before their service asked for them." },
		{ "ahead_used", "Entries that came ahead, and that their service then asked for." },
		{ "corrupt", "Damaged entries and stores that were found." },
		{ "evictions", "Entries removed to stay under the cap." },
		{ "store_errors", "Times that the store could not be read or written." },
		{ "refused", "Connections and requests turned away." },
		{ "toolkit_missing",
		  "Requests that a system daemon could not compile with their toolkit." },
		{ "bypassed", "Compiles that ran in a client." },
		{ "entries", "Entries in the store." },
		{ "manifests", "Services whose manifest is in the store." },
		{ "bytes", "The size of the entries in the store." },
		{ "nvidia_cache_bytes", "The size of NVIDIA's own cache under CUBIND_DIR." },
		{ "max_bytes", "The cap on the store's size." },
		{ "store_open", "1 while the store can be used." },
		{ "workers", "How many compiles may run at once." },
		{ "running", "Compiles that are running." },
		{ "queued", "Compiles that wait for a worker." },
		{ "connections", "Clients that are connected." },
		{ "system", "1 for a daemon that serves several users." },
		{ "sandbox", "1 if workers run under seccomp." },
		{ "bundle_entries", "Entries in the mounted bundles." },
		{ "remote_up", "1 while the remote can be read, and takes uploads." },
		{ "remote_configured", "1 if the daemon has a remote." },
		{ "remote_backlog", "Entries that wait to be uploaded." },
	};

	for (size_t i = 0; i < COUNT_OF(helps); i++)
		if (strcmp(helps[i][0], name) == 0)
			return helps[i][1];
	return "See cubind's manual.";
}

static void describe(FILE *to, const char *name, const char *suffix, const char *type,
		     const char *help)
{
	fprintf(to, "# HELP cubind_%s%s %s\n# TYPE cubind_%s%s %s\n", name, suffix, help, name,
		suffix, type);
}

static void print_seconds(FILE *to, uint64_t micros)
{
	fprintf(to, "%" PRIu64 ".%06" PRIu64, micros / 1000000, micros % 1000000);
}

static void print_plain(FILE *to, struct span row, const char *suffix, const char *type)
{
	struct cell cell;

	for (struct reader cells = reader_of(row); row_next_cell(&cells, &cell);) {
		if (cell.text || !cli_is_name(cell.name) || !strcmp(cell.name, "pid") ||
		    !strcmp(cell.name, "saved_microseconds") || stats_is_breakdown(cell.name))
			continue;
		describe(to, cell.name, suffix, type, help_for(cell.name));
		fprintf(to, "cubind_%s%s %" PRIu64 "\n", cell.name, suffix, cell.number);
	}
}

static void print_breakdown(FILE *to, struct span counters, const char *prefix, const char *name,
			    const char *label)
{
	struct cell cell;
	char suffix[32];

	snprintf(suffix, sizeof(suffix), "_by_%s_total", label);
	describe(to, name, suffix, "counter", help_for(name));
	for (struct reader cells = reader_of(counters); row_next_cell(&cells, &cell);)
		if (cli_is_name(cell.name) && text_starts_with(cell.name, prefix))
			fprintf(to, "cubind_%s%s{%s=\"%s\"} %" PRIu64 "\n", name, suffix, label,
				cell.name + strlen(prefix), cell.number);
}

static void print_histogram(FILE *to, const struct histogram *latency)
{
	const char *of = latency->of;
	uint64_t seen = 0;
	size_t bucket = 0;

	describe(to, of, "_latency_seconds", "histogram",
		 "The time from a request's arrival in the daemon to its answer.");
	for (uint64_t limit = FIRST_LIMIT; limit <= LAST_LIMIT; limit *= 2) {
		while (latency_limit(bucket) <= limit)
			seen += latency->buckets[bucket++];
		fprintf(to, "cubind_%s_latency_seconds_bucket{le=\"", of);
		print_seconds(to, limit);
		fprintf(to, "\"} %" PRIu64 "\n", seen);
	}
	fprintf(to, "cubind_%s_latency_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\n", of,
		latency->count);
	fprintf(to, "cubind_%s_latency_seconds_sum ", of);
	print_seconds(to, latency->sum_us);
	fprintf(to, "\ncubind_%s_latency_seconds_count %" PRIu64 "\n", of, latency->count);
}

static void print_version(FILE *to, const char *version)
{
	describe(to, "build_info", "", "gauge", "The daemon's version, as a label.");
	fprintf(to, "cubind_build_info{version=\"%.*s\"} 1\n",
		(int)strspn(version, "0123456789abcdefghijklmnopqrstuvwxyz.+-~"), version);
}

void stats_write_metrics(FILE *to, const struct stats *stats)
{
	describe(to, "up", "", "gauge", "1 if the daemon answers.");
	fprintf(to, "cubind_up %d\n", stats != NULL);
	if (!stats)
		return;
	print_version(to, row_text(stats->state, "version"));
	print_plain(to, stats->counters, "_total", "counter");
	describe(to, "saved_seconds", "_total", "counter", "What the hits took to compile.");
	fputs("cubind_saved_seconds_total ", to);
	print_seconds(to, row_number(stats->counters, "saved_microseconds"));
	fputc('\n', to);
	print_breakdown(to, stats->counters, MISSED_PREFIX, "misses", "reason");
	print_breakdown(to, stats->counters, BYPASSED_PREFIX, "bypassed", "reason");
	for (size_t i = 0; i < COUNT_OF(stats_outcomes); i++) {
		char name[16];
		snprintf(name, sizeof(name), "%.*s", (int)strlen(stats_outcomes[i]) - 1,
			 stats_outcomes[i]);
		print_breakdown(to, stats->counters, stats_outcomes[i], name, "compiler");
	}
	print_plain(to, stats->state, "", "gauge");
	for (size_t i = 0; i < COUNT_OF(stats->latencies); i++)
		print_histogram(to, &stats->latencies[i]);
}
