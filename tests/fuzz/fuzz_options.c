/*
 * The option reader and virtual paths. The input's lines are a program's name, a path or a log
 * from the worker, and then the options. Real paths must come back from virtual ones.
 */
#include "client/fs/virtual.h"
#include "compiler/arch.h"
#include "compiler/options.h"
#include "tests/fuzz/fuzz.h"

static void read_options(const struct request *request)
{
	struct arch archs[ARCH_LIST_MAX], again;
	struct option_use use;
	struct why why;
	size_t expected = 0;

	for (size_t cursor = 0; option_next(request, &cursor, &use); expected = cursor) {
		assert(use.first == expected && use.last - use.first <= 1 &&
		       cursor == use.last + 1);
		if (!use.value)
			continue;
		assert(lies_within(span_of(use.value, use.value_len),
				   span_of_text(request->options[use.last])));
		for (int i = arch_parse_list(archs, use.value, &why) - 1; i >= 0; i--)
			assert(!archs[i].number ||
			       (arch_parse(&again, span_of_text(arch_format(archs[i]).text)) &&
				again.number == archs[i].number &&
				again.suffix == archs[i].suffix));
	}
	assert(expected == request->option_count);
}

static bool restores_to(struct paths *paths, const char *virtual, const char *real)
{
	/* A text that looks virtual to begin with cannot be told from one that was made so. */
	return strstr(real, "cubind") ||
	       span_equal(paths_restore_log(paths, span_with_nul(virtual)), span_with_nul(real));
}

static void virtualize(const struct request *request, const char *question)
{
	/* Too old for precompiled headers, so that every option keeps its place. */
	static const struct compiler_build build = { .id = "id", .major = 12 };
	struct arena arena = { 0 };
	struct request canonical;
	struct paths paths;
	char real[PATH_MAX];

	int r = paths_virtualize(&paths, &canonical, request, &build, PATHS_VIRTUAL, &arena);
	assert(r == 0 && canonical.option_count == request->option_count);
	assert(restores_to(&paths, canonical.name, request->name));
	for (size_t i = 0; i < request->option_count; i++)
		assert(restores_to(&paths, canonical.options[i], request->options[i]));

	r = paths_to_real(&paths, question, real);
	assert(r == -EXDEV || r == -ENAMETOOLONG || (r == 0 && strlen(real) < PATH_MAX));
	struct span log = paths_restore_log(&paths, span_with_nul(question));
	assert(log.len && log.data[log.len - 1] == 0);
	arena_deinit(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *rest = text;
	char *lines[34];
	size_t count = 0;

	/* Each in an allocation of its own, so that a read past its end is seen. */
	while (rest && count < COUNT_OF(lines))
		lines[count++] = strdup(strsep(&rest, "\n"));
	for (enum request_kind kind = REQUEST_COMPILE; count >= 2 && kind <= REQUEST_LINK; kind++) {
		struct request request = { .kind = kind,
					   .name = lines[0],
					   .options = (const char *const *)lines + 2,
					   .option_count = count - 2,
					   .items = &(struct request_item){ .name = lines[1] },
					   .item_count = size % 2 };
		read_options(&request);
		virtualize(&request, lines[1]);
	}
	while (count)
		free(lines[--count]);
	free(text);
	return 0;
}
