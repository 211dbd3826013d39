#include "client/fs/view.h"

#include "client/util/encoding.h"
#include "proto/limits.h"
#include "proto/util/clock.h"
#include "proto/util/io.h"
#include "proto/util/table.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* Linux 6.8's id that is never given to another mount. Older headers lack both names. */
#define MOUNT_ID_UNIQUE 0x4000U
#define MOUNT_ID_REUSABLE 0x1000U
#define MOUNT_ID_OFFSET 0x90
#define FUSE_MAGIC 0x65735546

/* The coarsest timestamps in use are two seconds apart. */
#define SETTLE_NS UINT64_C(2500000000)
/* Linux writes a dirty page back after 30 seconds. */
#define WRITEBACK_NS UINT64_C(60000000000)
#define YEAR_NS (UINT64_C(365) * 86400 * 1000000000)

static uint64_t nanoseconds(int64_t seconds, uint64_t fraction)
{
	return (uint64_t)seconds * 1000000000 + fraction;
}

static enum path_kind kind_of(unsigned mode)
{
	return S_ISREG(mode) ? PATH_FILE : S_ISDIR(mode) ? PATH_DIRECTORY : PATH_ODD;
}

/* Where statx is missing or filtered out, there is no telling mounts apart. */
static int stamp_with_stat(int dir_fd, const char *path, int flags, struct stamp *stamp)
{
	struct stat st;

	if (fstatat(dir_fd, path, &st, flags) < 0)
		return -errno;
	*stamp = (struct stamp){ .kind = kind_of(st.st_mode),
				 .flags = STAMP_UNSETTLED,
				 .device = st.st_dev,
				 .inode = st.st_ino,
				 .size = (uint64_t)st.st_size,
				 .mtime_ns = nanoseconds(st.st_mtim.tv_sec, st.st_mtim.tv_nsec),
				 .ctime_ns = nanoseconds(st.st_ctim.tv_sec, st.st_ctim.tv_nsec) };
	return 0;
}

static int take_stamp(int dir_fd, const char *path, int flags, struct stamp *stamp)
{
	const unsigned needed = STATX_TYPE | STATX_INO | STATX_SIZE | STATX_MTIME | STATX_CTIME;
	struct statx st;

	/* An open would ask an NFS server afresh; so must this, or it could vouch for old text. */
	if (statx(dir_fd, path, flags | AT_STATX_FORCE_SYNC, needed | MOUNT_ID_UNIQUE, &st) < 0)
		return errno == ENOSYS || errno == EPERM || errno == EINVAL
			       ? stamp_with_stat(dir_fd, path, flags, stamp)
			       : -errno;
	*stamp = (struct stamp){ .kind = kind_of(st.stx_mode),
				 .device = makedev(st.stx_dev_major, st.stx_dev_minor),
				 .inode = st.stx_ino,
				 .size = st.stx_size,
				 .mtime_ns = nanoseconds(st.stx_mtime.tv_sec, st.stx_mtime.tv_nsec),
				 .ctime_ns =
					 nanoseconds(st.stx_ctime.tv_sec, st.stx_ctime.tv_nsec) };
	if (st.stx_mask & (MOUNT_ID_UNIQUE | MOUNT_ID_REUSABLE))
		memcpy(&stamp->mount, (const char *)&st + MOUNT_ID_OFFSET, sizeof(stamp->mount));
	if (!(st.stx_mask & MOUNT_ID_UNIQUE))
		stamp->flags |= STAMP_MOUNT_REUSABLE;
	if ((st.stx_mask & needed) != needed)
		stamp->flags |= STAMP_UNSETTLED;
	return 0;
}

static void give_up(struct disk_view *disk, struct stamp *stamp, int trouble, const char *path,
		    const char *cause)
{
	*stamp = (struct stamp){ .kind = PATH_ODD };
	disk->view.trouble = why_set(&disk->view.why, trouble, "%s: %s", path, cause);
}

static bool find_real(struct disk_view *disk, const char *path, char real[PATH_MAX],
		      struct stamp *stamp)
{
	int r = paths_to_real(disk->paths, path, real);

	if (r < 0)
		give_up(disk, stamp, r, path, strerror(-r));
	return r == 0;
}

/* `r` is what take_stamp returned. */
static void settle_stamp(struct disk_view *disk, const char *real, int r, struct stamp *stamp)
{
	if (r == -ENOENT || r == -ENOTDIR)
		*stamp = (struct stamp){ .kind = PATH_ABSENT };
	else if (r == -EACCES)
		*stamp = (struct stamp){ .kind = PATH_DENIED };
	else if (r != 0)
		give_up(disk, stamp, -EIO, real, strerror(-r));
	else if (stamp->kind == PATH_ODD)
		give_up(disk, stamp, -EINVAL, real, "not a regular file");
	else if (disk->clean_text)
		stamp->flags |= STAMP_CLEANED;
}

static void stat_real(struct disk_view *disk, const char *path, char real[PATH_MAX],
		      struct stamp *stamp)
{
	if (find_real(disk, path, real, stamp))
		settle_stamp(disk, real, take_stamp(AT_FDCWD, real, 0, stamp), stamp);
}

static void disk_stat(struct file_view *view, const char *path, struct stamp *stamp)
{
	char real[PATH_MAX];

	stat_real(CONTAINER_OF(view, struct disk_view, view), path, real, stamp);
}

/* One of the paths in a directory. */
struct sibling {
	struct sibling *next;
	char *real;
	size_t dir_len; /* up to and with the last slash */
	struct stamp *stamp;
};

static void stat_siblings(struct disk_view *disk, const struct sibling *first)
{
	SCOPED_FD fd = -1;
	int dir_error = 0;

	if (first->next && first->dir_len) {
		char kept = first->real[first->dir_len];
		first->real[first->dir_len] = 0;
		fd = open(first->real, O_PATH | O_DIRECTORY | O_CLOEXEC);
		dir_error = fd < 0 && (errno == ENOENT || errno == ENOTDIR) ? -errno : 0;
		first->real[first->dir_len] = kept;
	}
	for (const struct sibling *each = first; each; each = each->next) {
		const char *base = each->real + each->dir_len;
		int r = dir_error;
		if (r == 0)
			r = fd >= 0 && *base ? take_stamp(fd, base, 0, each->stamp)
					     : take_stamp(AT_FDCWD, each->real, 0, each->stamp);
		settle_stamp(disk, each->real, r, each->stamp);
	}
}

/*
 * Most of a stat's cost is the walk to its directory, and half of a trace is failed lookups in a
 * few directories that do not exist. So each directory is visited once.
 */
static bool disk_stat_many(struct file_view *view, const char *const *paths, size_t count,
			   struct stamp *stamps)
{
	struct disk_view *disk = CONTAINER_OF(view, struct disk_view, view);
	SCOPED(arena) scratch = { 0 };
	struct table directories = { 0 };
	struct sibling *siblings = arena_array(&scratch, count, sizeof(*siblings));
	bool ok = siblings != NULL;
	char real[PATH_MAX];

	for (size_t i = 0; ok && i < count; i++) {
		if (!find_real(disk, paths[i], real, &stamps[i]))
			continue;
		struct sibling *each = &siblings[i];
		*each = (struct sibling){ NULL, arena_text(&scratch, real),
					  (size_t)(basename(real) - real), &stamps[i] };
		struct sibling *first = table_get(&directories, span_of(real, each->dir_len));
		ok = each->real &&
		     (first ||
		      table_add(&directories, span_of(each->real, each->dir_len), each) == 0);
		if (first) {
			each->next = first->next;
			first->next = each;
		}
	}
	size_t cursor = 0;
	for (const struct sibling *first; ok && (first = table_next(&directories, &cursor));)
		stat_siblings(disk, first);
	table_deinit(&directories, NULL);
	return ok;
}

static bool changed_within(const struct stamp *stamp, uint64_t ns)
{
	return stamp->ctime_ns + ns > (uint64_t)wall_clock_us() * 1000;
}

bool stamp_is_recent(const struct stamp *stamp)
{
	return changed_within(stamp, stamp->mtime_ns == stamp->ctime_ns ? WRITEBACK_NS : SETTLE_NS);
}

/* Some file systems in user space give one time to all that they hold, and never change it. */
static bool has_directorys_times(int fd, const struct stamp *stamp)
{
	char link[32], path[PATH_MAX] = "";
	struct stamp directory = { 0 };

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) <= 0)
		return true;
	*(char *)basename(path) = 0;
	return take_stamp(AT_FDCWD, path, 0, &directory) < 0 ||
	       (directory.mtime_ns == stamp->mtime_ns && directory.ctime_ns == stamp->ctime_ns);
}

/*
 * A write through a shared mapping changes the times only if its page was clean. Writing the pages
 * back makes them so, except on tmpfs, which has nowhere to write them.
 */
bool stamp_shows_later_writes(int fd, const struct stamp *stamp)
{
	struct statfs fs;

	if (changed_within(stamp, SETTLE_NS) || fstatfs(fd, &fs) < 0 || fs.f_type == TMPFS_MAGIC)
		return false;
	if ((fs.f_type == FUSE_MAGIC || fs.f_type == V9FS_MAGIC) && has_directorys_times(fd, stamp))
		return false;
	if (stamp->ctime_ns < YEAR_NS)
		return fs.f_flags & ST_RDONLY;
	return !stamp_is_recent(stamp) || fdatasync(fd) == 0;
}

/* Reads between two equal stamps. Returns -EAGAIN if the file changed meanwhile. */
static int read_steady(const char *real, struct stamp *stamp, struct buf *out)
{
	struct stamp after = { 0 };
	size_t start = out->len;
	SCOPED_FD fd = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return -errno;
	int r = take_stamp(fd, "", AT_EMPTY_PATH, stamp);
	bool settled = r == 0 && stamp_shows_later_writes(fd, stamp);
	if (r == 0 && stamp->kind != PATH_FILE)
		r = -EAGAIN;
	if (r == 0 && stamp->size > LIMIT_HEADER)
		r = -EFBIG;
	if (r == 0)
		r = buf_reserve(out, stamp->size + 1) ? buf_read_fd(out, fd, LIMIT_HEADER)
						      : -ENOMEM;
	if (r == 0)
		r = take_stamp(fd, "", AT_EMPTY_PATH, &after);
	if (r == 0 && memcmp(stamp, &after, sizeof(after)) != 0)
		r = -EAGAIN;

	/* Files in /proc give a size that is not theirs. */
	if (!settled || out->len - start != stamp->size)
		stamp->flags |= STAMP_UNSETTLED;
	return r;
}

static int clean_contents(struct disk_view *disk, const char *real, struct buf *out, size_t start)
{
	struct span text = span_of(out->data + start, out->len - start);
	SCOPED(arena) scratch = { 0 };
	int r = text_decode(&text, &scratch, real, &disk->view.why);

	if (r == 0 && text.data != out->data + start) {
		out->len = start;
		buf_append(out, text.data, text.len);
	}
	return r;
}

static void disk_read(struct file_view *view, const char *path, struct stamp *stamp,
		      struct buf *out)
{
	struct disk_view *disk = CONTAINER_OF(view, struct disk_view, view);
	size_t start = out->len;
	char real[PATH_MAX];
	int r = -EAGAIN;

	/* Look first: merely opening a device or a FIFO can do something. */
	stat_real(disk, path, real, stamp);
	if (stamp->kind != PATH_FILE)
		return;
	for (int tries = 0; r == -EAGAIN && tries < 3; tries++) {
		out->len = start;
		r = read_steady(real, stamp, out);
	}

	if (r == -EFBIG) {
		give_up(disk, stamp, r, real, "a header is over the limit of 64 MiB");
	} else if (r < 0) {
		give_up(disk, stamp, -EIO, real, r == -EAGAIN ? "keeps changing" : strerror(-r));
	} else if (disk->clean_text) {
		stamp->flags |= STAMP_CLEANED;
		r = clean_contents(disk, real, out, start);
		if (r < 0) {
			*stamp = (struct stamp){ .kind = PATH_ODD };
			disk->view.trouble = r;
		}
	}
	if (r < 0)
		out->len = start;
}

void disk_view_init(struct disk_view *disk, struct paths *paths, bool clean_text)
{
	disk->view = (struct file_view){ .stat = disk_stat,
					 .stat_many = disk_stat_many,
					 .read = disk_read };
	disk->paths = paths;
	disk->clean_text = clean_text;
}
