#include "client/cli/cmd/spool.h"

#include "client/record/write.h"
#include "client/cli/util/atomic_file.h"
#include "client/cli/util/cli.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Frees them. */
static void print_warnings(struct buf *warnings)
{
	for (size_t at = 0; at < warnings->len; at += strlen((char *)warnings->data + at) + 1)
		cli_fail("%s", (char *)warnings->data + at);
	buf_deinit(warnings);
}

int record_open_and_warn(struct record *record, const char *path, struct why *why)
{
	struct buf warnings = { 0 };
	int r = record_open(record, path, &warnings, why);

	print_warnings(&warnings);
	return r;
}

static char spool[PATH_MAX];
static struct stat before; /* the record, as the command began; or zeros */

/* An empty file is what a lock leaves of no record. */
static int load_if_any(struct record *record, const char *file)
{
	struct stat st;
	struct why why;

	if (stat(file, &st) < 0 || st.st_size == 0)
		return CLI_DONE;
	if (record_load(record, file, &why) < 0)
		return cli_fail("cannot append: %s", why.text);
	/* The new file would be this user's own, and prewarm would then run them. */
	for (size_t i = 0; !record->is_trusted && i < record->entry_count; i++)
		if (record->entries[i].command)
			return cli_fail(
				"cannot append: %s has commands, and another user owns it or "
				"others can write to it",
				file);
	return CLI_DONE;
}

int record_begin(const char *file, bool append)
{
	bool exists = stat(file, &before) == 0;
	SCOPED(record) old = { 0 };
	char pattern[PATH_MAX + 16];

	if (exists && !S_ISREG(before.st_mode))
		return cli_fail("cannot record to %s: it is not a regular file", file);
	if (!*file || strcmp(file, "-") == 0)
		return cli_fail("a record needs the name of a file");
	/* Whatever would keep the record from being written should show now, not after the run. */
	cli_crypto();
	if (append && load_if_any(&old, file) != CLI_DONE)
		return CLI_FAILED;
	snprintf(pattern, sizeof(pattern), "%s.spool-XXXXXX", file);
	int r = path_absolute(spool, pattern);
	if (r == 0 && !mkdtemp(spool))
		r = -errno;
	if (r == 0 && setenv(RECORD_VARIABLE, spool, 1) < 0) {
		rmdir(spool);
		r = -ENOMEM;
	}
	return r < 0 ? cli_fail("cannot record to %s: %s", file, strerror(-r)) : CLI_DONE;
}

static void remove_spool(void)
{
	DIR *listing = opendir(spool);

	for (struct dirent *entry; listing && (entry = readdir(listing));)
		if (entry->d_name[0] != '.')
			unlinkat(dirfd(listing), entry->d_name, 0);
	if (listing)
		closedir(listing);
	rmdir(spool);
}

/* Each writer replaces the file, so a lock counts only while the file still has its name. */
static int lock_record(const char *file)
{
	struct stat held, named;

	for (;;) {
		int fd = open(file, O_RDWR | O_CREAT | O_CLOEXEC, 0666), r = fd;
		while (fd >= 0 && (r = flock(fd, LOCK_EX)) < 0 && errno == EINTR)
			;
		int error = errno;
		if (r >= 0 && fstat(fd, &held) == 0 && stat(file, &named) == 0 &&
		    held.st_ino == named.st_ino)
			return fd;
		if (fd >= 0)
			close(fd);
		if (r < 0 && error != ESTALE)
			return -error;
	}
}

static int write_record(const char *file, bool append, struct assembly *made)
{
	SCOPED(record) old = { 0 };
	struct stat now = { 0 };
	bool exists = stat(file, &now) == 0 && now.st_size;
	struct why why;
	int status = append ? load_if_any(&old, file) : CLI_DONE;

	struct buf warnings = { 0 };
	if (status == CLI_DONE && record_assemble(made, spool, &old, &warnings, &why) < 0)
		status = cli_fail("cannot write %s: %s", file, why.text);
	print_warnings(&warnings);
	if (status != CLI_DONE)
		return status;
	if (!made->spooled)
		cli_fail("warning: no compile was seen, so %s %s; a library's own cache may have "
			 "hidden them",
			 file, exists ? "is left as it was" : "is empty");
	if (!made->spooled && exists)
		return CLI_DONE;
	if (!append && exists && (now.st_ino != before.st_ino || now.st_ctime != before.st_ctime))
		cli_fail("warning: this replaces what another run has just written to %s; with "
			 "--append, both are kept",
			 file);
	return cli_write_file(file, buf_span(&made->bytes));
}

int record_finish(const char *file, bool append)
{
	struct assembly made = { 0 };
	SCOPED_FD lock = append ? lock_record(file) : -1;
	int status = append && lock < 0 ? cli_fail("cannot lock %s: %s", file, strerror(-lock))
					: write_record(file, append, &made);

	unsetenv(RECORD_VARIABLE);
	buf_deinit(&made.bytes);
	if (status != CLI_DONE)
		return cli_fail("the requests stay in %s, which can be read as a record", spool);
	remove_spool();
	if (made.lost)
		return cli_fail(
			"%s lacks some requests: the command could not write them down in %s", file,
			spool);
	return CLI_DONE;
}
