#include "daemon/daemon.h"

#include "daemon/util/resources.h"
#include "daemon/pch/builder.h"
#include "daemon/host/dirlock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static void on_tier_stopped(void *context)
{
	struct daemon *daemon = context;

	daemon->state = DAEMON_CLOSED;
	if (daemon->index.store)
		keeper_flush(&daemon->keeper);
	lane_close(daemon->index.read_lane);
	lane_close(daemon->index.bundle_lane);
	lane_close(daemon->keeper.lane);
	lane_close(daemon->queries.hash_lane);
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
	service_notify(&daemon->service, "STOPPING=1");
	server_close(&daemon->server);
	clients_close(&daemon->clients);
	maker_cancel(&daemon->prefixes);
	prefixes_close(&daemon->prefixes);
	templates_close(&daemon->templates);
}

static void before_waiting(uv_prepare_t *handle)
{
	struct daemon *daemon = handle->data;

	if (daemon->admin.stop_wanted)
		daemon_stop(daemon);
	if (daemon->state == DAEMON_SERVING)
		keeper_poll(&daemon->keeper);
	queries_advance(&daemon->queries);
	if (daemon->state == DAEMON_DRAINING && list_empty(&daemon->clients.all) &&
	    !lane_pending(daemon->index.read_lane) && !lane_pending(daemon->index.bundle_lane) &&
	    !lane_pending(daemon->keeper.lane)) {
		daemon->state = DAEMON_FLUSHING;
		tier_stop(&daemon->tier, on_tier_stopped, daemon);
	}
}

/* Why another daemon would do better; or NULL. Only where the next request would start one. */
static const char *reason_to_make_way(struct daemon *daemon, const struct survey *survey)
{
	bool on_demand = daemon->config.on_demand;

	if (survey->thorough && upgrade_is_installed(&daemon->upgrade, survey->programs_mark) &&
	    (on_demand || daemon->service.listen_path[0]))
		return "its programs were replaced; stopping, so that the new ones start";
	if (on_demand && survey->is_awaited)
		return "the process that adopted it is waiting for its end; stopping";
	if (on_demand && daemon->templates.hampered)
		return "it has inherited too low a limit; stopping";
	return NULL;
}

static void act_on(struct daemon *daemon, const struct survey *survey)
{
	const char *reason = reason_to_make_way(daemon, survey);

	if (survey->dir_is_gone) {
		log_warn("%s was deleted or replaced; stopping", daemon->place.dir);
		daemon_stop(daemon);
	} else if (reason && list_empty(&daemon->jobs.all)) {
		log_info("%s", reason);
		daemon_stop(daemon);
	} else if (!server_check_socket(&daemon->server, survey->socket_inode)) {
		daemon_stop(daemon);
	}
}

static void tend_survey(struct daemon *daemon)
{
	struct survey *survey = daemon->survey;

	if (survey && !detached_wait(&survey->call, 0))
		return;
	if (survey) {
		act_on(daemon, survey);
		detached_release(&survey->call);
	}
	survey = daemon->survey = must(calloc(1, sizeof(*survey)));
	memcpy(survey->dir, daemon->place.dir, sizeof(survey->dir));
	memcpy(survey->socket, daemon->server.path, sizeof(survey->socket));
	survey->dir_held = daemon->dir_stat;
	survey->upgrade = daemon->upgrade;
	survey->thorough = ++daemon->surveys % (1000 / TICK_MS) == 0;
	survey_start(survey);
}

static void on_tick(uv_timer_t *ticker)
{
	struct daemon *daemon = ticker->data;
	uint64_t now = uv_now(&daemon->loop);

	if (daemon->state != DAEMON_SERVING)
		return;
	service_tick(&daemon->service, now);
	server_tick(&daemon->server);
	clients_tick(&daemon->clients);
	jobs_tick(&daemon->jobs);
	maker_tick(&daemon->prefixes);
	prefixes_tick(&daemon->prefixes);
	templates_tick(&daemon->templates);
	uint64_t idle_ms = now - daemon->clients.busy_ms;
	index_tick(&daemon->index, idle_ms > 1000);
	keeper_tick(&daemon->keeper);
	if (daemon->config.idle_timeout && idle_ms > daemon->config.idle_timeout) {
		log_info("idle; stopping");
		daemon_stop(daemon);
	} else {
		tend_survey(daemon);
	}
}

static void on_signal(uv_signal_t *handle, int number)
{
	log_info("%s; stopping", strsignal(number));
	daemon_stop(handle->data);
}

static void start_handles(struct daemon *daemon)
{
	static const int stop_signals[COUNT_OF(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };
	struct sigaction inherited;

	daemon->before_waiting.data = daemon->ticker.data = daemon;
	must_succeed(uv_prepare_init(&daemon->loop, &daemon->before_waiting));
	must_succeed(uv_prepare_start(&daemon->before_waiting, before_waiting));
	must_succeed(uv_timer_init(&daemon->loop, &daemon->ticker));
	must_succeed(uv_timer_start(&daemon->ticker, on_tick, TICK_MS, TICK_MS));
	for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
		daemon->signals[i].data = daemon;
		must_succeed(uv_signal_init(&daemon->loop, &daemon->signals[i]));
		/* nohup is honoured. */
		sigaction(stop_signals[i], NULL, &inherited);
		if (stop_signals[i] != SIGHUP || inherited.sa_handler != SIG_IGN)
			must_succeed(
				uv_signal_start(&daemon->signals[i], on_signal, stop_signals[i]));
	}
	uv_update_time(&daemon->loop);
	daemon->clients.busy_ms = uv_now(&daemon->loop);
}

static void dispatch(struct client *client, const struct field *frame)
{
	struct daemon *daemon = CONTAINER_OF(client->owner, struct daemon, clients);

	if (frame->tag == MSG_COMPILE)
		query_start(&daemon->queries, client, frame->value);
	else
		command_start(&daemon->admin, client, frame->value);
}

/* From the lowest layer up. The store is added once it is open. */
static void wire(struct daemon *d)
{
	uv_loop_t *loop = &d->loop;

	d->clients = (struct clients){ loop, &d->config, &d->counters, dispatch,
				       .all = LIST_INIT(d->clients.all) };
	d->server = (struct server){ &d->clients, d->place.dir, .dir_fd = -1 };
	d->mounts = (struct mounts){ .keyring = &d->keyring, .counters = &d->counters };
	d->index =
		(struct index){ loop, &d->config, .mounts = &d->mounts,
				.read_lane = lane_new(loop, 1), .bundle_lane = lane_new(loop, 1) };
	index_init(&d->index);
	d->keeper = (struct keeper){ .index = &d->index, .lane = lane_new(loop, 1) };
	d->tier = (struct tier){ &d->keeper, &d->keyring, .fetches = LIST_INIT(d->tier.fetches) };
	d->templates = (struct templates){ loop, &d->config, d->upgrade.worker,
					   .all = LIST_INIT(d->templates.all) };
	d->scheduler = (struct scheduler){ &d->config, .users = LIST_INIT(d->scheduler.users) };
	d->prefixes = (struct prefixes){ loop,		 &d->config,
					 &d->counters,	 &d->templates,
					 d->keeper.lane, .ready = LIST_INIT(d->prefixes.ready) };
	d->jobs =
		(struct jobs){ &d->templates, &d->prefixes, &d->scheduler, LIST_INIT(d->jobs.all) };
	d->queries = (struct queries){ &d->index,     &d->keeper, &d->tier,
				       &d->scheduler, &d->jobs,	  lane_new(loop, 1) };
	d->admin = (struct admin){ &d->config,
				   &d->place,
				   &d->counters,
				   .keeper = &d->keeper,
				   .mounts = &d->mounts,
				   .tier = &d->tier,
				   .templates = &d->templates,
				   .scheduler = &d->scheduler,
				   .server = &d->server };
}

static int take_directory(struct daemon *daemon, struct why *why)
{
	int *fd = &daemon->server.dir_fd;
	int r = place_prepare(&daemon->place, daemon->config.dir, why);

	if (r == 0)
		r = tenancy_take(fd, daemon->place.dir, daemon->service.listen_path, why);
	/* Other users must be able to reach a socket in it. Its files stay private. */
	if (r == 0 && fstat(*fd, &daemon->dir_stat) == 0 && daemon->config.system)
		fchmod(*fd, (daemon->dir_stat.st_mode & 07777) | S_IXGRP | S_IXOTH);
	return r;
}

static int open_shared_tiers(struct daemon *daemon, struct why *why)
{
	const struct config *config = &daemon->config;
	int r = config->sign_key ? keyring_load_secret(&daemon->keyring, config->sign_key, why) : 0;

	for (size_t i = 0; r == 0 && i < config->trust_keys.count; i++)
		r = keyring_load_trusted(&daemon->keyring, config->trust_keys.paths[i], why);
	for (size_t i = 0; r == 0 && i < config->bundles.count; i++)
		r = mounts_add(&daemon->mounts, config->bundles.paths[i], why);
	daemon->clients.only_own =
		daemon->templates.toolkit_count && !config->bundles.count && !config->remote;
	return r == 0 && config->remote
		       ? tier_connect(&daemon->tier, config, &daemon->counters, why)
		       : r;
}

static int open_parts(struct daemon *daemon, struct why *why)
{
	struct service *service = &daemon->service;
	int r = take_directory(daemon, why);

	if (r == 0)
		r = templates_init(&daemon->templates, why);
	if (r == 0)
		r = upgrade_hold(&daemon->upgrade, daemon->templates.program, why);
	if (r == 0)
		r = store_open(&daemon->index.store, daemon->place.dir, daemon->config.max_size,
			       &daemon->counters, why);
	daemon->admin.store = daemon->index.store;
	if (r == 0)
		r = open_shared_tiers(daemon, why);
	if (r == 0)
		r = server_listen(&daemon->server, service->listen_fd, service->listen_path, why);
	if (r == 0)
		service->listen_fd = -1;
	return r;
}

int daemon_start(struct daemon *daemon, struct why *why)
{
	const struct config *config = &daemon->config;
	struct why limit = { "" };

	machine_raise_limits(config->compile_memory, config->compile_timeout, &limit);
	int r = uv_loop_init(&daemon->loop);
	if (r < 0)
		return why_set(why, r, "cannot make an event loop: %s", uv_strerror(r));
	upgrade_init(&daemon->upgrade);
	wire(daemon);
	daemon->templates.inherited_limit = limit;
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

	if (daemon->survey)
		detached_release(&daemon->survey->call);
	index_deinit(&daemon->index);
	keeper_deinit(&daemon->keeper);
	templates_deinit(&daemon->templates);
	upgrade_deinit(&daemon->upgrade);
	table_deinit(&daemon->clients.users, user_free);
	store_close(daemon->index.store);
	if (daemon->server.dir_fd >= 0)
		close(daemon->server.dir_fd);
	mounts_deinit(&daemon->mounts); /* last, as closing a bundle can block */
	keyring_deinit(&daemon->keyring);
	return uv_loop_close(&daemon->loop);
}
