#include "client/cli/util/atomic_file.h"

#include "client/cli/util/cli.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int cannot_write(const struct output_file *file, int error)
{
	return cli_fail("cannot write %s: %s", file->path, strerror(error));
}

int output_open(struct output_file *file, const char *path)
{
	struct stat st;

	*file = (struct output_file){ .path = path };
	fflush(stdout);
	if (strcmp(path, "-") == 0) {
		file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	} else if (lstat(path, &st) == 0 && !S_ISREG(st.st_mode)) {
		file->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
	} else {
		snprintf(file->temporary, sizeof(file->temporary), "%s.%d.part", path, getpid());
		file->fd = open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
	}
	return file->fd < 0 ? cannot_write(file, errno) : CLI_DONE;
}

int output_write(struct output_file *file, struct span bytes)
{
	int r = io_write(file->fd, bytes);

	return r < 0 ? cannot_write(file, -r) : CLI_DONE;
}

int output_close(struct output_file *file, int status)
{
	if (file->fd < 0)
		return CLI_FAILED;
	if (close(file->fd) < 0 && status == CLI_DONE)
		status = cannot_write(file, errno);
	if (file->temporary[0] && status == CLI_DONE && rename(file->temporary, file->path) < 0)
		status = cannot_write(file, errno);
	if (file->temporary[0] && status != CLI_DONE)
		unlink(file->temporary);
	return status;
}

int cli_write_file(const char *path, struct span bytes)
{
	struct output_file file;
	int status = output_open(&file, path);

	return output_close(&file, status == CLI_DONE ? output_write(&file, bytes) : status);
}

int output_check_spares(const char *path, const char *input)
{
	struct stat out, in;

	if (strcmp(path, "-") == 0 || stat(path, &out) < 0 || !S_ISREG(out.st_mode) ||
	    stat(input, &in) < 0 || out.st_dev != in.st_dev || out.st_ino != in.st_ino)
		return CLI_DONE;
	return cli_usage_error("writing %s would overwrite the input %s", path, input);
}
