#include "daemon/prefix/cuts.h"

#include "compiler/compiler.h"
#include "daemon/util/digest.h"
#include "proto/worker.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define LEAD_MAX ((size_t)256 << 10)
#define SCALE_MAX 16
/* For the lines that a plan and the compiler add to a source. */
#define ADDED_BYTES_MAX ((size_t)16 << 10)

struct scan {
	struct cuts *cuts;
	const char *source;
	struct place counted; /* lines are counted as far as this */
	int conditionals;
	int parentheses;
	bool included; /* since the last cut */
	struct typedef_group group; /* while only typedefs and then includes have come */
};

/* Whole spellings, as some other runs of these words draw a warning that a header could silence. */
static const char *const types[] = {
	"bool",		  "char",      "signed char",	     "unsigned char", "short",
	"unsigned short", "int",       "unsigned",	     "unsigned int",  "long",
	"unsigned long",  "long long", "unsigned long long", "float",	      "double",
};

static const char *skip_splice(const char *at)
{
	return text_starts_with(at, "\\\n") ? at + 2 : text_starts_with(at, "\\\r\n") ? at + 3 : at;
}

/* Past a comment that starts at `at`; `at` itself if none does, and NULL if it never ends. */
static const char *skip_comment(const char *at)
{
	if (text_starts_with(at, "/*")) {
		at = strstr(at + 2, "*/");
		return at ? at + 2 : NULL;
	}
	if (text_starts_with(at, "//"))
		while (*at && *at != '\n')
			at = skip_splice(at) == at ? at + 1 : skip_splice(at);
	return at;
}

/* Past white space, comments and spliced line ends, as far as the end of the line. */
static const char *skip_blanks(const char *at)
{
	for (const char *before = NULL; at && at != before;) {
		before = at;
		at = skip_comment(skip_splice(at + strspn(at, " \t\r\f\v")));
	}
	return at;
}

/* One that is not closed ends with its line, as in the text of an #error. */
static const char *skip_literal(const char *at)
{
	char quote = *at++;

	while (*at && *at != '\n' && *at != quote)
		at = skip_splice(at) != at ? skip_splice(at) : at + 1 + (*at == '\\' && at[1]);
	return at + (*at == quote);
}

/* Past a word, a literal or one other character. NULL for a raw string. */
static const char *skip_token(const char *at)
{
	const char *end = at + word_at(at).len;

	if (end == at)
		return *at == '"' || *at == '\'' ? skip_literal(at) : at + 1;
	if (end[-1] == 'R' && *end == '"')
		return NULL;
	return end + (isdigit((unsigned char)*at) && *end == '\'');
}

/* Past the end of the directive's last line. */
static const char *skip_directive(const char *at)
{
	while ((at = skip_blanks(at)) && *at && *at != '\n')
		at = skip_token(at);
	return at && *at ? at + 1 : at;
}

/* Past the end of the line if a typedef of a built-in type is all the rest of it; or NULL. */
static const char *skip_typedef(const char *at, struct span *name)
{
	if (!text_starts_with(at, "typedef "))
		return NULL;
	at += strlen("typedef ");
	for (size_t i = 0; i < COUNT_OF(types); i++) {
		size_t len = strlen(types[i]);
		if (!text_starts_with(at, types[i]) || at[len] != ' ')
			continue;
		*name = word_at(at + len + 1);
		const char *end = at + len + 1 + name->len;
		if (!name->len || !isalpha(name->data[0]) || *end != ';')
			continue;
		end = text_skip_spaces(end + 1);
		end += *end == '\r';
		return *end == '\n' ? end + 1 : NULL;
	}
	return NULL;
}

static struct place place_of(struct scan *scan, const char *at)
{
	for (; scan->source + scan->counted.offset < at; scan->counted.offset++)
		scan->counted.line += scan->source[scan->counted.offset] == '\n';
	return scan->counted;
}

static void add_cut(struct scan *scan, const char *at)
{
	struct cuts *cuts = scan->cuts;

	/* Of too many, the last is kept, as the likeliest to be shared. */
	cuts->count += cuts->count < CUTS_MAX;
	cuts->at[cuts->count - 1] = place_of(scan, at);
	scan->included = false;
	if (scan->group.names[0]) {
		scan->group.includes_end = scan->counted.offset;
		cuts->typedefs = scan->group;
	}
}

static void take_typedef(struct scan *scan, const char *at, const char *end, struct span name)
{
	struct typedef_group *group = &scan->group;

	if (!group->names[0] || group->includes_end ||
	    strlen(group->names) + name.len + 2 > sizeof(group->names))
		*group = (struct typedef_group){ .start = place_of(scan, at) };
	group->end = place_of(scan, end);
	if (name.len + 2 <= sizeof(group->names))
		stpcpy(mempcpy(strchr(group->names, 0), name.data, name.len), " ");
}

/* Returns its end, or NULL where the scan must stop. */
static const char *take_directive(struct scan *scan, const char *at)
{
	const char *word = skip_blanks(at + 1), *end = skip_directive(at);

	if (!end || (size_t)(end - scan->source) > LEAD_MAX || text_starts_with(word, "line") ||
	    isdigit((unsigned char)*word))
		return NULL;
	bool includes = text_starts_with(word, "include");
	if (!includes || !strchr("<\"", *text_skip_spaces(word + strlen("include"))))
		scan->group.names[0] = 0;
	scan->conditionals += text_starts_with(word, "if") - text_starts_with(word, "endif");
	scan->included |= includes;
	if (scan->included && !scan->conditionals && !scan->parentheses)
		add_cut(scan, end);
	return end;
}

/* Returns the start of the next line, or NULL where the scan must stop. */
static const char *take_line(struct scan *scan, const char *line)
{
	const char *at = skip_blanks(line), *end;
	struct span name;

	if (at && *at == '#')
		return take_directive(scan, at);
	if (at && !scan->conditionals && (end = skip_typedef(at, &name))) {
		take_typedef(scan, line, end, name);
		return end;
	}
	for (; at && *at && *at != '\n'; at = skip_blanks(skip_token(at))) {
		scan->parentheses += (*at == '(') - (*at == ')');
		scan->group.names[0] = 0;
	}
	return at && *at ? at + 1 : NULL;
}

/* Whether nothing could make its lines be misread, or give a header a way to test its names. */
static bool typedefs_can_move(const struct cuts *cuts, const struct request *request)
{
	const struct typedef_group *group = &cuts->typedefs;
	struct span lines = span_of(request->source + group->start.offset,
				    group->includes_end - group->start.offset);
	bool ends_at_a_cut = false;

	for (size_t i = 0; i < cuts->count; i++)
		ends_at_a_cut |= cuts->at[i].offset == group->includes_end;
	for (size_t i = 0; i < request->option_count; i++)
		if (strstr(request->options[i], "defined"))
			return false;
	return group->includes_end && ends_at_a_cut && !span_has(lines, "\\") &&
	       !span_has(lines, "??") && !span_has(lines, "/*") &&
	       !span_has(span_of(request->source, group->start.offset), "defined");
}

static bool needs_name(const struct request *request, struct span lead)
{
	const char *base = request->name ? basename(request->name) : "";

	for (size_t i = 0; i < request->item_count; i++)
		if (strcmp(basename(request->items[i].name), base) == 0)
			return true;
	return !*base || strlen(base) > strlen(STAND_IN_NAME) || strchr(base, '\\') ||
	       span_has(lead, "FILE__") || span_has(lead, " assert(");
}

/* 0 if there can be no room, or a name expression would not be one whole line. */
static size_t scale_for(const struct request *request)
{
	size_t bytes = 0, scale = 1;

	for (size_t i = 0; i < request->name_count; i++) {
		const char *name = request->names[i];
		if (!*name || strpbrk(name, "\n\r\\\xFF") || strstr(name, "/*"))
			return 0;
		bytes += strlen(name);
	}
	size_t least =
		MAX((strlen(request->source) + ADDED_BYTES_MAX) / STAGED_TEXT_BYTES,
		    MAX(request->name_count, bytes / STAGED_EXPRESSION_BYTES) / STAGED_EXPRESSIONS);
	while (scale <= least)
		scale *= 2;
	return scale <= SCALE_MAX ? scale : 0;
}

static void name_context(struct cuts *cuts, const struct request *request)
{
	const struct typedef_group *group = &cuts->typedefs;
	struct request context = *request;
	SCOPED(buf) encoded = { 0 };

	context.name = NULL;
	context.source = "";
	context.option_count = context.name_count = 0;
	request_encode(&context, &encoded);
	digest_of(cuts->context, buf_span(&encoded), span_of(&cuts->scale, sizeof(cuts->scale)));
	cuts->lead = short_digest_of(span_of(request->source, group->start.offset),
				     span_of(request->source + group->end.offset,
					     cuts->at[cuts->count - 1].offset - group->end.offset));
	if (encoded.failed)
		cuts->count = 0;
}

void cuts_find(struct cuts *cuts, const struct request *request)
{
	struct scan scan = { .cuts = cuts, .source = request->source, .counted.line = 1 };

	*cuts = (struct cuts){ 0 };
	/* Debugging information and IR name a lambda by a count of lines, to which pauses add. */
	if (!request->source || !compiler_for(request->kind)->name_directive ||
	    option_find(request, OPTION_DEBUG_INFO, NULL) ||
	    option_find(request, OPTION_LTO, NULL) || option_find(request, OPTION_OPTIX, NULL))
		return;
	if (option_find(request, OPTION_PRE_INCLUDE, NULL))
		add_cut(&scan, scan.source);
	if (strstr(scan.source, "include"))
		for (const char *at = scan.source; at && (size_t)(at - scan.source) < LEAD_MAX;)
			at = take_line(&scan, at);
	if (!cuts->count || !(cuts->scale = scale_for(request))) {
		cuts->count = 0;
		return;
	}
	if (!typedefs_can_move(cuts, request))
		cuts->typedefs = (struct typedef_group){ 0 };
	cuts->needs_name =
		needs_name(request, span_of(request->source, cuts->at[cuts->count - 1].offset));
	name_context(cuts, request);
}
