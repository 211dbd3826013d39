#include "daemon/daemon.h"

#include "daemon/util/resources.h"
#include "daemon/host/dirlock.h"
#include "daemon/store/db.h"
#include "daemon/reload.h"
#include "daemon/util/alloc.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void on_tier_stopped(void *context)
{
	struct daemon *daemon = context;

	daemon->state = DAEMON_CLOSED;
	if (daemon->memcache.store)
		writeback_flush(&daemon->writeback);
	workqueue_close(daemon->memcache.read_queue);
	workqueue_close(daemon->memcache.bundle_queue);
	workqueue_close(daemon->writeback.queue);
	workqueue_close(daemon->queries.hash_queue);
	uv_close((uv_handle_t *)&daemon->before_waiting, NULL);
	uv_close((uv_handle_t *)&daemon->ticker, NULL);
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
		uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

/* Turns clients away, cancels compiles, and lets the loop end once all is saved. */
static void daemon_stop(struct daemon *daemon)
{
	if (daemon->state != DAEMON_SERVING)
		return;
	daemon->state = DAEMON_DRAINING;
	systemd_notify(&daemon->service, "STOPPING=1");
	listener_close(&daemon->listener);
	connections_close(&daemon->connections);
	forkservers_close(&daemon->forkservers);
}

static void before_waiting(uv_prepare_t *handle)
{
	struct daemon *daemon = handle->data;

	if (daemon->admin.stop_wanted)
		daemon_stop(daemon);
	if (daemon->state == DAEMON_SERVING)
		writeback_poll(&daemon->writeback);
	/* What has come ahead is noted before a request that waits for it is answered. */
	services_advance(&daemon->services);
	ahead_commands_advance(&daemon->admin);
	queries_advance(&daemon->queries);
	if (daemon->state == DAEMON_DRAINING && list_empty(&daemon->connections.all) &&
	    services_close(&daemon->services) && !workqueue_pending(daemon->memcache.read_queue) &&
	    !workqueue_pending(daemon->memcache.bundle_queue) &&
	    !workqueue_pending(daemon->writeback.queue)) {
		daemon->state = DAEMON_FLUSHING;
		tier_stop(&daemon->tier, on_tier_stopped, daemon);
	}
}

/* Why another daemon would do better; or NULL. Only where the next request would start one. */
static const char *reason_to_make_way(struct daemon *daemon, const struct scan *scan)
{
	bool on_demand = daemon->config.on_demand;

	if (scan->thorough && upgrade_is_installed(&daemon->upgrade, scan->programs_mark) &&
	    (on_demand || daemon->service.listen_path[0]))
		return "its programs were replaced; stopping, so that the new ones start";
	if (scan->is_awaited)
		return "the process that adopted it is waiting for its end; stopping";
	if (on_demand && daemon->forkservers.hampered)
		return "it has inherited too low a limit; stopping";
	return NULL;
}

static void act_on(struct daemon *daemon, const struct scan *scan)
{
	const char *reason = reason_to_make_way(daemon, scan);

	if (scan->dir_is_gone) {
		log_warn("%s was deleted or replaced; stopping", daemon->place.dir);
		daemon_stop(daemon);
	} else if (reason && list_empty(&daemon->jobs.all)) {
		log_info("%s", reason);
		daemon_stop(daemon);
	} else if (!listener_check_socket(&daemon->listener, scan->socket_inode)) {
		daemon_stop(daemon);
	}
}

static void tend_scan(struct daemon *daemon)
{
	struct scan *scan = daemon->scan;

	if (scan && !detached_wait(&scan->call, 0))
		return;
	if (scan) {
		act_on(daemon, scan);
		detached_release(&scan->call);
	}
	scan = daemon->scan = must(calloc(1, sizeof(*scan)));
	memcpy(scan->dir, daemon->place.dir, sizeof(scan->dir));
	memcpy(scan->socket, daemon->listener.path, sizeof(scan->socket));
	scan->dir_held = daemon->dir_stat;
	scan->upgrade = daemon->upgrade;
	scan->on_demand = daemon->config.on_demand;
	scan->thorough = ++daemon->scans % (1000 / TICK_MS) == 0;
	scan_start(scan);
}

static void on_tick(uv_timer_t *ticker)
{
	struct daemon *daemon = ticker->data;
	uint64_t now = uv_now(&daemon->loop);

	if (daemon->state != DAEMON_SERVING)
		return;
	systemd_tick(&daemon->service, now);
	listener_tick(&daemon->listener);
	connections_tick(&daemon->connections);
	jobs_tick(&daemon->jobs);
	prefixes_tick(&daemon->prefixes);
	forkservers_tick(&daemon->forkservers);
	uint64_t idle_ms = now - daemon->connections.busy_ms;
	memcache_tick(&daemon->memcache, idle_ms > 1000);
	writeback_tick(&daemon->writeback);
	if (daemon->config.idle_timeout && idle_ms > daemon->config.idle_timeout) {
		log_info("idle; stopping");
		daemon_stop(daemon);
	} else {
		tend_scan(daemon);
	}
}

static void on_signal(uv_signal_t *handle, int number)
{
	struct daemon *daemon = handle->data;

	if (number != SIGHUP) {
		log_info("%s; stopping", strsignal(number));
		daemon_stop(daemon);
	} else if (daemon->state == DAEMON_SERVING) {
		reload_start(&daemon->memcache, &daemon->keyring);
	}
}

static void start_handles(struct daemon *daemon)
{
	static const int numbers[COUNT_OF(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };

	daemon->before_waiting.data = daemon->ticker.data = daemon;
	must_succeed(uv_prepare_init(&daemon->loop, &daemon->before_waiting));
	must_succeed(uv_prepare_start(&daemon->before_waiting, before_waiting));
	must_succeed(uv_timer_init(&daemon->loop, &daemon->ticker));
	must_succeed(uv_timer_start(&daemon->ticker, on_tick, TICK_MS, TICK_MS));
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		daemon->signals[i].data = daemon;
		must_succeed(uv_signal_init(&daemon->loop, &daemon->signals[i]));
		must_succeed(uv_signal_start(&daemon->signals[i], on_signal, numbers[i]));
	}
	uv_update_time(&daemon->loop);
	daemon->connections.busy_ms = uv_now(&daemon->loop);
}

static void dispatch(struct connection *client, const struct field *frame)
{
	struct daemon *daemon = CONTAINER_OF(client->owner, struct daemon, connections);

	if (frame->tag == MSG_COMPILE)
		query_start(&daemon->queries, client, frame->value);
	else
		command_start(&daemon->admin, client, frame->value);
}

/* From the lowest layer up. The store is added once it is open. */
static void wire(struct daemon *d)
{
	uv_loop_t *loop = &d->loop;

	d->connections = (struct connections){
		.loop = loop, .config = &d->config, .counters = &d->counters, .dispatch = dispatch
	};
	d->listener = (struct listener){ &d->config, &d->connections, d->place.dir, .dir_fd = -1 };
	d->bundles = (struct bundles){ .keyring = &d->keyring, .counters = &d->counters };
	d->memcache = (struct memcache){ .loop = loop,
					 .config = &d->config,
					 .bundles = &d->bundles,
					 .read_queue = workqueue_new(loop, 1),
					 .bundle_queue = workqueue_new(loop, 1),
					 .keyring = &d->keyring };
	d->writeback =
		(struct writeback){ .memcache = &d->memcache, .queue = workqueue_new(loop, 1) };
	d->tier = (struct tier){ .writeback = &d->writeback, .keyring = &d->keyring };
	d->services = (struct services){ .tier = &d->tier,
					 .counters = &d->counters,
					 .dir = d->place.dir };
	d->forkservers = (struct forkservers){ .loop = loop,
					       .config = &d->config,
					       .executable = d->upgrade.worker };
	d->scheduler = (struct scheduler){ .config = &d->config };
	d->prefixes =
		(struct prefixes){ .loop = loop, .config = &d->config, .counters = &d->counters };
	d->jobs = (struct jobs){ .forkservers = &d->forkservers,
				 .prefixes = &d->prefixes,
				 .scheduler = &d->scheduler };
	d->queries =
		(struct queries){ &d->memcache, &d->writeback,		&d->tier,    &d->scheduler,
				  &d->jobs,	workqueue_new(loop, 1), &d->services };
	d->admin = (struct admin){ .config = &d->config,
				   .place = &d->place,
				   .counters = &d->counters,
				   .writeback = &d->writeback,
				   .bundles = &d->bundles,
				   .tier = &d->tier,
				   .forkservers = &d->forkservers,
				   .scheduler = &d->scheduler,
				   .listener = &d->listener,
				   .services = &d->services };

	memcache_init(&d->memcache);
	list_init(&d->connections.all);
	list_init(&d->tier.fetches);
	list_init(&d->forkservers.all);
	list_init(&d->scheduler.users);
	list_init(&d->scheduler.ahead);
	list_init(&d->services.all);
	list_init(&d->admin.waits);
	list_init(&d->prefixes.all);
	list_init(&d->jobs.all);
}

static int take_directory(struct daemon *daemon, struct why *why)
{
	int *fd = &daemon->listener.dir_fd;
	int r = location_prepare(&daemon->place, daemon->config.dir, why);

	if (r == 0)
		r = dirlock_take(fd, daemon->place.dir, daemon->service.listen_path, why);
	/* SQLite opens files by their paths, which could lead into another's directory by then. */
	if (r == 0 && daemon->place.parent_is_shared)
		db_open_only_own_files();
	/* Other users must be able to reach a socket in it. Its files stay private. */
	if (r == 0 && fstat(*fd, &daemon->dir_stat) == 0 && daemon->config.system)
		fchmod(*fd, (daemon->dir_stat.st_mode & 07777) | S_IXGRP | S_IXOTH);
	return r;
}

static int open_shared_tiers(struct daemon *daemon, struct why *why)
{
	const struct config *config = &daemon->config;
	/* Nobody is there to see that a daemon which a request has started would not come up. */
	bool on_request = config->on_demand || daemon->service.listen_path[0];
	int r = load_keys(&daemon->keyring, config, false, why);

	if (r == 0)
		r = load_bundles(&daemon->bundles, config, on_request, why);
	daemon->connections.only_own =
		daemon->forkservers.toolkit_count && !config->bundles.count && !config->remote;
	if (r < 0 || !config->remote)
		return r;
	r = tier_connect(&daemon->tier, config, &daemon->counters, why);
	daemon->misconfigured = r == -EINVAL;
	return r;
}

/* Their counters are stored by name, so this comes before the store. */
static void load_adapters(const char *worker_path)
{
	char dir[PATH_MAX], table[PATH_MAX];

	memcpy(dir, worker_path, sizeof(dir));
	path_strip_last(dir);
	if (path_join(table, dir, ADAPTER_TABLE) == 0)
		adapters_load(table);
}

static int open_parts(struct daemon *daemon, struct why *why)
{
	struct systemd *service = &daemon->service;
	int r = take_directory(daemon, why);

	if (r == 0)
		r = forkservers_init(&daemon->forkservers, why);
	if (r == 0)
		r = upgrade_hold(&daemon->upgrade, daemon->forkservers.program, why);
	load_adapters(daemon->forkservers.program);
	if (r == 0)
		r = store_open(&daemon->memcache.store, daemon->place.dir, daemon->config.max_size,
			       &daemon->counters, why);
	daemon->admin.store = daemon->memcache.store;
	if (r == 0)
		r = open_shared_tiers(daemon, why);
	if (r == 0)
		r = listener_listen(&daemon->listener, service->listen_fd, service->listen_path,
				    why);
	if (r == 0)
		service->listen_fd = -1;
	return r;
}

int daemon_start(struct daemon *daemon, struct why *why)
{
	const struct config *config = &daemon->config;
	struct why limit = { "" };

	resources_raise_limits(config->compile_memory, config->compile_timeout, &limit);
	int r = uv_loop_init(&daemon->loop);
	if (r < 0)
		return why_set(why, r, "cannot make an event loop: %s", uv_strerror(r));
	daemon->upgrade.worker_fd = -1;
	wire(daemon);
	daemon->forkservers.inherited_limit = limit;
	start_handles(daemon);

	r = open_parts(daemon, why);
	if (r < 0) {
		daemon_stop(daemon);
		daemon_run(daemon);
	}
	return r;
}

int daemon_run(struct daemon *daemon)
{
	uv_run(&daemon->loop, UV_RUN_DEFAULT);

	if (daemon->scan)
		detached_release(&daemon->scan->call);
	memcache_deinit(&daemon->memcache);
	writeback_deinit(&daemon->writeback);
	forkservers_deinit(&daemon->forkservers);
	io_close(&daemon->upgrade.worker_fd);
	containers_deinit(&daemon->connections.containers);
	table_deinit(&daemon->connections.users, user_free);
	store_close(daemon->memcache.store);
	io_close(&daemon->listener.dir_fd);
	bundles_deinit(&daemon->bundles); /* last, as closing a bundle can block */
	keyring_deinit(&daemon->keyring);
	return uv_loop_close(&daemon->loop);
}
