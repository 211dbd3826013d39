#include "client/dropin/driver_cache.h"

#include "client/entry/entry.h"
#include "client/util/process.h"
#include "compiler/adapters.h"
#include "proto/limits.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <errno.h>
#include <glob.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ADAPTER "driver"
#define KEY_VERSION "1"
#define QUIET_US 1000000
#define POLL_US 250000
/* After a miss, the driver writes the file only if the compile succeeds. */
#define PATIENCE_US (3600 * INT64_C(1000000))

/* A file that the driver has asked for, and that was not in its directory. */
struct watched {
	struct watched *next;
	bool awaited; /* it has not been restored or stored */
	int64_t asked_us;
	struct stat known; /* as it was restored or stored; or zeros */
	const char *name; /* the end of its path */
	char path[];
};

struct transfer {
	struct entry entry;
	struct request_item items[2];
	struct span contents;
	uint64_t compile_us;
};

static char driver_id[PATH_MAX], gpus[1024];
static pid_t owner;
static struct watched *_Atomic watched;
static pthread_mutex_t saving = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool has_thread;

static int name_driver(struct dl_phdr_info *object, size_t size, void *unused)
{
	char path[PATH_MAX], hex[2 * BUILD_ID_MAX + 1];
	struct build_id id;
	struct why ignored;

	(void)size, (void)unused;
	if (!text_starts_with(basename(object->dlpi_name), "libcuda.so") ||
	    !realpath(object->dlpi_name, path) || build_id_of_library(path, &id, &ignored) < 0)
		return 0;
	hex_encode(hex, id.bytes, id.len);
	return snprintf(driver_id, sizeof(driver_id), "%s %s", basename(path), hex);
}

/* The driver cannot be asked from within its own call. */
static void name_gpus(void)
{
	glob_t found = { 0 };

	glob("/proc/driver/nvidia/gpus/*/information", 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		SCOPED(buf) text = { 0 };
		buf_read_file(&text, found.gl_pathv[i], MIB);
		const char *model = strsep(&(char *){ buf_text(&text) }, "\n");
		if (model && !strstr(gpus, model))
			snprintf(gpus + strlen(gpus), sizeof(gpus) - strlen(gpus), "%s\n", model);
	}
	globfree(&found);
}

static void make(struct rpc_maker *maker, struct buf *made)
{
	struct transfer *transfer = CONTAINER_OF(maker, struct transfer, entry.maker);
	size_t opened = field_open(made, TAG_RESULT);

	result_begin_client_made(made, 0, transfer->compile_us);
	result_put_file(made, &(struct result_file){ "entry", 0, transfer->contents });
	field_close(made, opened);
	entry_put(&transfer->entry, made);
}

/* Deinit its entry. */
static enum entry_state ask(struct transfer *transfer, const char *name, unsigned flags)
{
	struct entry *entry = &transfer->entry;

	entry_init(entry, adapter_named(ADAPTER));
	transfer->items[0] = (struct request_item){ "driver", span_of_text(driver_id), 0 };
	transfer->items[1] = (struct request_item){ "GPUs", span_of_text(gpus), 0 };
	entry->name = entry->request.name = name;
	entry->request.compiler = ADAPTER "-" KEY_VERSION;
	entry->request.cwd = "";
	entry->request.items = transfer->items;
	entry->request.item_count = COUNT_OF(transfer->items);
	entry->maker.make = make;
	return entry_look_up(entry, flags, NULL);
}

static bool write_whole(const char *path, struct span contents)
{
	char parent[PATH_MAX], temporary[PATH_MAX + 8];

	snprintf(parent, sizeof(parent), "%s", path);
	path_strip_last(parent);
	snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);
	return path_make_dirs(parent) == 0 && io_write_by_rename(path, temporary, contents);
}

static bool restore(const char *path, const char *name)
{
	struct transfer transfer;
	struct result_file file;
	bool hit = ask(&transfer, name, COMPILE_HIT_ONLY | COMPILE_ASK_REMOTE) == ENTRY_HIT;
	struct reader files = reader_of(transfer.entry.served.result.encoded);

	hit = hit && result_next_file(&files, &file) && write_whole(path, file.data);
	if (hit)
		entry_count(&transfer.entry);
	entry_deinit(&transfer.entry);
	return hit;
}

static int64_t written_us(const struct stat *st)
{
	return st->st_mtim.tv_sec * 1000000 + st->st_mtim.tv_nsec / 1000;
}

/* The driver writes a restored file again if it has not accepted it. */
static void save_if_new(struct watched *file, int64_t quiet_us)
{
	SCOPED(buf) contents = { 0 };
	struct stat st;

	if (stat(file->path, &st) < 0 || !st.st_size ||
	    (st.st_size == file->known.st_size && written_us(&st) == written_us(&file->known)) ||
	    llabs(wall_clock_us() - written_us(&st)) < quiet_us ||
	    buf_read_file(&contents, file->path, LIMIT_RESULT / 2) < 0)
		return;
	int64_t took_us = written_us(&st) - file->asked_us;
	struct transfer transfer = { .contents = buf_span(&contents),
				     .compile_us = took_us > 0 ? (uint64_t)took_us : 0 };
	ask(&transfer, file->name, COMPILE_REPLACE);
	entry_count(&transfer.entry);
	entry_deinit(&transfer.entry);
	file->known = st;
	file->awaited = false;
}

/* Returns whether any file is still to come. */
static bool save_all(int64_t quiet_us)
{
	bool awaited = false;

	pthread_mutex_lock(&saving);
	for (struct watched *file = watched; file; file = file->next) {
		save_if_new(file, quiet_us);
		awaited |= file->awaited && wall_clock_us() - file->asked_us < PATIENCE_US;
	}
	pthread_mutex_unlock(&saving);
	return awaited;
}

/* A service may never exit, or be killed. */
static void *save_when_quiet(void *unused)
{
	for (const struct watched *newest = NULL; newest != watched;) {
		has_thread = true;
		newest = watched;
		do
			usleep(POLL_US);
		while (save_all(QUIET_US));
		has_thread = false;
	}
	return unused;
}

static void save_at_exit(void)
{
	if (getpid() == owner)
		save_all(0);
}

static void set_up(void)
{
	process_load_adapters();
	if (!adapter_named(ADAPTER) || !process_selects(adapter_named(ADAPTER)) ||
	    !dl_iterate_phdr(name_driver, NULL))
		return;
	name_gpus();
	owner = getpid();
	atexit(save_at_exit);
}

static void watch(struct watched *file)
{
	pthread_t thread;

	file->next = watched;
	while (!atomic_compare_exchange_weak(&watched, &file->next, file))
		;
	if (atomic_exchange(&has_thread, true))
		return;
	if (process_start_thread(&thread, save_when_quiet, NULL))
		pthread_detach(thread);
	else
		has_thread = false;
}

static bool is_in_directory(const char *path)
{
	const char *given = process_variable("CUDA_CACHE_PATH");

	return given ? text_starts_with(path, given) : strstr(path, "/ComputeCache/") != NULL;
}

static bool is_watched(const char *path)
{
	const struct watched *file = watched;

	while (file && strcmp(file->path, path) != 0)
		file = file->next;
	return file;
}

void driver_cache_before_open(const char *path, const char *name)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int saved_errno = errno;
	struct watched *file;

	if (is_in_directory(path) && access(path, F_OK) < 0 && pthread_once(&once, set_up) == 0 &&
	    getpid() == owner && !is_watched(path) &&
	    (file = calloc(1, sizeof(*file) + strlen(path) + 1))) {
		stpcpy(file->path, path);
		file->name = file->path + (name - path);
		file->awaited = !restore(path, name) || stat(path, &file->known) < 0;
		file->asked_us = wall_clock_us();
		watch(file);
	}
	errno = saved_errno;
}
