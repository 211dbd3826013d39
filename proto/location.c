#include "proto/location.h"

#include "proto/util/bytes.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/un.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Most FUSE file systems reach over a network, but a rootless container's root does not. */
static bool is_local_fuse(const char *dir)
{
	SCOPED(buf) mounts = { 0 };
	char device[32];
	struct stat st;
	bool local = false;

	if (stat(dir, &st) < 0)
		return false;
	snprintf(device, sizeof(device), " %u:%u ", major(st.st_dev), minor(st.st_dev));
	buf_read_file(&mounts, "/proc/self/mountinfo", 16 << 20);
	for (char *lines = buf_text(&mounts), *line; (line = strsep(&lines, "\n"));)
		local |= strstr(line, device) &&
			 (strstr(line, " - fuse.fuse-overlayfs ") || strstr(line, " - fuseblk "));
	return local;
}

/* SQLite's WAL, file locks and sockets all need a file system that only one kernel uses. */
static const char *network_file_system(const char *dir)
{
	static const struct {
		uint32_t magic;
		const char *name;
	} known[] = {
		{ 0x6969, "NFS" },	  { 0x0BD00BD0, "Lustre" }, { 0x47504653, "GPFS" },
		{ 0xFF534D42, "CIFS" },	  { 0xFE534D42, "SMB" },    { 0x00C36400, "Ceph" },
		{ 0x19830326, "BeeGFS" }, { 0xAAD7AAEA, "PanFS" },  { 0x01021997, "9P" },
		{ 0x5346414F, "AFS" },	  { 0x6B414653, "AFS" },    { 0x65735546, "FUSE" },
		{ 0x18031977, "WekaFS" }, { 0x7461636F, "OCFS2" },  { 0x01161970, "GFS2" },
	};
	char existing[PATH_MAX];
	struct statfs fs;

	snprintf(existing, sizeof(existing), "%s", dir);
	while (statfs(existing, &fs) < 0) {
		if (strlen(existing) <= 1)
			return NULL;
		path_strip_last(existing);
	}
	for (size_t i = 0; i < COUNT_OF(known); i++)
		if ((uint32_t)fs.f_type == known[i].magic)
			return !strcmp(known[i].name, "FUSE") && is_local_fuse(existing)
				       ? NULL
				       : known[i].name;
	return NULL;
}

/* Whoever can write to the directory can plant results in it. */
static int claim_dir(char *dir, bool follow_link, struct why *why)
{
	struct stat st;
	int r = path_make_dirs(dir);

	if (r == 0 && (follow_link ? stat(dir, &st) : lstat(dir, &st)) < 0)
		r = -errno;
	if (r != 0)
		return why_set(why, r, "cannot create %s: %s", dir, strerror(-r));
	if (!S_ISDIR(st.st_mode))
		return why_set(why, -ENOTDIR, "%s is not a directory", dir);
	if (st.st_uid != geteuid())
		return why_set(why, -EPERM, "the owner of %s is uid %u, not uid %u", dir, st.st_uid,
			       geteuid());
	if (st.st_mode & S_IWOTH)
		return why_set(why, -EPERM, "%s is writable by other users", dir);
	if (faccessat(AT_FDCWD, dir, W_OK | X_OK, AT_EACCESS) < 0)
		return why_set(why, -errno, "cannot write to %s: %s", dir, strerror(errno));
	return 0;
}

/* Kubernetes opens all of a volume to its fsGroup each time that it mounts it. */
static int claim_private_dir(char *dir, struct why *why)
{
	SCOPED_FD fd = open(dir, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	struct stat st;

	if (fd >= 0 && fstat(fd, &st) == 0 && st.st_uid == geteuid() && (st.st_mode & S_IWGRP)) {
		fchmod(fd, 0700);
		fchmodat(fd, "store.db", 0600, AT_SYMLINK_NOFOLLOW);
	}
	return claim_dir(dir, false, why);
}

static bool is_shared(const char *dir)
{
	struct stat st;

	return stat(dir, &st) == 0 && S_ISDIR(st.st_mode) &&
	       (st.st_mode & (st.st_uid == geteuid() ? S_IWOTH : S_IWOTH | S_IWGRP));
}

int location_locate(struct location *place, const char *given)
{
	char dir[PATH_MAX], name[sizeof(((struct utsname *)0)->nodename) + 8];
	struct utsname host;
	int r = path_of_setting(dir, given);

	place->note[0] = 0;
	if (r < 0)
		return r;
	const char *network = network_file_system(dir);
	place->parent_is_shared = is_shared(dir);
	if (network && uname(&host) == 0) {
		snprintf(name, sizeof(name), "host-%s", host.nodename);
		snprintf(place->note, sizeof(place->note),
			 "the directory is on %s, so each host keeps a store of its own in it",
			 network);
	} else if (place->parent_is_shared) {
		snprintf(name, sizeof(name), "cubind-%u", geteuid());
		snprintf(place->note, sizeof(place->note),
			 "others can write to the directory, so each user keeps a store of its own "
			 "in it");
	} else {
		return path_absolute(place->dir, dir);
	}
	return path_join(place->dir, dir, name);
}

static int prepare_in_home(struct location *place, struct why *why)
{
	const char *cache = secure_getenv("XDG_CACHE_HOME");
	const char *home = secure_getenv("HOME");
	struct stat st;
	int r;

	if (cache && cache[0] == '/')
		r = path_join(place->dir, cache, "cubind");
	else if (!home || home[0] != '/')
		return why_set(why, -ENOENT, "HOME is not set");
	else if (stat(home, &st) < 0 || st.st_uid != geteuid())
		return why_set(why, -ENOENT, "HOME, %s, is not a directory of this user's", home);
	else
		r = path_join(place->dir, home, ".cache/cubind");
	if (r < 0)
		return why_set(why, r, "HOME is too long");

	const char *network = network_file_system(place->dir);
	if (network)
		return why_set(why, -EREMOTE, "%s is on %s", place->dir, network);
	return claim_dir(place->dir, true, why);
}

/* TMPDIR comes last: schedulers give each job its own, and delete it afterwards. */
static int prepare_outside_home(struct location *place)
{
	const char *parents[] = { "/var/tmp", "/tmp", secure_getenv("XDG_RUNTIME_DIR"), "/dev/shm",
				  secure_getenv("TMPDIR") };
	struct why ignored;
	char name[32];

	snprintf(name, sizeof(name), "cubind-%u", geteuid());
	for (size_t i = 0; i < COUNT_OF(parents); i++) {
		const char *parent = parents[i];
		if (parent && parent[0] == '/' && access(parent, X_OK) == 0 &&
		    !network_file_system(parent) && path_join(place->dir, parent, name) == 0 &&
		    claim_dir(place->dir, false, &ignored) == 0)
			return 0;
	}
	return -EACCES;
}

int location_prepare(struct location *place, const char *given, struct why *why)
{
	if (given) {
		int r = location_locate(place, given);
		if (r < 0)
			return why_set(why, r, "cannot use %s: %s", given, strerror(-r));
		return place->parent_is_shared ? claim_private_dir(place->dir, why)
					       : claim_dir(place->dir, true, why);
	}

	place->note[0] = 0;
	place->parent_is_shared = false;
	if (prepare_in_home(place, why) == 0)
		return 0;
	snprintf(place->note, sizeof(place->note), "%.500s", why->text);
	if (prepare_outside_home(place) == 0)
		return 0;
	return why_set(why, -EACCES, "%s, and no other local directory is writable; set CUBIND_DIR",
		       place->note);
}

static int reach_socket(int fd, const char *path, bool binding)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t room = sizeof(address.sun_path);
	const char *name = strrchr(path, '/');
	SCOPED_FD dir_fd = -1;

	size_t len = (size_t)snprintf(address.sun_path, room, "%s", path);
	if (len >= room && name) {
		char dir[PATH_MAX];
		snprintf(dir, sizeof(dir), "%s", path);
		path_strip_last(dir);
		dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (dir_fd < 0)
			return -errno;
		len = (size_t)snprintf(address.sun_path, room, "/proc/self/fd/%d%s", dir_fd, name);
	}
	if (len >= room)
		return -ENAMETOOLONG;
	return (binding ? bind : connect)(fd, (struct sockaddr *)&address, sizeof(address)) < 0
		       ? -errno
		       : 0;
}

int location_connect(int fd, const char *socket_path)
{
	return reach_socket(fd, socket_path, false);
}

int location_bind(int fd, const char *socket_path)
{
	return reach_socket(fd, socket_path, true);
}

bool location_listening(const char *socket_path)
{
	SCOPED_FD fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	int r = location_connect(fd, socket_path);

	return r == 0 || r == -EAGAIN;
}
