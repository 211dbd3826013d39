#include "client/program/outputs.h"

#include "client/program/embedded.h"
#include "client/program/line_table.h"
#include "compiler/program.h"
#include "compiler/source_text.h"
#include "proto/limits.h"
#include "proto/roots.h"
#include "proto/util/io.h"
#include "proto/util/path.h"
#include "proto/util/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define OUTPUT_MAX (LIMIT_RESULT / 2)
#define OUTPUT_SMALL (16 * MIB)
/* Above this speed, storing would add over half to the compile, and a hit would gain little. */
#define BYTES_PER_US_MAX 64

/* What a file must be called in the result; or NULL if it is no output that can be replayed. */
static const char *output_name(struct invocation *call, const struct written *file)
{
	struct root_map *roots = &call->entry.roots;
	const char *name = basename(file->path);
	char dir[PATH_MAX];

	if (!file->touched)
		return NULL;
	if ((call->output && strcmp(file->path, call->output) == 0) ||
	    (call->depfile && strcmp(file->path, call->depfile) == 0)) {
		for (size_t i = 1; i < roots->count; i += 2)
			if (roots->at[i].kind == ROOT_OUTPUT && !roots->at[i].hidden &&
			    span_equal(roots->at[i].text, span_of_text(file->path)))
				return root_map_name(roots, i, "");
		return file->path;
	}
	if (call->output)
		return NULL;
	if (!call->output_dir)
		return name == file->path || (name == file->path + 2 && file->path[0] == '.')
			       ? name
			       : NULL;
	return path_join(dir, call->output_dir, name) == 0 && strcmp(dir, file->path) == 0
		       ? root_map_to_virtual(roots, file->path)
		       : NULL;
}

static bool is_depfile(const struct invocation *call, const char *path)
{
	const char *dot = strrchr(path, '.');

	return call->depfile ? strcmp(path, call->depfile) == 0 : dot && strcmp(dot, ".d") == 0;
}

/* Its target is the output's name. If that is spelled otherwise there, the name must stay. */
static void hide_depfile(struct invocation *call, struct span given, struct buf *text)
{
	struct root_map *roots = &call->entry.roots;

	root_map_hide(roots, given, text);
	if (!call->output || !call->writes_depfile ||
	    (buf_text(text) && text_starts_with(buf_text(text), ROOT_PREFIX)))
		return;
	for (struct root *root = roots->at; root < roots->at + roots->count; root++) {
		root->in_messages |= root->kind == ROOT_OUTPUT;
		root->mentioned = root->kind == ROOT_OUTPUT ? root->text.len : root->mentioned;
	}
}

/* A network file system may tell of a full disk only when the file is flushed. */
static bool needs_flush(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) < 0 ||
	       (fs.f_type != EXT4_SUPER_MAGIC && fs.f_type != XFS_SUPER_MAGIC &&
		fs.f_type != TMPFS_MAGIC && fs.f_type != OVERLAYFS_SUPER_MAGIC);
}

static int map_output(const char *path, struct span *contents, unsigned *flags)
{
	SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return -errno;
	if (st.st_size > (off_t)OUTPUT_MAX)
		return -EFBIG;
	if (needs_flush(fd) && fdatasync(fd) < 0 && errno != EINVAL)
		return -errno;
	*flags = st.st_mode & S_IXUSR ? RESULT_FILE_EXECUTABLE : 0;
	return io_map_file(path, contents);
}

static unsigned way_of_writing(const struct written *written, unsigned flags)
{
	if (written->replaced_unless_empty)
		return flags | RESULT_FILE_FILLS_EMPTY;
	if (written->replaced)
		return flags;
	return (written->was_executable ? 0 : flags) | RESULT_FILE_OVERWRITES |
	       RESULT_FILE_FILLS_EMPTY;
}

static void collect_file(struct accesses *accesses, const struct written *written, struct buf *out)
{
	struct invocation *call = accesses->call;
	struct result_file file = { .name = output_name(call, written) };
	bool gone = access(written->path, F_OK) < 0;
	struct span mapped = span_of("", 0);
	SCOPED(buf) changed = { 0 };

	if (!written->touched || program_file_is_temporary(written->path) ||
	    (gone && !written->existed && (written->exclusive || !file.name)))
		return;
	int r = gone || !file.name ? 0 : map_output(written->path, &mapped, &file.flags);
	if (!file.name)
		entry_refuse(&call->entry, BYPASS_FILE,
			     "it writes %s, which is not one of its outputs", written->path);
	else if (written->exclusive || written->appended)
		entry_refuse(&call->entry, BYPASS_FILE, "it would not overwrite %s", written->path);
	else if (r < 0)
		entry_refuse(&call->entry, r == -EFBIG ? BYPASS_LIMIT : BYPASS_WORKER_FAILED,
			     "%s cannot be kept: %s", written->path, strerror(-r));
	file.flags = gone ? RESULT_FILE_REMOVED : way_of_writing(written, file.flags);
	if (!gone && is_depfile(call, written->path)) {
		hide_depfile(call, mapped, &changed);
		file.flags |= RESULT_FILE_HAS_ROOTS;
	} else if (line_table_hide(accesses, mapped, &changed)) {
		file.flags |= RESULT_FILE_HAS_LINE_TABLE;
	}
	file.data = changed.len ? buf_span(&changed) : mapped;
	if (!(file.flags & RESULT_FILE_HAS_ROOTS) && call->entry.compiler->program->inputs)
		embedded_scan_output(accesses, written->path, file.data);
	out->failed |= changed.failed;
	result_put_file(out, &file);
	io_unmap(mapped);
}

/* Failed writes and signals are traced. Lack of memory or of descriptors shows only in words. */
static bool is_compile_error(int status, struct span messages)
{
	static const char *const passing[] = {
		"ut of memory",	      "emory exhausted",
		"annot allocate",     "emory allocation",
		"bad_alloc",	      "Too many open",
		"annot fork",	      "temporarily unavail",
		"Input/output error", "Stale file handle",
		"No space left",      "uota exceeded",
		"failed to map",      "nternal compiler error",
		"nternal error",
	};
	static const int limits[] = { RLIMIT_AS, RLIMIT_DATA };
	bool is_error = (status < 126 || status == 255) && messages.len;
	struct rlimit limit;

	for (size_t i = 0; is_error && i < COUNT_OF(passing); i++)
		is_error = !span_has(messages, passing[i]);
	for (size_t i = 0; is_error && i < COUNT_OF(limits); i++)
		is_error = getrlimit(limits[i], &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
	return is_error;
}

static bool names_output(const struct invocation *call, struct span message)
{
	return text_has_word(message, call->output) ||
	       (call->depfile && text_has_word(message, call->depfile));
}

static uint64_t size_of_outputs(const struct accesses *accesses)
{
	uint64_t bytes = 0;
	size_t cursor = 0;
	struct stat st;

	for (const struct written *file; (file = table_next(&accesses->written, &cursor));)
		if (file->touched && !program_file_is_temporary(file->path) &&
		    lstat(file->path, &st) == 0)
			bytes += (uint64_t)st.st_size;
	return bytes;
}

static void refuse_if_too_quick(struct accesses *accesses, uint64_t micros)
{
	uint64_t bytes = accesses->output_bytes;

	if (bytes > OUTPUT_SMALL && bytes > micros * BYTES_PER_US_MAX)
		entry_refuse(accesses->entry, BYPASS_LIMIT,
			     "it writes %s about as fast as a hit would", format_size(bytes).text);
}

void outputs_collect(struct accesses *accesses, int status, uint64_t micros, struct buf *out)
{
	struct invocation *call = accesses->call;
	struct reader streams = reader_of(buf_span(&accesses->streams));
	struct field field;
	size_t cursor = 0;

	if (status && !is_compile_error(status, streams.rest))
		entry_refuse(&call->entry, BYPASS_WORKER_FAILED,
			     "it failed with status %d, perhaps for lack of resources", status);
	accesses->output_bytes = size_of_outputs(accesses);
	refuse_if_too_quick(accesses, micros);
	if (call->entry.refusal.bypass)
		return;
	result_begin_client_made(out, status, micros);
	for (const struct written *file; (file = table_next(&accesses->written, &cursor));)
		if (program_file_is_temporary(file->path))
			embedded_scan_intermediate(accesses, file->path);
	cursor = 0;
	for (const struct written *file; (file = table_next(&accesses->written, &cursor));)
		collect_file(accesses, file, out);
	while (field_next(&streams, &field)) {
		size_t opened = field_open(out, field.tag);
		root_map_hide(&call->entry.roots, field.value, out);
		field_close(out, opened);
		if (status && call->output && names_output(call, field.value))
			entry_refuse(&call->entry, BYPASS_FILE,
				     "it failed, perhaps because of its output %s", call->output);
	}
	out->failed |= accesses->streams.failed;
}
