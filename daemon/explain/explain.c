#include "daemon/explain/explain.h"

#include "daemon/entry/label.h"
#include "daemon/store/catalog.h"
#include "daemon/util/alloc.h"

#include <errno.h>
#include <string.h>

#define CANDIDATES 8
/* An autotuner leaves many entries of one source. */
#define CANDIDATES_OF_SOURCE 64
/* One difference, in one part of the request. */
#define LEAST_DISTANCE 2
#define OTHER_SOURCE_DISTANCE (4 * LEAST_DISTANCE)

/* The nearest so far. Among equals, the first stays. */
struct nearest_search {
	struct store *store;
	const struct inquiry *inquiry;
	struct variant *nearest;
	size_t distance;
};

static void offer(struct nearest_search *search, struct variant *candidate, size_t distance)
{
	if (search->nearest && distance >= search->distance)
		return;
	variant_unref(search->nearest);
	search->nearest = variant_ref(candidate);
	search->distance = distance;
}

static bool is_near_enough(const struct nearest_search *search)
{
	return search->nearest && search->distance <= LEAST_DISTANCE;
}

static void consider_variant(struct nearest_search *search, struct variant *candidate)
{
	const struct variant *made = search->inquiry->made;
	SCOPED(report) report = { 0 };

	if (made && memcmp(made->id, candidate->id, DIGEST_SIZE) == 0)
		return;
	if (made)
		diff_traces(&report, &made->trace, &candidate->trace, &(struct roots){ 0 }, NULL);
	offer(search, candidate, report.count);
}

static void consider_request(struct nearest_search *search, struct variant *candidate)
{
	static const struct provenance none;
	struct span label = search->inquiry->side.label;
	SCOPED(report) report = { 0 };

	if (memcmp(search->inquiry->key, candidate->key, DIGEST_SIZE) == 0)
		return;
	diff_requests(&report, (struct diff_side){ label, &none },
		      (struct diff_side){ candidate->label, &none });
	bool kin = label_origin(label) == label_origin(candidate->label);
	/* The report leaves out differences that may follow from others. */
	size_t parts = (size_t)__builtin_popcount(label_differences(label, candidate->label));
	offer(search, candidate, report.count + parts + (kin ? 0 : OTHER_SOURCE_DISTANCE));
}

static void search_among(struct nearest_search *search, enum kinship kinship,
			 void (*consider)(struct nearest_search *search, struct variant *candidate))
{
	const struct inquiry *inquiry = search->inquiry;
	struct kin kin = { kinship, inquiry->key, inquiry->side.label, inquiry->row };
	SCOPED(entries) page = { 0 };

	catalog_kin(search->store, inquiry->viewer, &kin,
		    kinship == KIN_BY_ORIGIN ? CANDIDATES_OF_SOURCE : CANDIDATES, &page);
	for (size_t i = 0; i < page.count && (i < CANDIDATES || !is_near_enough(search)); i++) {
		struct variant *candidate = catalog_read_head(search->store, &page.at[i]);
		if (candidate)
			consider(search, candidate);
		variant_unref(candidate);
	}
}

/* `name` is an entry's id; or the key of a compile that gave none. */
static bool explain_departure(struct nearest_search *search, const uint8_t name[DIGEST_SIZE],
			      struct report *report)
{
	static const struct {
		enum miss_reason reason;
		const char *words;
	} departures[DEPARTURE_COUNT] = {
		[DEPARTURE_EVICTED] = { MISSED_EVICTED, "it was evicted to stay under --max-size" },
		[DEPARTURE_REMOVED] = { MISSED_REMOVED, "it was removed with cubinctl rm" },
		[DEPARTURE_REVOKED] = { MISSED_UNTRUSTED,
					"its entry was not signed by a key that is trusted now" },
		[DEPARTURE_DAMAGED] = { MISSED_DAMAGED, "its entry was damaged" },
		[DEPARTURE_UNSTORED] = { MISSED_NOT_STORED,
					 "it was compiled before, and the store did not take it" },
		[DEPARTURE_UNFINISHED] = { MISSED_NOT_STORED, "it was asked for before, and that "
							      "compile did not finish" },
	};
	const struct inquiry *inquiry = search->inquiry;
	enum departure how =
		history_departure(search->store, inquiry->viewer, name, inquiry->asked_us);

	if (how)
		report_add(report, departures[how].reason, "%s", departures[how].words);
	return how;
}

static bool explain_files(struct nearest_search *search, struct report *report)
{
	const struct inquiry *inquiry = search->inquiry;

	search_among(search, KIN_BY_KEY, consider_variant);
	for (size_t i = 0; i < inquiry->bundled.count && i < CANDIDATES; i++)
		consider_variant(search, inquiry->bundled.at[i]);
	if (search->nearest && inquiry->made)
		diff_traces(report, &inquiry->made->trace, &search->nearest->trace,
			    &inquiry->side.provenance->roots, inquiry->stopped_at);
	else if (search->nearest)
		report_add(report, MISSED_FILE_CHANGED, "its files differ");
	return search->nearest;
}

static bool explain_passed_over(const struct passed_over *entry, struct report *report)
{
	const char *where = entry->in_remote ? "the remote" : "a bundle";

	if (entry->error == -EKEYREJECTED)
		report_add(report, MISSED_UNTRUSTED,
			   "its entry in %s has no signature by a trusted key (--trust-key)",
			   where);
	else if (entry->error == -ESTALE)
		report_add(report, MISSED_DAMAGED,
			   "its entry in %s may have been miscompiled by an earlier cubind", where);
	else if (entry->error)
		report_add(report, MISSED_DAMAGED, "its entry in %s is damaged or cannot be read",
			   where);
	return entry->error != 0;
}

static bool explain_request(struct nearest_search *search, struct report *report)
{
	const struct inquiry *inquiry = search->inquiry;
	SCOPED(provenance) provenance = { 0 };

	search_among(search, KIN_BY_ORIGIN, consider_request);
	if (label_is_named(inquiry->side.label) && !is_near_enough(search))
		search_among(search, KIN_BY_NAME, consider_request);
	if (!search->nearest)
		return false;

	struct blob *bytes = NULL;
	history_read_provenance(search->store, search->nearest->id, &bytes);
	provenance_read(&provenance, blob_span(bytes), inquiry->viewer);
	diff_requests(report, inquiry->side,
		      (struct diff_side){ search->nearest->label, &provenance });
	blob_unref(bytes);
	return true;
}

enum miss_reason explain(struct store *store, const struct inquiry *inquiry, struct past_miss *miss,
			 struct arena *arena)
{
	struct nearest_search search = { .store = store, .inquiry = inquiry };
	SCOPED(report) report = { 0 };

	if (!history_is_kept(store))
		report_add(&report, MISSED_UNKNOWN, "the store could not be used");
	else if (!(inquiry->made && explain_departure(&search, inquiry->made->id, &report)) &&
		 !explain_files(&search, &report) &&
		 !explain_passed_over(&inquiry->passed_over, &report) &&
		 !explain_departure(&search, inquiry->key, &report) &&
		 !explain_request(&search, &report))
		report_add(&report, MISSED_FIRST_SIGHT,
			   "first sight: the cache held nothing like it");

	if (search.nearest)
		miss->nearest = must(arena_copy(arena, span_of(search.nearest->id, DIGEST_SIZE)));
	miss->reason = miss_reason_name(report.reason);
	miss->cause = arena_printf(arena, "%s", report_close(&report));
	variant_unref(search.nearest);
	return report.reason;
}
