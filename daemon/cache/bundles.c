#include "daemon/cache/bundles.h"

#include "daemon/util/detached.h"
#include "daemon/store/store.h"
#include "proto/bundle.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Less than a request waits for all bundles together, so that the others get their turn. */
#define STALL_MS 2000

struct open_bundle {
	const char *path;
	int fd; /* -1 if it could not be opened */
	struct why trouble;
	size_t entries;
	struct stat as_opened;
	atomic_bool complained;
	struct detached *stalled; /* a call that has not returned in time; under stalls_lock */
};

struct entry_read {
	struct detached call;
	int fd;
	uint64_t offset;
	size_t size;
	int error;
	uint8_t bytes[];
};

struct file_check {
	struct detached call;
	int fd;
	int held_error;
	int named_error;
	struct stat held;
	struct stat named;
	char path[];
};

static pthread_mutex_t stalls_lock = PTHREAD_MUTEX_INITIALIZER;
/* It lets readers pass a waiting writer, so the loop waits only for the swap itself. */
static pthread_rwlock_t files_lock = PTHREAD_RWLOCK_INITIALIZER;

/* Only the start of the key is kept, as the entry has all of it: a million entries take 24 MB. */
struct bundled_entry {
	uint64_t key_start;
	uint64_t offset;
	uint32_t size;
	uint32_t file;
};

static void digest_of_bytes(uint8_t digest[DIGEST_SIZE], struct span bytes)
{
	digest_of(digest, bytes, span_of("", 0));
}

/* Within a key: the bundles in the order given, and in each the latest stored first. */
static int compare_entries(const void *left, const void *right)
{
	const struct bundled_entry *a = left, *b = right;

	if (a->key_start != b->key_start)
		return a->key_start < b->key_start ? -1 : 1;
	if (a->file != b->file)
		return a->file < b->file ? -1 : 1;
	return (a->offset < b->offset) - (a->offset > b->offset);
}

size_t bundles_entry_count(const struct bundles *bundles)
{
	pthread_rwlock_rdlock(&files_lock);
	size_t count = bundles->places.len / sizeof(struct bundled_entry);
	pthread_rwlock_unlock(&files_lock);
	return count;
}

bool bundles_is_mounted(const struct bundles *bundles, const char *path)
{
	bool found = false;

	pthread_rwlock_rdlock(&files_lock);
	for (size_t i = 0; i < bundles->count; i++)
		found |= bundles->at[i].fd >= 0 && strcmp(bundles->at[i].path, path) == 0;
	pthread_rwlock_unlock(&files_lock);
	return found;
}

static struct open_bundle *add_file(struct bundles *bundles, const char *path, int fd)
{
	bundles->at = must(reallocarray(bundles->at, bundles->count + 1, sizeof(*bundles->at)));
	bundles->at[bundles->count] = (struct open_bundle){ .path = path, .fd = fd };
	return &bundles->at[bundles->count++];
}

void bundles_log_absent(const struct bundles *bundles)
{
	for (size_t i = 0; i < bundles->count; i++)
		if (bundles->at[i].fd < 0)
			log_warn("%s; going on without that bundle", bundles->at[i].trouble.text);
}

void bundles_swap(struct bundles *bundles, struct bundles *other)
{
	struct bundles fresh = *other;

	pthread_rwlock_wrlock(&files_lock);
	*other = *bundles;
	bundles->at = fresh.at;
	bundles->count = fresh.count;
	bundles->places = fresh.places;
	pthread_rwlock_unlock(&files_lock);
}

int bundles_add(struct bundles *bundles, const char *path, struct why *why)
{
	struct bundled_entry entry = { .offset = FILEMARK_SIZE, .file = (uint32_t)bundles->count };
	struct bundle bundle;
	int r = bundle_open(&bundle, path, digest_of_bytes, why);

	for (size_t i = 0; r == 0 && i < bundle.count; i++, entry.offset += entry.size) {
		entry.key_start = digest_start(bundle.rows[i].key);
		entry.size = (uint32_t)bundle.rows[i].size;
		buf_append(&bundles->places, &entry, sizeof(entry));
	}
	if (r == 0) {
		struct open_bundle *file = add_file(bundles, path, bundle.fd);
		file->entries = bundle.count;
		fstat(file->fd, &file->as_opened);
		bundle.fd = -1;
	}
	bundle_close(&bundle);
	if (bundles->places.failed)
		r = why_set(why, -ENOMEM, "the index of %s does not fit in memory", path);
	if (r < 0)
		add_file(bundles, path, -1)->trouble = *why;
	else if (bundles->places.len)
		qsort(bundles->places.data, bundles_entry_count(bundles), sizeof(entry),
		      compare_entries);
	return r;
}

static bool is_stalled(struct open_bundle *file)
{
	pthread_mutex_lock(&stalls_lock);
	if (file->stalled && detached_wait(file->stalled, 0)) {
		detached_release(file->stalled);
		file->stalled = NULL;
	}
	bool stalled = file->stalled != NULL;
	pthread_mutex_unlock(&stalls_lock);
	return stalled;
}

/* Returns false, having taken over the call, if the bundle's file system does not answer. */
static bool call_in_time(struct open_bundle *file, struct detached *call,
			 void (*work)(struct detached *call))
{
	if (is_stalled(file)) {
		free(call);
		return false;
	}
	detached_start(call, work);
	if (detached_wait(call, STALL_MS))
		return true;
	log_warn("%s does not answer, and is skipped until it does", file->path);
	pthread_mutex_lock(&stalls_lock);
	detached_release(file->stalled);
	file->stalled = call;
	pthread_mutex_unlock(&stalls_lock);
	return false;
}

void bundles_deinit(struct bundles *bundles)
{
	for (size_t i = 0; i < bundles->count; i++) {
		if (bundles->at[i].fd >= 0 && !is_stalled(&bundles->at[i]))
			close(bundles->at[i].fd);
		detached_release(bundles->at[i].stalled);
	}
	free(bundles->at);
	buf_deinit(&bundles->places);
	*bundles = (struct bundles){ 0 };
}

static void check_file(struct detached *call)
{
	struct file_check *check = CONTAINER_OF(call, struct file_check, call);

	check->held_error = fstat(check->fd, &check->held);
	check->named_error = stat(check->path, &check->named);
}

static void look_at(struct open_bundle *file, struct bundle_health *out)
{
	struct file_check *check = must(calloc(1, sizeof(*check) + strlen(file->path) + 1));
	const struct stat *was = &file->as_opened, *held = &check->held;

	check->fd = file->fd;
	stpcpy(check->path, file->path);
	*out = (struct bundle_health){ .path = file->path,
				       .trouble = file->trouble,
				       .entries = file->entries,
				       .bad_entries = file->complained };
	if (!call_in_time(file, &check->call, check_file)) {
		out->stalled = true;
		return;
	}
	out->rewritten = check->held_error || held->st_size != was->st_size ||
			 held->st_mtim.tv_sec != was->st_mtim.tv_sec ||
			 held->st_mtim.tv_nsec != was->st_mtim.tv_nsec;
	out->replaced = check->named_error || check->named.st_ino != was->st_ino ||
			check->named.st_dev != was->st_dev;
	detached_release(&check->call);
}

bool bundles_look_at(struct bundles *bundles, size_t index, struct bundle_health *out)
{
	pthread_rwlock_rdlock(&files_lock);
	bool exists = index < bundles->count;
	if (exists)
		look_at(&bundles->at[index], out);
	pthread_rwlock_unlock(&files_lock);
	return exists;
}

/* The entries that may be the key's. */
static const struct bundled_entry *search(const struct bundles *bundles,
					  const uint8_t key[DIGEST_SIZE], size_t *count)
{
	const struct bundled_entry *entries = (const struct bundled_entry *)bundles->places.data;
	size_t total = bundles_entry_count(bundles), low = 0;
	uint64_t start = digest_start(key);

	for (size_t high = total; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (entries[middle].key_start < start)
			low = middle + 1;
		else
			high = middle;
	}
	for (*count = 0; *count < STORE_VARIANTS_MAX && low + *count < total &&
			 entries[low + *count].key_start == start;)
		++*count;
	return *count ? entries + low : NULL;
}

bool bundles_may_have(const struct bundles *bundles, const uint8_t key[DIGEST_SIZE])
{
	size_t count;

	pthread_rwlock_rdlock(&files_lock);
	search(bundles, key, &count);
	pthread_rwlock_unlock(&files_lock);
	return count != 0;
}

static void read_entry(struct detached *call)
{
	struct entry_read *entry = CONTAINER_OF(call, struct entry_read, call);
	ssize_t got = pread(entry->fd, entry->bytes, entry->size, (off_t)entry->offset);

	entry->error = got < 0 ? errno : (size_t)got < entry->size ? ENODATA : 0;
}

/*
 * With no trusted key, a bundle is believed as far as its file is. Naming another user's file
 * trusts that user with GPU code, as a system daemon does, but not with code for the host.
 */
static int vet_unsigned(const struct stat *file, const struct variant *variant, struct why *why)
{
	bool foreign_group = file->st_gid != getegid() && file->st_gid != 0;

	if ((file->st_mode & S_IWOTH) || ((file->st_mode & S_IWGRP) && foreign_group))
		return why_set(why, -EKEYREJECTED,
			       "could be anybody's, as other users can write to that file; run "
			       "chmod go-w on it, or sign it and give a --trust-key");
	if (file->st_uid != geteuid() && file->st_uid != 0 && variant_is_client_made(variant))
		return why_set(why, -EKEYREJECTED,
			       "may hold host code, and that file is another user's; copy it, or "
			       "sign it and give a --trust-key");
	return 0;
}

/* Returns as envelope_open does, or -ETIMEDOUT. */
static int open_entry(struct variant **out, struct open_bundle *file,
		      const struct bundled_entry *place, const uint8_t key[DIGEST_SIZE],
		      const struct keyring *keyring, struct why *why)
{
	struct entry_read *entry = malloc(sizeof(*entry) + place->size);

	if (!entry)
		return why_set(why, -ENOMEM, "does not fit in memory");
	*entry =
		(struct entry_read){ .fd = file->fd, .offset = place->offset, .size = place->size };
	if (!call_in_time(file, &entry->call, read_entry))
		return -ETIMEDOUT;
	int r = entry->error
			? why_set(why, -EIO, "cannot be read: %s", strerror(entry->error))
			: envelope_open(out, span_of(entry->bytes, entry->size), key, keyring, why);
	detached_release(&entry->call);
	if (r == 0 && !(*out)->source.taken_on_trust)
		r = vet_unsigned(&file->as_opened, *out, why);
	return r;
}

int bundles_find(struct bundles *bundles, const uint8_t key[DIGEST_SIZE], struct variants *out)
{
	size_t count;
	int error = 0;

	pthread_rwlock_rdlock(&files_lock);
	const struct bundled_entry *entries = search(bundles, key, &count);
	for (size_t i = 0; i < count; i++) {
		struct open_bundle *file = &bundles->at[entries[i].file];
		struct variant *variant = NULL;
		struct why why;
		int r = open_entry(&variant, file, &entries[i], key, bundles->keyring, &why);
		if (r == 0 && variants_index_of(out, variant->id) == out->count) {
			variant->next_hit_origin = ORIGIN_BUNDLE;
			variants_add(out, variant_ref(variant));
		}
		variant_unref(variant);
		if (r < 0)
			error = r;
		if (r == 0 || r == -ETIMEDOUT)
			continue;
		bool refused = r == -EKEYREJECTED || r == -ESTALE;
		bundles->counters->values[refused ? COUNT_BUNDLE_REFUSED : COUNT_CORRUPT]++;
		if (!atomic_exchange(&file->complained, true))
			log_warn("an entry of %s %s; such entries are passed over", file->path,
				 why.text);
	}
	pthread_rwlock_unlock(&files_lock);
	return error;
}
