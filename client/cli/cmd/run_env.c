#include "client/cli/cmd/run_env.h"

#include "client/cli/util/cli.h"
#include "client/cli/util/nvidia_cache.h"
#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/location.h"
#include "proto/util/units.h"
#include "proto/util/path.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define DROPIN_NAME "libcubind-dropin.so"
/* The loader splits LD_PRELOAD at the first two, expands the third, and knows no escape. */
#define SEPARATORS " :"
#define UNSPEAKABLE SEPARATORS "$"

struct preload_variable preload_variables[] = {
	{ "LD_PRELOAD", HOLDS_TEXT },
	{ "CUBIND_REAL_PATHS", HOLDS_TEXT },
	{ ONLY_VARIABLE, HOLDS_TEXT },
	{ SERVICE_VARIABLE, HOLDS_TEXT },
	{ WITHOUT_VARIABLE, HOLDS_TEXT },
	{ "CUBIND_DIR", HOLDS_PATH },
	{ "CUBIND_SOCKET", HOLDS_PATH },
	{ "CUBIND_DAEMON", HOLDS_PROGRAM },
	{ "CUBIND_TOOLKIT", HOLDS_PATHS },
	{ "CUBIND_BUNDLE", HOLDS_PATHS },
	{ "CUBIND_SIGN_KEY", HOLDS_PATH },
	{ "CUBIND_TRUST_KEY", HOLDS_PATHS },
	{ LOG_VARIABLE, HOLDS_LOG },
	{ NVIDIA_CACHE_VARIABLE, HOLDS_FOREIGN },
	{ NULL, HOLDS_TEXT },
};

static int find_dropin(char path[PATH_MAX])
{
	static const char *const near[] = { "../lib/" DROPIN_NAME, "../lib64/" DROPIN_NAME,
					    DROPIN_NAME };
	const char *home = process_home();
	char candidate[PATH_MAX];

	for (size_t i = 0; home && i < COUNT_OF(near); i++)
		if (path_join(candidate, home, near[i]) == 0 && realpath(candidate, path))
			return CLI_DONE;
	return cli_fail("cannot find the drop-in: it belongs at %s/%s", home ? home : "bin",
			near[0]);
}

/* `dir` is as for location_prepare, which sees to it that nobody else can write there. */
static bool link_in(const char *dir, const char *target, char link[PATH_MAX])
{
	char name[64], found[PATH_MAX];
	struct location place;
	struct why ignored;

	snprintf(name, sizeof(name), "%016" PRIx64 "-" DROPIN_NAME, text_hash(target));
	return location_prepare(&place, dir, &ignored) == 0 && !place.parent_is_shared &&
	       !strpbrk(place.dir, UNSPEAKABLE) && path_join(link, place.dir, name) == 0 &&
	       (symlink(target, link) == 0 || errno == EEXIST) && realpath(link, found) &&
	       strcmp(found, target) == 0;
}

static int name_dropin(char path[PATH_MAX])
{
	const char *temporary = process_variable("TMPDIR");
	char target[PATH_MAX], spare[PATH_MAX];

	if (find_dropin(path) != CLI_DONE)
		return CLI_FAILED;
	if (!strpbrk(path, UNSPEAKABLE))
		return CLI_DONE;
	memcpy(target, path, sizeof(target));
	snprintf(spare, sizeof(spare), "%s/cubind-preload-%u",
		 temporary && !strpbrk(temporary, UNSPEAKABLE) ? temporary : "/tmp", geteuid());
	if (link_in(NULL, target, path) || link_in(spare, target, path))
		return CLI_DONE;
	return cli_fail("LD_PRELOAD cannot hold a space, a colon or a dollar sign, as in %s, and a "
			"link to it cannot be made in %s",
			target, spare);
}

static int set_variable(const char *name, const char *value)
{
	return value && setenv(name, value, 1) == 0 ? CLI_DONE : cli_fail("out of memory");
}

/* Other libraries' entries in LD_PRELOAD, each with a colon after it. */
static void put_other_preloads(struct buf *list)
{
	const char *rest = process_variable("LD_PRELOAD");

	for (size_t len; rest && *rest; rest += len + (rest[len] != 0)) {
		len = strcspn(rest, SEPARATORS);
		if (len && !memmem(rest, len, DROPIN_NAME, strlen(DROPIN_NAME)))
			buf_printf(list, "%.*s:", (int)len, rest);
	}
}

/* Last, so that other libraries see the program's calls first; and in place of any other copy. */
static int add_preload(const char *dropin)
{
	SCOPED(buf) list = { 0 };

	put_other_preloads(&list);
	buf_append_text(&list, dropin);
	return set_variable("LD_PRELOAD", buf_text(&list));
}

int preload_remove(void)
{
	SCOPED(buf) list = { 0 };
	int status = CLI_DONE;

	put_other_preloads(&list);
	if (list.len--)
		status = set_variable("LD_PRELOAD", buf_text(&list));
	else
		unsetenv("LD_PRELOAD");
	return status;
}

int preload_select(void *unused, const char *names)
{
	SCOPED(buf) known = { 0 };
	const char *rest = names;
	char name[32];

	(void)unused;
	buf_append_text(&known, ",");
	process_load_adapters();
	for (size_t i = 0; compiler_at(i); i++)
		if (compiler_selector(compiler_at(i)) == compiler_at(i)->name)
			buf_printf(&known, "%s,", compiler_at(i)->name);
	int status = buf_text(&known) ? CLI_DONE : cli_fail("out of memory");
	for (bool more = true; more && status == CLI_DONE; more = *rest++) {
		int len = (int)strcspn(rest, ",");
		snprintf(name, sizeof(name), ",%.*s,", len, rest);
		if (!strstr(buf_text(&known), name))
			status = cli_usage_error("--only takes some of %.*s, not \"%.*s\"",
						 (int)known.len - 2, buf_text(&known) + 1, len,
						 rest);
		rest += len;
	}
	return status == CLI_DONE ? set_variable(ONLY_VARIABLE, names) : status;
}

int preload_name_service(void *unused, const char *name)
{
	(void)unused;
	return *name && strlen(name) <= SERVICE_NAME_MAX
		       ? set_variable(SERVICE_VARIABLE, name)
		       : cli_usage_error("--service takes a name of 1 to %d bytes",
					 SERVICE_NAME_MAX);
}

int preload_turn_off(void *unused, const char *name)
{
	const char *others = process_variable(WITHOUT_VARIABLE);
	SCOPED(buf) list = { 0 };

	(void)unused;
	if (strcmp(name, "ahead") != 0)
		return cli_usage_error("--without takes ahead, not \"%s\"", name);
	if (text_list_has(others, ",", name))
		return CLI_DONE;
	buf_printf(&list, "%s%s%s", others ? others : "", others ? "," : "", name);
	return set_variable(WITHOUT_VARIABLE, buf_text(&list));
}

static bool names_files(enum preload_holds holds, const char *value)
{
	if (holds == HOLDS_PROGRAM)
		return strchr(value, '/') != NULL;
	if (holds == HOLDS_LOG)
		return parse_switch(value) && !log_means_stderr(value);
	return holds != HOLDS_TEXT && holds != HOLDS_FOREIGN;
}

static int make_absolute(const struct preload_variable *variable)
{
	const char *rest = process_variable(variable->name);
	bool list = variable->holds == HOLDS_PATHS;
	SCOPED(buf) paths = { 0 };
	char cwd[PATH_MAX], given[PATH_MAX], expanded[PATH_MAX];

	if (!rest || !names_files(variable->holds, rest))
		return CLI_DONE;
	/* A path that cannot be made absolute still holds for a command that stays where it is. */
	bool can = getcwd(cwd, sizeof(cwd)) && !(list && strchr(cwd, ':'));
	for (size_t len; *rest; rest += len + (rest[len] != 0)) {
		len = strcspn(rest, list ? ":" : "");
		if (len && paths.len)
			buf_append_text(&paths, ":");
		snprintf(given, sizeof(given), "%.*s", (int)len, rest);
		const char *path = path_expand_home(expanded, given);
		if (len && path == given && rest[0] != '/' && can)
			buf_printf(&paths, "%s/", strcmp(cwd, "/") ? cwd : "");
		if (path == expanded)
			buf_append_text(&paths, expanded);
		else
			buf_append(&paths, rest, len);
	}
	return set_variable(variable->name, buf_text(&paths));
}

/* It is then ours to print. */
static int take_over(const char *name, const char *value)
{
	struct preload_variable *variable = preload_variables;

	while (strcmp(variable->name, name) != 0)
		variable++;
	variable->holds = HOLDS_TEXT;
	return set_variable(name, value);
}

static int place_nvidia_cache(void)
{
	const char *given = process_variable(NVIDIA_CACHE_VARIABLE);
	char path[PATH_MAX];

	return nvidia_cache_locate(path) && (!given || strcmp(given, path) == 0)
		       ? take_over(NVIDIA_CACHE_VARIABLE, path)
		       : CLI_DONE;
}

int preload_set_environment(bool real_paths)
{
	char dropin[PATH_MAX];
	int status = name_dropin(dropin);

	if (status == CLI_DONE)
		status = add_preload(dropin);
	if (status == CLI_DONE && real_paths)
		status = set_variable("CUBIND_REAL_PATHS", "1");
	for (size_t i = 0; status == CLI_DONE && preload_variables[i].name; i++)
		status = make_absolute(&preload_variables[i]);
	return status == CLI_DONE ? place_nvidia_cache() : status;
}
