#include "client/cli/program/view.h"

#include "client/cli/util/crypto.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_SIZE (128 << 10)

/* ---- Questions. Each returns false where there is no such thing. ---- */

static bool answer_link(const struct program_view *view, const char *path, struct buf *out)
{
	char target[PATH_MAX];
	ssize_t len = readlink(path, target, sizeof(target));

	(void)view;
	buf_append(out, target, len > 0 ? (size_t)len : 0);
	return len > 0;
}

static bool answer_listing(const struct program_view *view, const char *path, struct buf *out)
{
	struct dirent **names;
	int count = scandir(path, &names, NULL, alphasort);

	(void)view;
	for (int i = 0; i < count; i++) {
		buf_printf(out, "%s/", names[i]->d_name);
		free(names[i]);
	}
	if (count >= 0)
		free(names);
	return count >= 0;
}

static bool answer_time(const struct program_view *view, const char *path, struct buf *out)
{
	struct stat st;

	(void)view;
	if (stat(path, &st) < 0)
		return false;
	buf_printf(out, "%" PRId64 " %" PRId64, (int64_t)st.st_mtime, (int64_t)st.st_size);
	return true;
}

static bool answer_spelling(const struct program_view *view, const char *path, struct buf *out)
{
	buf_append_text(out, strcmp(path, "./.") ? path : (const char *)view->roots->at->text.data);
	return true;
}

bool find_on_path(const char *name, char path[PATH_MAX])
{
	const char *rest = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
	struct stat st;

	do {
		int len = (int)strcspn(rest, ":");
		snprintf(path, PATH_MAX, "%.*s/%s", len ? len : 1, len ? rest : ".", name);
		if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0)
			return true;
		rest += len;
	} while (*rest++);
	return false;
}

static bool answer_program(const struct program_view *view, const char *name, struct buf *out)
{
	const struct root_map *roots = view->roots;
	char path[PATH_MAX];
	size_t index = 1;

	if (!find_on_path(name, path))
		return false;
	while (index < roots->count &&
	       (roots->at[index].kind != ROOT_TOOLCHAIN || roots->at[index].hidden ||
		!path_is_within(path, roots->at[index].text)))
		index++;
	buf_append_text(out, index < roots->count
				     ? root_map_name(roots, index, path + roots->at[index].text.len)
				     : path);
	return true;
}

static bool answer_variable(const struct program_view *view, const char *name, struct buf *out)
{
	const char *value = getenv(name);

	(void)view;
	buf_printf(out, "%s=%s\n", name, value ? value : "");
	return value;
}

/* All that changes how a message is put, and nothing else. */
static bool answer_terminal(const struct program_view *view, const char *rest, struct buf *out)
{
	static const char *const names[] = { "LANG",	    "LANGUAGE", "LC_ALL",   "LC_CTYPE",
					     "LC_MESSAGES", "COLUMNS",	"NOCOLOR",  "NO_COLOR",
					     "GCC_COLORS",  "GCC_URLS", "TERM_URLS" };
	struct winsize size;

	(void)rest;
	for (size_t i = 0; i < COUNT_OF(names); i++)
		answer_variable(view, names[i], out);
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0) {
		buf_printf(out, "%u columns, %d\n", size.ws_col, isatty(STDOUT_FILENO));
		answer_variable(view, "TERM", out);
		answer_variable(view, "COLORTERM", out);
	}
	return true;
}

static const struct {
	const char *words;
	bool (*answer)(const struct program_view *view, const char *rest, struct buf *out);
	bool of_path;
} questions[] = {
	{ QUESTION_LINK, answer_link, true },
	{ QUESTION_LISTING, answer_listing, true },
	{ QUESTION_TIME, answer_time, true },
	{ QUESTION_SPELLING, answer_spelling, true },
	{ QUESTION_PROGRAM, answer_program, false },
	{ QUESTION_VARIABLE, answer_variable, false },
	{ QUESTION_TERMINAL, answer_terminal, false },
};

bool question_is_of_path(const char *question)
{
	for (size_t i = 0; i < COUNT_OF(questions); i++)
		if (strcmp(questions[i].words, question) == 0)
			return questions[i].of_path;
	return true;
}

/* The stamp holds the answer's digest, so it changes whenever the answer does. */
static void observe_question(struct program_view *view, const char *path, struct observation *out)
{
	struct buf answer = { 0 };
	uint8_t identity[DIGEST_SIZE];
	char real[PATH_MAX];
	size_t i = 0;

	*out = (struct observation){ .stamp.kind = PATH_ODD };
	while (i < COUNT_OF(questions) && !text_starts_with(path, questions[i].words))
		i++;
	if (i == COUNT_OF(questions))
		return;
	const char *rest = path + strlen(questions[i].words);
	if (questions[i].of_path && !root_map_to_real(view->roots, rest, real))
		return;
	if (!questions[i].answer(view, questions[i].of_path ? real : rest, &answer)) {
		out->stamp.kind = PATH_ABSENT;
	} else if (!answer.failed) {
		out->stamp = (struct stamp){ .kind = PATH_FILE,
					     .flags = STAMP_DIGESTED,
					     .device = UINT64_MAX };
		out->has_digest = true;
		sha256_of(out->digest, buf_span(&answer));
		memcpy((char *)&out->stamp + offsetof(struct stamp, mount), out->digest,
		       DIGEST_SIZE);
		sha256_of(identity, span_of_text(path));
		memcpy(&out->stamp.inode, identity, sizeof(out->stamp.inode));
	}
	buf_deinit(&answer);
}

/* ---- Files ---- */

/*
 * A program's every run is a new connection, and a stamp that names no mount for good lasts only
 * as long as one. But a change time with a fraction is the kernel's own, and not an image's, so it
 * tells files apart whatever is mounted where.
 */
static void settle(struct stamp *stamp)
{
	if (stamp->kind != PATH_FILE)
		return;
	stamp->flags |= STAMP_DIGESTED;
	if (stamp->ctime_ns % 1000000000) {
		stamp->flags &= ~(uint32_t)STAMP_MOUNT_REUSABLE;
		stamp->mount = 0;
	}
}

static void stamp_file(struct program_view *view, const char *real, struct stamp *stamp)
{
	view->disk.view.stat(&view->disk.view, real, stamp);
	settle(stamp);
}

/* Of whether it may be executed, and its contents. */
static bool hash_file(const char *real, uint8_t digest[DIGEST_SIZE])
{
	static uint8_t block[READ_SIZE];
	const struct crypto *crypto = crypto_get();
	int fd = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	SHA256_CTX context;
	struct stat st;
	ssize_t got = -1;

	if (fd < 0)
		return false;
	crypto->SHA256_Init(&context);
	if (fstat(fd, &st) == 0) {
		crypto->SHA256_Update(&context, st.st_mode & S_IXUSR ? "x" : "-", 1);
		while ((got = read(fd, block, sizeof(block))) > 0)
			crypto->SHA256_Update(&context, block, (size_t)got);
	}
	crypto->SHA256_Final(digest, &context);
	close(fd);
	return got == 0;
}

static void add_digest(struct program_view *view, const char *real, struct observation *out)
{
	struct span key = span_of(&out->stamp, sizeof(out->stamp));
	const struct observation *known = table_get(&view->digests, key);
	bool recent = stamp_is_recent(&out->stamp);
	struct stamp after;

	if (known) {
		*out = *known;
		return;
	}
	out->has_digest = hash_file(real, out->digest);
	stamp_file(view, real, &after);
	if (!out->has_digest || !span_equal(key, span_of(&after, sizeof(after)))) {
		*out = (struct observation){ .stamp.kind = PATH_ODD };
	} else if (recent) {
		out->stamp.flags |= STAMP_UNSETTLED;
	} else if (!(out->stamp.flags & STAMP_UNSETTLED)) {
		char *kept = arena_copy(view->roots->arena, span_of(out, sizeof(*out)));
		if (kept)
			table_add(&view->digests, span_of(kept, sizeof(out->stamp)), kept);
	}
}

void program_view_observe(struct program_view *view, const char *path, bool whole,
			  struct observation *out)
{
	char real[PATH_MAX];

	*out = (struct observation){ .stamp.kind = PATH_ODD };
	if (path[0] != '/') {
		observe_question(view, path, out);
	} else if (root_map_to_real(view->roots, path, real)) {
		stamp_file(view, real, &out->stamp);
		if (whole && out->stamp.kind == PATH_FILE)
			add_digest(view, real, out);
	}
}

bool observation_equal(const struct observation *a, const struct observation *b)
{
	const struct stamp *x = &a->stamp, *y = &b->stamp;

	if (x->kind != PATH_FILE || y->kind != PATH_FILE)
		return x->kind == y->kind;
	if (a->has_digest && b->has_digest && memcmp(a->digest, b->digest, DIGEST_SIZE) != 0)
		return false;
	/* A question's inode stands for its text, which may have been made virtual since. */
	return x->device == y->device && (x->inode == y->inode || x->device == UINT64_MAX) &&
	       x->size == y->size && x->mtime_ns == y->mtime_ns && x->ctime_ns == y->ctime_ns;
}

/* ---- For the daemon ---- */

static void give(struct program_view *view, const char *path, const struct observation *now,
		 struct stamp *stamp)
{
	const struct observation *was = table_get(&view->expected, span_of_text(path));

	*stamp = now->stamp;
	if (!was || observation_equal(was, now))
		return;
	*stamp = (struct stamp){ .kind = PATH_ODD };
	why_set(&view->view.why, 0, "%s", path);
}

static void view_stat(struct file_view *files, const char *path, struct stamp *stamp)
{
	struct program_view *view = CONTAINER_OF(files, struct program_view, view);
	const struct observation *was = table_get(&view->expected, span_of_text(path));
	struct observation now;

	program_view_observe(view, path, was && was->has_digest, &now);
	give(view, path, &now, stamp);
}

static void view_read(struct file_view *files, const char *path, struct stamp *stamp,
		      struct buf *out)
{
	struct program_view *view = CONTAINER_OF(files, struct program_view, view);
	struct observation now;

	program_view_observe(view, path, true, &now);
	give(view, path, &now, stamp);
	if (stamp->kind == PATH_FILE)
		buf_append(out, now.digest, DIGEST_SIZE);
}

/* The disk's view visits each directory once. */
static bool view_stat_many(struct file_view *files, const char *const *paths, size_t count,
			   struct stamp *stamps)
{
	struct program_view *view = CONTAINER_OF(files, struct program_view, view);
	struct arena scratch = { 0 };
	const char **reals = arena_array(&scratch, count, sizeof(*reals));
	size_t *places = arena_array(&scratch, count, sizeof(*places)), found = 0;
	struct stamp *taken = arena_array(&scratch, count, sizeof(*taken));
	bool ok = !scratch.failed && !view->expected.count;
	char real[PATH_MAX];

	for (size_t i = 0; ok && i < count; i++) {
		if (paths[i][0] != '/' || !root_map_to_real(view->roots, paths[i], real)) {
			view_stat(files, paths[i], &stamps[i]);
			continue;
		}
		reals[found] = arena_text(&scratch, real);
		places[found++] = i;
	}
	ok = ok && !scratch.failed &&
	     view->disk.view.stat_many(&view->disk.view, reals, found, taken);
	for (size_t i = 0; ok && i < found; i++) {
		settle(&taken[i]);
		stamps[places[i]] = taken[i];
	}
	arena_deinit(&scratch);
	return ok;
}

void program_view_init(struct program_view *view, const struct root_map *roots)
{
	*view = (struct program_view){
		.view = { .stat = view_stat, .read = view_read, .stat_many = view_stat_many },
		.roots = roots
	};
	disk_view_init(&view->disk, &view->no_paths, false);
}

void program_view_deinit(struct program_view *view)
{
	table_deinit(&view->expected, NULL);
	table_deinit(&view->digests, NULL);
}
