#include "client/fs/virtual.h"

#include "client/fs/naming.h"
#include "compiler/options.h"
#include "compiler/release.h"
#include "compiler/stand_ins.h"
#include "proto/util/path.h"
#include "proto/roots.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

/* `text` with root number `index` in place of the real text of that root, which lies inside it. */
static const char *swap_root(struct paths *paths, const char *text, struct span root, size_t index)
{
	size_t before = (size_t)((const char *)root.data - text);
	char *out = arena_array(paths->arena, strlen(text) + ROOT_NAME_SIZE, 1);

	if (!out)
		return "";
	stpcpy(root_name_put(mempcpy(out, text, before), index), text + before + root.len);
	return out;
}

/* Equal texts among roots[first...] share a root, as they are one directory to the compiler. */
static const char *add_root(struct paths *paths, const char *text, struct span root, size_t first)
{
	size_t index = first;

	while (root.len && root.data[root.len - 1] == '/')
		root.len--;
	while (index < paths->root_count && !span_equal(paths->roots[index], root))
		index++;
	if (index >= paths->root_count) {
		index = paths->root_count++;
		paths->roots[index] = root;
	}
	return swap_root(paths, text, root, index);
}

static struct span directory_of(const char *path, size_t len)
{
	const char *slash = len ? memrchr(path, '/', len) : NULL;

	return span_of(slash ? path : NULL, slash ? (size_t)(slash - path) : 0);
}

/* CuPy names a program by a digest of its options, paths and all. */
static const char *replace_digest(struct paths *paths, const char *name)
{
	const char *base = basename(name);
	size_t len = name_digest_length(name);

	/* The stand-in is known again only right after its root. */
	if (base - name >= 2 && base[-2] == '/')
		return name;
	char *out = arena_array(paths->arena, strlen(name) + 1, 1);
	if (!out)
		return name;
	stpcpy(stpcpy(mempcpy(out, name, (size_t)(base - name)), GENERATED_NAME), base + len);
	paths->digest = arena_copy(paths->arena, span_of(base, len));
	return out;
}

static void virtualize_name(struct paths *paths, struct request *request, enum path_mode mode)
{
	struct span dir = directory_of(request->name, span_of_text(request->name).len);
	/* Where units are linked together, the base name keeps their private symbols apart. */
	bool generated = dir.data && name_digest_length(request->name) &&
			 !option_find(request, OPTION_RELOCATABLE, NULL) &&
			 !option_find(request, OPTION_LTO, NULL);

	if (dir.data && (generated || mode == PATHS_VIRTUAL))
		request->name = add_root(paths, request->name, dir, paths->root_count);
	if (generated)
		request->name = replace_digest(paths, request->name);
}

static void virtualize_options(struct paths *paths, const struct request *request,
			       const char **options)
{
	size_t first = paths->root_count;
	struct option_use use;

	for (size_t cursor = 0; option_next(request, &cursor, &use);) {
		struct span root = span_of(use.value, use.value_len);
		/* "-I-" and an empty -I are not directories. */
		bool directory = use.role == OPTION_INCLUDE_DIR && root.len &&
				 !span_equal(root, span_of_text("-"));
		if (use.role == OPTION_PRE_INCLUDE && root.len && use.value[0] == '/')
			root = directory_of(use.value, use.value_len);
		else if (!directory)
			continue;
		options[use.last] = add_root(paths, options[use.last], root, first);
	}
}

/* A link input's name reaches only the log. */
static void virtualize_inputs(struct paths *paths, struct request *request)
{
	struct request_item *items = arena_array(paths->arena, request->item_count, sizeof(*items));

	for (size_t i = 0; items && i < request->item_count; i++) {
		items[i] = request->items[i];
		if (!items[i].name)
			continue;
		struct span name = span_of_text(items[i].name);
		paths->roots[paths->root_count] = name;
		items[i].name = swap_root(paths, items[i].name, name, paths->root_count++);
	}
	request->items = items;
}

/* An in-memory header is found by its name as text, which a virtual root would no longer match. */
static bool header_named_under_root(const struct paths *paths, const struct request *request)
{
	for (size_t i = 0; request_type(request)->has_source && i < request->item_count; i++) {
		const char *name = request->items[i].name;
		if (name[0] == '/')
			return true;
		for (size_t j = 1; j < paths->root_count && strchr(name, '/'); j++) {
			struct span root = paths->roots[j];
			if (strncmp(name, (const char *)root.data, root.len) == 0 &&
			    name[root.len] == '/')
				return true;
		}
	}
	return false;
}

static struct span root_text(struct paths *paths, size_t index)
{
	char cwd[PATH_MAX];

	if (index == 0 && !paths->roots[0].data) {
		const char *text = arena_text(paths->arena, getcwd(cwd, sizeof(cwd)));
		paths->roots[0] = span_of_text(!text ? "." : strcmp(text, "/") == 0 ? "" : text);
	}
	return paths->roots[index];
}

/* Automatic precompiled headers change nothing but the time taken. Older NVRTCs refuse them. */
static const char **copy_options(struct request *request, const struct compiler_build *build,
				 struct arena *arena)
{
	const char **options = arena_array(arena, request->option_count, sizeof(*options));
	bool knows_pch = RELEASE(build->major, build->minor) >= RELEASE(12, 8);
	struct option_use use;
	size_t count = 0;

	for (size_t cursor = 0; options && option_next(request, &cursor, &use);)
		for (size_t i = use.first; i <= use.last; i++)
			if (use.role != OPTION_PCH_HINT || !knows_pch)
				options[count++] = request->options[i];
	request->options = options;
	request->option_count = count;
	return options;
}

int paths_virtualize(struct paths *paths, struct request *canonical, const struct request *request,
		     const struct compiler_build *build, enum path_mode mode, struct arena *arena)
{
	char cwd[PATH_MAX];

	*paths = (struct paths){ .arena = arena };
	*canonical = *request;
	canonical->compiler = build->id;
	const char **options = copy_options(canonical, build, arena);
	if (mode == PATHS_REAL || option_find(request, OPTION_DEBUG_INFO, NULL)) {
		canonical->cwd = arena_text(arena, getcwd(cwd, sizeof(cwd)) ? cwd : "/");
		return arena->failed ? -ENOMEM : 0;
	}

	paths->roots = arena_array(arena, request->option_count + request->item_count + 2,
				   sizeof(*paths->roots));
	if (arena->failed)
		return -ENOMEM;
	paths->root_count = 1;
	canonical->cwd = ROOT_PREFIX "0" ROOT_PADDING;
	canonical->pwd = NULL;
	if (request_type(request)->has_source) {
		virtualize_name(paths, canonical, mode);
		if (mode == PATHS_VIRTUAL)
			virtualize_options(paths, canonical, options);
	} else if (request_type(request)->links) {
		virtualize_inputs(paths, canonical);
	}
	if (header_named_under_root(paths, request))
		return paths_virtualize(paths, canonical, request, build, PATHS_REAL, arena);
	return arena->failed ? -ENOMEM : 0;
}

/* Whether following `rest` from `depth` levels into the padding leaves it, or goes back in. */
static bool leaves_padding(const char *rest, int depth)
{
	if (depth == ROOT_PADDING_DEPTH && !strstr(rest, ".."))
		return false;
	for (size_t len; *rest; rest += len + (rest[len] == '/')) {
		len = strcspn(rest, "/");
		if (len == 2 && rest[0] == '.' && rest[1] == '.')
			depth--;
		else if (len == 1 && rest[0] == '_' && depth < ROOT_PADDING_DEPTH)
			return true;
		else if (len > 1 || (len == 1 && rest[0] != '.'))
			depth++;
		if (depth < 0)
			return true;
	}
	return false;
}

/* The root's own text; or, part of the way up the padding, the lexical ancestor of the root. */
static struct span real_prefix(struct paths *paths, size_t index, int depth, char scratch[PATH_MAX])
{
	struct span root = root_text(paths, index);
	size_t len = 0;

	if (depth == ROOT_PADDING_DEPTH)
		return root;
	if (root.len && root.data[0] != '/')
		path_fold_into(scratch, &len, root_text(paths, 0));
	path_fold_into(scratch, &len, root);
	for (; depth < ROOT_PADDING_DEPTH; depth++)
		path_fold_into(scratch, &len, span_of_text(".."));
	return span_of(scratch, len);
}

/* The digest, if `rest` begins with its stand-in, which is then skipped. */
static const char *real_base_name(const struct paths *paths, size_t index, const char **rest)
{
	if (!paths->digest || index != 1 || !text_starts_with(*rest, "/" GENERATED_NAME))
		return NULL;
	char next = (*rest)[sizeof(GENERATED_NAME)];
	if (isalnum((unsigned char)next) || (next && strchr("_-/", next)))
		return NULL;
	*rest += sizeof(GENERATED_NAME);
	return paths->digest;
}

int paths_to_real(struct paths *paths, const char *path, char real[PATH_MAX])
{
	struct span prefix = span_of("", 0);
	const char *rest = path, *digest = NULL;
	char scratch[PATH_MAX];

	if (paths->root_count && path[0] != '/' && leaves_padding(path, ROOT_PADDING_DEPTH))
		return -EXDEV;
	if (paths->root_count &&
	    (text_starts_with(path, ROOT_PREFIX) || strcmp(path, "/cubind") == 0)) {
		struct root_name root = root_name_parse_text(path);
		rest = path + root.len;
		if (!root.len || root.index >= paths->root_count || (*rest && *rest != '/') ||
		    leaves_padding(rest, root.depth))
			return -EXDEV;
		prefix = real_prefix(paths, root.index, root.depth, scratch);
		digest = real_base_name(paths, root.index, &rest);
		if (prefix.len == 0 && !*rest && !digest)
			rest = "/";
	}
	if (prefix.len + span_of_text(digest).len + strlen(rest) + 2 > PATH_MAX)
		return -ENAMETOOLONG;
	char *end = mempcpy(real, prefix.data, prefix.len);
	if (digest)
		end = stpcpy(stpcpy(end, "/"), digest);
	stpcpy(end, rest);
	return 0;
}

struct span paths_restore_log(struct paths *paths, struct span log)
{
	const char *at = (const char *)log.data, *end = at + log.len;
	SCOPED(buf) out = { 0 };
	char scratch[PATH_MAX];

	for (const char *found;
	     paths->root_count && at < end && (found = strstr(at, ROOT_PREFIX));) {
		struct root_name root = root_name_parse_text(found);
		const char *rest = found + root.len;
		if (!root.len || root.index >= paths->root_count) {
			buf_append(&out, at, (size_t)(found + 1 - at));
			at = found + 1;
			continue;
		}
		struct span prefix = real_prefix(paths, root.index, root.depth, scratch);
		const char *digest = real_base_name(paths, root.index, &rest);
		buf_append(&out, at, (size_t)(found - at));
		buf_append(&out, prefix.data, prefix.len);
		if (digest)
			buf_printf(&out, "/%s", digest);
		at = rest;
	}
	if (at == (const char *)log.data)
		return log;

	buf_append(&out, at, (size_t)(end - at));
	const char *copy = out.failed ? NULL : arena_copy(paths->arena, buf_span(&out));
	paths->arena->failed |= !copy;
	return copy ? span_of(copy, out.len) : log;
}
