#include "daemon/util/counters.h"

#include <inttypes.h>
#include <stdio.h>

const char *miss_reason_name(enum miss_reason reason)
{
	static const char *const names[MISS_REASON_COUNT] = {
		[MISSED_FIRST_SIGHT] = "first_sight",
		[MISSED_FILE_CHANGED] = "file_changed",
		[MISSED_FILE_SHADOWED] = "file_shadowed",
		[MISSED_FILE_MOVED] = "file_moved",
		[MISSED_SOURCE] = "source",
		[MISSED_HEADER] = "header",
		[MISSED_OPTION] = "option",
		[MISSED_ARCH] = "arch",
		[MISSED_NAME_EXPRESSION] = "name_expression",
		[MISSED_LINK_INPUT] = "link_input",
		[MISSED_COMPILER] = "compiler",
		[MISSED_PLACE] = "place",
		[MISSED_EVICTED] = "evicted",
		[MISSED_REMOVED] = "removed",
		[MISSED_DAMAGED] = "damaged",
		[MISSED_UNTRUSTED] = "untrusted",
		[MISSED_NOT_STORED] = "not_stored",
		[MISSED_UNKNOWN] = "unknown",
	};

	return names[reason];
}

static void name_histogram_counter(struct counter_name *name, size_t index)
{
	const char *of = index < HISTOGRAM_COUNTERS ? "hit" : "miss";
	size_t bucket = index % HISTOGRAM_COUNTERS;

	if (bucket == LATENCY_BUCKETS)
		snprintf(name->text, sizeof(name->text), "%s_latency_sum", of);
	else
		snprintf(name->text, sizeof(name->text), "%s_latency_%" PRIu64, of,
			 latency_limit(bucket));
}

void counters_count(struct counters *counters, enum counter outcome, const struct request *request)
{
	const struct compiler *compiler = compiler_of(request);

	counters->values[outcome]++;
	for (size_t i = 0; compiler_at(i); i++)
		if (compiler_at(i) == compiler)
			counters->values[COUNT_BY_COMPILER + outcome * COUNTED_COMPILERS + i]++;
}

static void name_compiler_counter(struct counter_name *name, size_t index)
{
	const struct compiler *compiler = compiler_at(index % COUNTED_COMPILERS);

	name->text[0] = 0;
	if (compiler)
		snprintf(name->text, sizeof(name->text), "%.16s_%.16s",
			 counter_name(index / COUNTED_COMPILERS).text, compiler->name);
}

struct counter_name counter_name(enum counter counter)
{
	static const char *const names[COUNT_BYPASSED_FOR] = {
		[COUNT_HITS] = "hits",
		[COUNT_MISSES] = "misses",
		[COUNT_COALESCED] = "coalesced",
		[COUNT_LINK_STEPS] = "link_steps",
		[COUNT_COMPILES] = "compiles",
		[COUNT_PREFIX_COMPILES] = "prefix_compiles",
		[COUNT_PREFIX_BUILDS] = "prefix_builds",
		[COUNT_WORKER_FAILURES] = "worker_failures",
		[COUNT_SAVED_US] = "saved_microseconds",
		[COUNT_BUNDLE_HITS] = "bundle_hits",
		[COUNT_REMOTE_HITS] = "remote_hits",
		[COUNT_REMOTE_MISSES] = "remote_misses",
		[COUNT_REMOTE_ERRORS] = "remote_errors",
		[COUNT_REMOTE_REFUSED] = "remote_refused",
		[COUNT_REMOTE_UPLOADS] = "remote_uploads",
		[COUNT_REMOTE_WAITS] = "remote_waits",
		[COUNT_AHEAD_FETCHED] = "ahead_fetched",
		[COUNT_AHEAD_COMPILED] = "ahead_compiled",
		[COUNT_AHEAD_USED] = "ahead_used",
		[COUNT_BUNDLE_REFUSED] = "bundle_refused",
		[COUNT_CORRUPT] = "corrupt",
		[COUNT_EVICTIONS] = "evictions",
		[COUNT_STORE_ERRORS] = "store_errors",
		[COUNT_REFUSED] = "refused",
		[COUNT_TOOLKIT_MISSING] = "toolkit_missing",
		[COUNT_BYPASSED] = "bypassed",
	};
	struct counter_name name;

	if (counter < COUNT_BYPASSED_FOR)
		snprintf(name.text, sizeof(name.text), "%s", names[counter]);
	else if (counter < COUNT_MISSED_FOR)
		snprintf(name.text, sizeof(name.text), "bypassed_%s",
			 bypass_name((enum bypass)(counter - COUNT_BYPASSED_FOR)));
	else if (counter < COUNT_BY_COMPILER)
		snprintf(name.text, sizeof(name.text), "missed_%s",
			 miss_reason_name((enum miss_reason)(counter - COUNT_MISSED_FOR)));
	else if (counter < COUNT_HIT_LATENCY)
		name_compiler_counter(&name, counter - COUNT_BY_COMPILER);
	else
		name_histogram_counter(&name, counter - COUNT_HIT_LATENCY);
	return name;
}
