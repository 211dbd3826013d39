#include "daemon/explain/diff.h"

#include "daemon/util/alloc.h"
#include "daemon/entry/label.h"
#include "proto/row.h"
#include "proto/util/table.h"
#include "compiler/compiler.h"

#include <string.h>

/* An option, a name expression, an in-memory header or a link input. */
struct element {
	struct span value; /* the same in both lists if nothing changed */
	struct span stem; /* the same if one took the other's place */
	const char *shown;
	bool paired;
	struct element *next_alike;
};

struct elements {
	struct element *at;
	size_t count;
};

/* One request, and the room for what is worked out about it. */
struct side {
	struct span label;
	const struct provenance *provenance;
	struct request request; /* its outline; or the options that its label has */
	struct arena arena;
};

static const char *spelled(struct side *side, const char *text)
{
	const char *kept = roots_spell(&side->provenance->roots, text ? text : "", &side->arena);

	return kept ? kept : "";
}

static struct elements room_for(struct side *side, size_t count)
{
	struct element *at = must(arena_array(&side->arena, count + 1, sizeof(*at)));

	return (struct elements){ at, 0 };
}

static void take_options_from_label(struct side *side)
{
	char *text = must(arena_text(&side->arena, row_text(side->label, "options")));
	const char **options = must(arena_array(&side->arena, strlen(text) + 1, sizeof(*options)));
	enum request_kind kind = request_kind_labelled(row_text(side->label, "kind"));

	side->request = (struct request){ .kind = kind ? kind : REQUEST_LINK, .options = options };
	for (char *word; (word = strsep(&text, " "));)
		if (*word)
			options[side->request.option_count++] = word;
}

/* What an option sets: "-DN" for "-DN=4". */
static struct span stem_of(const char *option, enum option_role role)
{
	const char *end = strchrnul(option, '=');

	if (*end &&
	    (text_starts_with(option, "--define-macro=") || text_starts_with(option, "-D=")))
		end = strchrnul(end + 1, '=');
	return role == OPTION_INCLUDE_DIR ? span_of_text("-I")
					  : span_of(option, (size_t)(end - option));
}

/* With `real`, directories count as they were given, and not by the number of their root. */
static struct elements options_of(struct side *side, bool real)
{
	struct elements list = room_for(side, side->request.option_count);
	struct option_use use;

	for (size_t cursor = 0; option_next(&side->request, &cursor, &use);) {
		const char *const *options = side->request.options;
		if (use.role == OPTION_ARCH)
			continue;
		bool takes_next = use.first == use.last &&
				  !request_type(&side->request)->client_made &&
				  cursor < side->request.option_count && options[cursor][0] != '-';
		cursor += takes_next;
		const char *text = options[use.first];
		if (use.first + 1 < cursor)
			text = arena_printf(&side->arena, "%s %s", text, options[use.first + 1]);
		const char *shown = spelled(side, text);
		list.at[list.count++] =
			(struct element){ .value = span_of_text(real ? shown : text),
					  .stem = stem_of(text, use.role),
					  .shown = shown };
	}
	return list;
}

/* Each one's stem ends at the first of `stops`. */
static struct elements texts_of(struct side *side, const char *const *texts, size_t count,
				const char *stops)
{
	struct elements list = room_for(side, count);

	for (; list.count < count; list.count++) {
		const char *text = texts[list.count];
		list.at[list.count] = (struct element){ .value = span_of_text(text),
							.stem = span_of(text, strcspn(text, stops)),
							.shown = spelled(side, text) };
	}
	return list;
}

static struct elements expressions_of(struct side *side)
{
	return texts_of(side, side->request.names, side->request.name_count, "<");
}

static struct elements variables_of(struct side *side)
{
	struct elements list =
		texts_of(side, side->request.variables, side->request.variable_count, "=");

	/* A value is a digest; or in an earlier release's entry, perhaps a secret. */
	for (size_t i = 0; i < list.count; i++)
		list.at[i].shown = must(arena_copy(&side->arena, list.at[i].stem));
	return list;
}

/* A header is known by its name, and a link input by its place. */
static struct elements items_of(struct side *side)
{
	struct elements list = room_for(side, side->request.item_count);
	bool headers = request_type(&side->request)->has_source;

	for (; list.count < side->request.item_count; list.count++) {
		const struct request_item *item = &side->request.items[list.count];
		const char *value =
			arena_printf(&side->arena, "%u %s %s", item->type,
				     (const char *)item->data.data, headers ? item->name : "");
		const char *place = arena_printf(&side->arena, "%zu", list.count + 1);
		const char *name = spelled(side, item->name);
		list.at[list.count] = (struct element){
			.value = span_of_text(value),
			.stem = span_of_text(headers ? item->name : place),
			.shown = *name && !text_starts_with(name, "<root ") ? name : place,
		};
	}
	return list;
}

/* Queues the unpaired elements by value or by stem, each queue in the list's order. */
static void queue_up(struct table *queues, struct elements list, bool by_stem)
{
	for (size_t i = list.count; i--;) {
		struct element *element = &list.at[i];
		struct span key = by_stem ? element->stem : element->value;
		if (element->paired)
			continue;
		element->next_alike = table_remove(queues, key);
		must_succeed(table_add(queues, key, element));
	}
}

static struct element *take_partner(struct table *queues, struct element *element, struct span key)
{
	struct element *partner = element->paired ? NULL : table_remove(queues, key);

	if (!partner)
		return NULL;
	if (partner->next_alike)
		must_succeed(table_add(queues, key, partner->next_alike));
	element->paired = partner->paired = true;
	return partner;
}

static void compare_lists(struct report *report, enum miss_reason reason, const char *what,
			  struct elements now, struct elements was)
{
	bool by_contents = reason != MISSED_OPTION && reason != MISSED_NAME_EXPRESSION;
	struct table by_value = { 0 }, by_stem = { 0 };
	size_t before = report->count;
	bool moved = false;

	queue_up(&by_value, was, false);
	for (size_t i = 0; i < now.count; i++)
		moved |= take_partner(&by_value, &now.at[i], now.at[i].value) != was.at + i;
	queue_up(&by_stem, was, true);
	for (struct element *each = now.at; each < now.at + now.count; each++) {
		const struct element *partner = take_partner(&by_stem, each, each->stem);
		if (partner && (by_contents || strcmp(each->shown, partner->shown) == 0))
			report_add(report, reason, "%s %s changed", what, each->shown);
		else if (partner)
			report_add(report, reason, "%s %s was %s", what, each->shown,
				   partner->shown);
		else if (!each->paired)
			report_add(report, reason, "%s %s is new", what, each->shown);
	}
	for (const struct element *each = was.at; each < was.at + was.count; each++)
		if (!each->paired)
			report_add(report, reason, "%s %s is gone", what, each->shown);
	if (moved && report->count == before)
		report_add(report, reason, "the %ss are in another order", what);
	table_deinit(&by_value, NULL);
	table_deinit(&by_stem, NULL);
}

static void compare_compilers(struct report *report, struct side *now, struct side *was)
{
	const char *name = compiler_of(&now->request)->title;
	const char *library = fields_text(now->provenance->places, TAG_LIBRARY);
	const char *earlier = fields_text(was->provenance->places, TAG_LIBRARY);

	if (library && earlier && strcmp(library, earlier) != 0)
		report_add(report, MISSED_COMPILER, "%s build differs: %s was %s", name, library,
			   earlier);
	else
		report_add(report, MISSED_COMPILER, "%s build differs", name);
}

static void compare_sources(struct report *report, const char *now, const char *was)
{
	size_t line = 1;

	if (!now || !was) {
		report_add(report, MISSED_SOURCE, "the source changed");
		return;
	}
	for (; *now && *now == *was; now++, was++)
		line += *now == '\n';
	report_add(report, MISSED_SOURCE, "the source changed, from line %zu", line);
}

static void compare_places(struct report *report, struct side *now, struct side *was)
{
	const struct request *a = &now->request, *b = &was->request;

	if (!a->cwd)
		report_add(report, MISSED_PLACE, "the program's name or directory differs");
	else if (!span_equal(span_of_text(a->name), span_of_text(b->name)))
		report_add(report, MISSED_PLACE, "the program's name %s was %s",
			   a->name ? spelled(now, a->name) : "(none)",
			   b->name ? spelled(was, b->name) : "(none)");
	else
		report_add(report, MISSED_PLACE, "the working directory %s was %s", a->cwd,
			   text_starts_with(b->cwd, ROOT_PREFIX) ? "not in the key" : b->cwd);
}

static const char *arch_of(const struct side *side)
{
	return *row_text(side->label, "arch") ? row_text(side->label, "arch") : "(none)";
}

/* One more directory renumbers the roots after it, so then only the real ones can tell which. */
static void compare_options(struct report *report, struct side *now, struct side *was)
{
	size_t roots = now->provenance->roots.count, earlier = was->provenance->roots.count;
	bool real = request_type(&now->request)->has_source && roots && earlier && roots != earlier;

	compare_lists(report, MISSED_OPTION, "option", options_of(now, real),
		      options_of(was, real));
	compare_lists(report, MISSED_OPTION, "variable", variables_of(now), variables_of(was));
}

static void compare(struct report *report, struct side *now, struct side *was, bool outlined)
{
	unsigned parts = label_differences(now->label, was->label);
	bool compile = request_type(&now->request)->has_source;
	enum miss_reason item_reason = compile ? MISSED_HEADER
				       : request_type(&now->request)->client_made
					       ? MISSED_SOURCE
					       : MISSED_LINK_INPUT;
	const char *item = request_type(&now->request)->item;

	if (parts & LABEL_COMPILER)
		compare_compilers(report, now, was);
	if (strcmp(arch_of(now), arch_of(was)) != 0)
		report_add(report, MISSED_ARCH, "arch %s was %s", arch_of(now), arch_of(was));
	if (parts & LABEL_SOURCE)
		compare_sources(report, now->provenance->whole.source,
				was->provenance->whole.source);
	if (outlined)
		compare_lists(report, item_reason, item, items_of(now), items_of(was));
	else if (parts & LABEL_ITEMS)
		report_add(report, item_reason, "the %ss differ", item);
	if (parts & LABEL_OPTIONS)
		compare_options(report, now, was);
	if (outlined)
		compare_lists(report, MISSED_NAME_EXPRESSION, "name expression",
			      expressions_of(now), expressions_of(was));
	else if (parts & LABEL_EXPRESSIONS)
		report_add(report, MISSED_NAME_EXPRESSION, "the name expressions differ");
	/* Where it follows from an option, as from -lineinfo, it would only be in the way. */
	bool renamed = now->request.name && was->request.name &&
		       strcmp(basename(now->request.name), basename(was->request.name)) != 0;
	if ((parts & LABEL_PLACE) && (renamed || !(report->count && (parts & LABEL_OPTIONS))))
		compare_places(report, now, was);

	if (report->count == 0 && (parts & LABEL_OPTIONS))
		report_add(report, MISSED_OPTION, "the options are spelled or placed otherwise");
	else if (report->count == 0)
		report_add(report, item_reason, "the %ss are named or typed otherwise", item);
}

void diff_requests(struct report *report, struct diff_side now, struct diff_side was)
{
	struct side sides[2] = { { now.label, now.provenance, now.provenance->outline, { 0 } },
				 { was.label, was.provenance, was.provenance->outline, { 0 } } };
	bool outlined = sides[0].request.kind && sides[1].request.kind;

	for (size_t i = 0; !outlined && i < COUNT_OF(sides); i++)
		take_options_from_label(&sides[i]);
	compare(report, &sides[0], &sides[1], outlined);
	for (size_t i = 0; i < COUNT_OF(sides); i++)
		arena_deinit(&sides[i].arena);
}
