#include "daemon/util/config.h"

#include "daemon/util/alloc.h"
#include "proto/util/path.h"
#include "daemon/util/resources.h"
#include "proto/location.h"
#include "proto/util/suggest.h"
#include "proto/util/units.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SPEEDUP_NAMES "ahead, prefix, hoist, spare or hot"

#define GIB (UINT64_C(1) << 30)
#define UNSET UINT64_MAX

enum setting_type {
	SETTING_ACTION, /* a flag with no variable */
	SETTING_SWITCH,
	SETTING_TEXT,
	SETTING_LINES,
	SETTING_PATH,
	SETTING_PATHS,
	SETTING_SIZE,
	SETTING_COUNT,
	SETTING_DURATION,
	SETTING_SPEEDUPS,
	SETTING_LOG_LEVEL,
	SETTING_UIDS,
};

struct setting {
	const char *flag;
	const char *placeholder;
	enum setting_type type;
	size_t offset;
	uint64_t least;
	const char *help;
};

#define AT(member) offsetof(struct config, member)

static const struct setting settings[] = {
	{ "system", NULL, SETTING_SWITCH, AT(system), 0, "serve every user of this machine" },
	{ "dir", "DIR", SETTING_PATH, AT(dir), 0,
	  "where the store is (~/.cache/cubind, or " SYSTEM_DIR ")" },
	{ "socket", "PATH", SETTING_PATH, AT(socket), 0,
	  "where to listen (DIR/socket, or " SYSTEM_SOCKET ")" },
	{ "max-size", "SIZE", SETTING_SIZE, AT(max_size), 1, "the store's cap (10G)" },
	{ "workers", "N", SETTING_COUNT, AT(workers), 1,
	  "compiles at once (as the CPUs and memory allow)" },
	{ "compile-timeout", "SECONDS", SETTING_DURATION, AT(compile_timeout), 1,
	  "time for one compile (600)" },
	{ "compile-memory", "SIZE", SETTING_SIZE, AT(compile_memory), 1,
	  "memory for one compile (8G, or what there is)" },
	{ "prefix-memory", "SIZE", SETTING_SIZE, AT(prefix_memory), 0,
	  "memory for paused compiles (2G, or an eighth)" },
	{ "prefix-timeout", "SECONDS", SETTING_DURATION, AT(prefix_timeout), 1,
	  "drop them when unused this long (600)" },
	{ "without", "NAME,...", SETTING_SPEEDUPS, AT(without), 0, "turn off " SPEEDUP_NAMES },
	{ "idle-timeout", "SECONDS", SETTING_DURATION, AT(idle_timeout), 0,
	  "exit when unused this long (never; 1800 on demand)" },
	{ "toolkit", "DIR", SETTING_PATHS, AT(toolkits), 0,
	  "a toolkit that a system daemon may load (the one found)" },
	{ "user-connections", "N", SETTING_COUNT, AT(user_connections), 1,
	  "connections for one user (2048 with --system)" },
	{ "user-jobs", "N", SETTING_COUNT, AT(user_jobs), 1,
	  "queued compiles for one user (1024 with --system)" },
	{ "user-memory", "SIZE", SETTING_SIZE, AT(user_memory), 1,
	  "memory held for one user's requests (2G)" },
	{ "bundle", "FILE", SETTING_PATHS, AT(bundles), 0,
	  "serve from this bundle too, read-only" },
	{ "remote", "URL", SETTING_TEXT, AT(remote), 0,
	  "the shared tier: redis://, s3:// or http(s)://" },
	{ "remote-timeout", "SECONDS", SETTING_DURATION, AT(remote_timeout), 1,
	  "the longest wait for the remote to answer (2)" },
	{ "remote-lifetime", "SECONDS", SETTING_DURATION, AT(remote_lifetime), 0,
	  "Redis drops an entry that is unread this long (never)" },
	{ "remote-credentials", "CMD", SETTING_TEXT, AT(remote_credentials), 0,
	  "prints S3 credentials, as for credential_process" },
	{ "remote-header", "HEADER", SETTING_LINES, AT(remote_headers), 0,
	  "add 'Name: value' to each HTTP request" },
	{ "remote-virtual-host", NULL, SETTING_SWITCH, AT(remote_virtual_host), 0,
	  "put the bucket in the host name of AWS_ENDPOINT_URL" },
	{ "remote-cert", "FILE", SETTING_PATH, AT(remote_cert), 0,
	  "a client certificate, for TLS" },
	{ "remote-key", "FILE", SETTING_PATH, AT(remote_key), 0,
	  "its secret key (in the same file)" },
	{ "sign-key", "FILE", SETTING_PATH, AT(sign_key), 0,
	  "sign uploads and exports with this key" },
	{ "trust-key", "FILE", SETTING_PATHS, AT(trust_keys), 0,
	  "accept entries signed with this public key" },
	{ "share-uids", "UID,...", SETTING_UIDS, AT(share_uids), 0,
	  "with --system, share what these users' own programs compile" },
	{ "trust-containers", NULL, SETTING_SWITCH, AT(trust_containers), 0,
	  "with --system, treat a container's uid as this machine's" },
	{ "log-level", "LEVEL", SETTING_LOG_LEVEL, AT(log_level), 0,
	  "error, warn, info or debug (info)" },
	{ "on-demand", NULL, SETTING_ACTION, AT(on_demand), 0,
	  "go to the background, as when a client starts it" },
	{ "check", NULL, SETTING_ACTION, AT(check), 0,
	  "try the settings, the directory and the keys, and exit" },
	{ "help", NULL, SETTING_ACTION, AT(help), 0, "print this" },
	{ "version", NULL, SETTING_ACTION, AT(version), 0, "print the version" },
};

void config_print_help(FILE *to)
{
	fputs("usage: cubind [OPTION...]\n\n"
	      "The daemon of cubind, the cache for CUDA kernels compiled at run time. It stays in\n"
	      "the foreground. Clients start one by themselves if they find none.\n\n",
	      to);
	for (const struct setting *each = settings; each < settings + COUNT_OF(settings); each++) {
		char flag[64];
		snprintf(flag, sizeof(flag), "--%s %s%s", each->flag,
			 each->placeholder ? each->placeholder : "",
			 each->type == SETTING_PATHS ? "..." : "");
		fprintf(to, "  %-26s %s\n", flag, each->help);
	}
	fputs("\nEach setting is also a variable: --max-size is CUBIND_MAX_SIZE. Lists in a "
	      "variable\n"
	      "are separated by colons. Sizes are written 500m, 10G or 10GiB.\n",
	      to);
}

/* The daemon leaves its working directory, so paths are settled now. */
static int keep_path(struct config *config, const char **out, struct span text, const char *source,
		     struct why *why)
{
	char path[PATH_MAX];
	int r = text.len ? path_of_setting(path, must(arena_copy(&config->arena, text))) : -ENOENT;

	if (r < 0)
		return why_set(why, -EINVAL, "%s needs a path: %s", source, strerror(-r));
	*out = must(arena_text(&config->arena, path));
	return 0;
}

static int add_paths(struct config *config, struct path_list *list, const char *text,
		     const char *source, struct why *why)
{
	const char *separators = source[0] == '-' ? "" : ":";
	int r = 0;

	if (!list->paths)
		list->paths = must(arena_array(&config->arena, CONFIG_LIST_MAX, sizeof(char *)));
	do {
		size_t len = strcspn(text, separators);
		if (list->count == CONFIG_LIST_MAX)
			return why_set(why, -EINVAL, "%s takes at most %d paths", source,
				       CONFIG_LIST_MAX);
		if (len || !*separators)
			r = keep_path(config, &list->paths[list->count++], span_of(text, len),
				      source, why);
		text += len;
	} while (r == 0 && *text++);
	return r;
}

static int set_number(const struct setting *setting, uint64_t *number, const char *text,
		      const char *source, struct why *why)
{
	bool size = setting->type == SETTING_SIZE, count = setting->type == SETTING_COUNT;

	if ((size    ? parse_size
	     : count ? parse_count
		     : parse_duration)(text, number) &&
	    *number >= setting->least)
		return 0;
	return why_set(why, -EINVAL, "%s takes %s%s, not \"%s\"", source,
		       size    ? "a size such as 500m, 10G or 10GiB"
		       : count ? "a whole number"
			       : "seconds, or a time such as 500ms or 10m",
		       setting->least ? ", above zero" : "", text);
}

/* A name that is not known may be that of a speed-up which has gone, so it stops no daemon. */
static int set_speedups(struct config *config, const char *text)
{
	/* In the order of enum speedup. */
	static const char *const names[] = { "prefix", "spare", "hot", "hoist", "ahead" };

	do {
		struct span name = span_of(text, strcspn(text, ","));
		size_t i = 0;
		while (i < COUNT_OF(names) && !span_equal(name, span_of_text(names[i])))
			i++;
		if (i < COUNT_OF(names))
			config->without |= 1U << i;
		else
			log_warn("--without takes " SPEEDUP_NAMES "; \"%.*s\" is ignored",
				 (int)name.len, text);
		text += name.len;
	} while (*text++);
	return 0;
}

static int set_log_level(enum log_level *level, const char *text, const char *source,
			 struct why *why)
{
	for (*level = 0; *level < LOG_LEVEL_COUNT; ++*level)
		if (strcmp(text, log_level_names[*level]) == 0)
			return 0;
	return why_set(why, -EINVAL, "%s takes error, warn, info or debug, not \"%s\"", source,
		       text);
}

/* Returns -EINVAL if it is no list of uids; or else whether it has that one. */
static int list_has_uid(const char *list, uid_t uid)
{
	bool found = false;
	char *end;

	do {
		unsigned long each = strtoul(list, &end, 10);
		if (!isdigit((unsigned char)*list) || each >= UINT32_MAX || (*end && *end != ','))
			return -EINVAL;
		found |= each == uid;
		list = end + 1;
	} while (*end);
	return found;
}

struct principal config_principal_for(const struct config *config, uid_t uid)
{
	bool listed = config->share_uids && list_has_uid(config->share_uids, uid) > 0;

	return (struct principal){ .id = uid,
				   .uid = uid,
				   .is_administrator = uid == 0 || uid == geteuid(),
				   .shares = !config->system || listed };
}

/* `source` is the flag or the variable, for messages. */
static int apply(struct config *config, const struct setting *setting, const char *text,
		 const char *source, struct why *why)
{
	void *value = (char *)config + setting->offset;
	const char **string = value;

	switch (setting->type) {
	case SETTING_ACTION:
	case SETTING_SWITCH:
		*(bool *)value = !text || parse_switch(text);
		return 0;
	case SETTING_UIDS:
		if (list_has_uid(text, 0) < 0)
			return why_set(why, -EINVAL, "%s takes numbers such as 0,1001, not \"%s\"",
				       source, text);
		/* fall through */
	case SETTING_TEXT:
		*string = arena_text(&config->arena, text);
		return 0;
	case SETTING_LINES:
		*string = arena_printf(&config->arena, "%s%s\n", *string ? *string : "", text);
		must_succeed(config->arena.failed ? -ENOMEM : 0);
		return 0;
	case SETTING_PATH:
		return keep_path(config, string, span_of_text(text), source, why);
	case SETTING_PATHS:
		return add_paths(config, value, text, source, why);
	case SETTING_SPEEDUPS:
		return set_speedups(config, text);
	case SETTING_LOG_LEVEL:
		return set_log_level(value, text, source, why);
	default:
		return set_number(setting, value, text, source, why);
	}
}

/* `word` is quoted only up to "=": what follows may be a password. */
static int refuse_flag(const char *word, struct why *why)
{
	size_t dashes = strspn(word, "-"), len = strcspn(word, "=");
	struct suggestion near = { .typed = span_of(word + dashes, len - dashes) };

	for (size_t i = 0; i < COUNT_OF(settings); i++)
		suggest_consider(&near, settings[i].flag);
	if (!near.name)
		return why_set(why, -EINVAL, "%.*s is not an option", (int)len, word);
	if (dashes == 2 && span_equal(near.typed, span_of_text(near.name)))
		return why_set(why, -EINVAL, "--%s takes no value", near.name);
	return why_set(why, -EINVAL, "%.*s is not an option (did you mean --%s?)", (int)len, word,
		       near.name);
}

static int read_flags(struct config *config, int argc, char **argv, bool given[], struct why *why)
{
	struct option longs[COUNT_OF(settings) + 1] = { 0 };
	int index = 0, r = 0;

	for (size_t i = 0; i < COUNT_OF(settings); i++)
		longs[i] = (struct option){ settings[i].flag, settings[i].placeholder != NULL, NULL,
					    256 + (int)i };
	optind = 0;
	/* With "+", the word that getopt is reading is always the one at optind. */
	for (int word = 1; r == 0 && (index = getopt_long(argc, argv, "+:h", longs, NULL)) != -1;
	     word = optind) {
		char flag[32];
		config->help |= index == 'h';
		if (index == ':')
			return why_set(why, -EINVAL, "%s needs a value", argv[word]);
		if (index == '?')
			return refuse_flag(argv[word], why);
		if (index < 256)
			continue;
		given[index - 256] = true;
		snprintf(flag, sizeof(flag), "--%s", settings[index - 256].flag);
		r = apply(config, &settings[index - 256], optarg, flag, why);
	}
	if (r == 0 && optind < argc)
		return why_set(why, -EINVAL,
			       "cubind takes only options; cubinctl has the commands");
	return r;
}

static int read_variable(struct config *config, const struct setting *setting, struct why *why)
{
	char name[48];

	snprintf(name, sizeof(name), "CUBIND_%s", setting->flag);
	for (char *at = name; *at; at++)
		*at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
	const char *text = getenv(name);
	return text && *text ? apply(config, setting, text, name, why) : 0;
}

static void fill_defaults(struct config *config)
{
	struct resources machine = resources_limits("");

	/* A client starts its own daemon, whatever other one its variables describe. */
	if (config->on_demand) {
		config->system = false;
		config->socket = NULL;
	}
	if (config->system && !config->dir)
		config->dir = SYSTEM_DIR;
	if (config->system && !config->socket)
		config->socket = SYSTEM_SOCKET;
	if (!config->workers)
		config->workers = resources_workers(machine);
	if (!config->compile_memory)
		config->compile_memory = machine.memory < 8 * GIB ? machine.memory : 8 * GIB;
	if (config->prefix_memory == UNSET)
		config->prefix_memory = machine.memory < 16 * GIB ? machine.memory / 8 : 2 * GIB;
	if (config->prefix_memory > machine.memory / 2)
		config->prefix_memory = machine.memory / 2;
	if (!config->prefix_memory)
		config->without |= SPEEDUP_PREFIX;
	if (config->idle_timeout == UNSET)
		config->idle_timeout = config->on_demand ? 1800 * 1000 : 0;
	if (!config->user_connections)
		config->user_connections = config->system ? 2048 : UNSET;
	if (!config->user_jobs)
		config->user_jobs = config->system ? 1024 : UNSET;
}

int config_parse(struct config *config, int argc, char **argv, struct why *why)
{
	bool given[COUNT_OF(settings)] = { 0 };

	*config = (struct config){ .max_size = 10 * GIB,
				   .compile_timeout = 600000,
				   .prefix_memory = UNSET,
				   .prefix_timeout = 600000,
				   .idle_timeout = UNSET,
				   .user_memory = 2 * GIB,
				   .remote_timeout = 2000,
				   .log_level = LOG_LEVEL_INFO };
	int r = read_flags(config, argc, argv, given, why);
	if (r < 0 || config->help || config->version)
		return r;
	for (size_t i = 0; r == 0 && i < COUNT_OF(settings); i++)
		if (!given[i] && settings[i].type != SETTING_ACTION)
			r = read_variable(config, &settings[i], why);
	fill_defaults(config);
	return r;
}

void config_deinit(struct config *config)
{
	arena_deinit(&config->arena);
}
