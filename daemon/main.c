#include "cubind.h"
#include "daemon/daemon.h"
#include "daemon/host/dirlock.h"
#include "daemon/reload.h"
#include "daemon/remote/backend/backend.h"
#include "proto/util/units.h"
#include "daemon/util/alloc.h"
#include "proto/util/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOG_MAX (1 << 20)
/* The units do not restart the daemon after this status. */
#define EXIT_BAD_SETTING 2

/* A daemon that kept a client's pipe open would hang whoever waits for its end. */
static void close_inherited(void)
{
	struct rlimit files;

#ifdef SYS_close_range
	if (syscall(SYS_close_range, 3U, ~0U, 0U) == 0)
		return;
#endif
	DIR *listing = opendir("/proc/self/fd");
	for (struct dirent *entry; listing && (entry = readdir(listing));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && fd != dirfd(listing))
			close(fd);
	}
	if (listing)
		closedir(listing);
	else if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		for (rlim_t fd = 3; fd < files.rlim_cur && fd < 65536; fd++)
			close((int)fd);
}

static void redirect(int fd, const char *path, int flags)
{
	int opened = open(path, flags | O_NOCTTY, 0600);

	if (opened < 0)
		opened = open("/dev/null", O_RDWR);
	if (opened >= 0 && opened != fd) {
		dup2(opened, fd);
		close(opened);
	}
}

/*
 * Forks. The parent, whom a client is waiting for, exits as soon as the child writes to the
 * descriptor that this returns, or dies. Until then, standard error goes to that client.
 */
static int go_to_background(void)
{
	int ready[2];
	char byte;

	close_inherited();
	redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
	redirect(STDOUT_FILENO, "/dev/null", O_WRONLY);
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	pid_t pid = pipe2(ready, O_CLOEXEC) == 0 ? fork() : -1;
	if (pid < 0) {
		log_error("cannot go to the background: %s", strerror(errno));
		_exit(EXIT_FAILURE);
	}
	close(ready[pid ? 1 : 0]);
	if (pid)
		_exit(read(ready[0], &byte, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
	setsid();
	return ready[1];
}

static void announce_ready(const struct daemon *daemon, int ready_fd)
{
	char path[PATH_MAX];
	struct stat st;

	if (path_join(path, daemon->place.dir, "log") < 0)
		path[0] = 0;
	bool large = stat(path, &st) == 0 && st.st_size > LOG_MAX;
	redirect(STDERR_FILENO, path, O_WRONLY | O_CREAT | O_APPEND | (large ? O_TRUNC : 0));
	log_open();
	if (write(ready_fd, "", 1) < 0)
		log_info("the client that started this daemon has gone");
	close(ready_fd);
}

static void prepare_process(void)
{
	uint64_t seed[2];

	umask(077);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	if (getrandom(seed, sizeof(seed), GRND_NONBLOCK) == sizeof(seed))
		table_seed(seed);
}

static int serve(struct daemon *daemon)
{
	const struct config *config = &daemon->config;
	int ready_fd = config->on_demand ? go_to_background() : -1;
	struct why why;

	log_threshold = config->log_level;
	prepare_process();
	if (chdir("/") < 0)
		log_warn("cannot leave the working directory: %s", strerror(errno));
	/* On demand, a manager's variables are those of the client's own service. */
	if ((!config->on_demand && systemd_attach(&daemon->service, &why) < 0) ||
	    daemon_start(daemon, &why) < 0) {
		log_error("%s", why.text);
		return daemon->misconfigured ? EXIT_BAD_SETTING : EXIT_FAILURE;
	}
	if (ready_fd >= 0)
		announce_ready(daemon, ready_fd);
	if (daemon->place.note[0])
		log_info("using %s: %s", daemon->place.dir, daemon->place.note);
	if (dirlock_is_shared(daemon->listener.dir_fd))
		log_warn("the store in %s is writable by its group, whose members can plant code",
			 daemon->place.dir);
	bundles_log_absent(&daemon->bundles);
	if (!daemon->forkservers.sandbox)
		log_warn("seccomp is not available, so compiles run without a sandbox");
	log_info(CUBIND_VERSION " is listening on %s, with up to %s in %s and %" PRIu64 " workers",
		 daemon->listener.path, format_size(config->max_size).text, daemon->place.dir,
		 config->workers);
	systemd_notify(&daemon->service, "READY=1");

	if (daemon_run(daemon) == 0)
		return EXIT_SUCCESS;
	log_error("the event loop did not close cleanly");
	return EXIT_FAILURE;
}

/* It takes no lock and reaches no server. */
static int check(const struct config *config)
{
	struct backend *backend = NULL;
	SCOPED(keyring) keyring = { 0 };
	struct location place;
	struct why why;
	int r = location_prepare(&place, config->dir, &why);

	if (r == 0)
		r = load_keys(&keyring, config, false, &why);
	if (r == 0 && config->remote)
		r = backend_new(&backend, config, &why);
	if (r < 0)
		fprintf(stderr, "%s\n", why.text);
	backend_free(backend);
	return r < 0 ? EXIT_BAD_SETTING : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	struct daemon *daemon = must(calloc(1, sizeof(*daemon)));
	int status = EXIT_SUCCESS;
	struct why why;

	log_open();
	systemd_init(&daemon->service);
	if (config_parse(&daemon->config, argc, argv, &why) < 0) {
		log_error("%s; see cubind --help", why.text);
		status = EXIT_BAD_SETTING;
	} else if (daemon->config.help) {
		config_print_help(stdout);
	} else if (daemon->config.version) {
		puts("cubind " CUBIND_VERSION);
	} else if (daemon->config.check) {
		status = check(&daemon->config);
	} else {
		status = serve(daemon);
	}
	systemd_deinit(&daemon->service);
	config_deinit(&daemon->config);
	free(daemon);
	return status;
}
