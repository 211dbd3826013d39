#include "daemon/daemon.h"

#include "daemon/ask.h"
#include "daemon/client.h"
#include "daemon/job.h"
#include "daemon/tenancy.h"
#include "daemon/tier.h"
#include "daemon/user.h"
#include "proto/stream.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static void on_tier_stopped(struct daemon *daemon)
{
	daemon->state = DAEMON_CLOSED;
	if (daemon->store)
		keeper_flush(daemon);
	lane_close(daemon->read_lane);
	lane_close(daemon->write_lane);
	lane_close(daemon->bundle_lane);
	lane_close(daemon->hash_lane);
	uv_close((uv_handle_t *)&daemon->before_waiting, NULL);
	uv_close((uv_handle_t *)&daemon->ticker, NULL);
	for (size_t i = 0; i < COUNT_OF(daemon->signals); i++)
		uv_close((uv_handle_t *)&daemon->signals[i], NULL);
}

static void before_waiting(uv_prepare_t *handle)
{
	struct daemon *daemon = handle->data;

	ask_advance_all(daemon);
	if (daemon->state == DAEMON_DRAINING && list_empty(&daemon->server.clients) &&
	    !lane_pending(daemon->read_lane) && !lane_pending(daemon->write_lane) &&
	    !lane_pending(daemon->bundle_lane)) {
		daemon->state = DAEMON_FLUSHING;
		tier_stop(daemon->tier, on_tier_stopped);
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
	if (on_demand && daemon->hampered)
		return "it has inherited too low a limit; stopping";
	return NULL;
}

static void act_on(struct daemon *daemon, const struct survey *survey)
{
	const char *reason = reason_to_make_way(daemon, survey);

	if (survey->dir_is_gone) {
		log_warn("%s was deleted or replaced; stopping", daemon->place.dir);
		daemon_stop(daemon);
	} else if (reason && list_empty(&daemon->jobs)) {
		log_info("%s", reason);
		daemon_stop(daemon);
	} else {
		server_check_socket(daemon, survey->socket_inode);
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
	server_tick(daemon);
	job_tick_all(daemon);
	prefixes_tick(daemon);
	templates_tick(daemon);
	index_tick(daemon);
	keeper_tick(daemon);
	if (daemon->config.idle_timeout &&
	    now - daemon->last_busy_ms > daemon->config.idle_timeout) {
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

void daemon_stop(struct daemon *daemon)
{
	if (daemon->state != DAEMON_SERVING)
		return;
	daemon->state = DAEMON_DRAINING;
	service_notify(&daemon->service, "STOPPING=1");
	server_close(daemon);
	prefixes_close(daemon);
	templates_close(daemon);
}

static void start_handles(struct daemon *daemon)
{
	static const int stop_signals[COUNT_OF(daemon->signals)] = { SIGTERM, SIGINT, SIGHUP };
	struct sigaction inherited;

	daemon->read_lane = lane_new(&daemon->loop, 1);
	daemon->write_lane = lane_new(&daemon->loop, 1);
	daemon->bundle_lane = lane_new(&daemon->loop, 1);
	daemon->hash_lane = lane_new(&daemon->loop, 1);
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
	daemon->last_busy_ms = uv_now(&daemon->loop);
}

static int open_parts(struct daemon *daemon, struct why *why)
{
	int r = place_prepare(&daemon->place, daemon->config.dir, why);

	if (r == 0)
		r = tenancy_take(daemon, why);
	if (r == 0)
		r = templates_init(daemon, why);
	if (r == 0)
		r = upgrade_hold(&daemon->upgrade, daemon->templates.program, why);
	if (r == 0)
		r = store_open(&daemon->store, daemon->place.dir, daemon->config.max_size,
			       &daemon->counters, why);
	if (r == 0)
		r = tier_open(&daemon->tier, daemon, why);
	return r == 0 ? server_listen(daemon, why) : r;
}

int daemon_start(struct daemon *daemon, struct why *why)
{
	daemon->dir_fd = -1;
	upgrade_init(&daemon->upgrade);
	list_init(&daemon->ready);
	list_init(&daemon->jobs);
	list_init(&daemon->server.clients);
	list_init(&daemon->templates.all);
	list_init(&daemon->prefixes.ready);
	index_init(&daemon->index);
	queue_init(&daemon->queue);
	int r = uv_loop_init(&daemon->loop);
	if (r < 0)
		return why_set(why, r, "cannot make an event loop: %s", uv_strerror(r));
	start_handles(daemon);

	r = open_parts(daemon, why);
	if (r < 0) {
		if (daemon->tier)
			daemon_stop(daemon);
		else
			on_tier_stopped(daemon);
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
	table_deinit(&daemon->users, user_free);
	store_close(daemon->store);
	if (daemon->dir_fd >= 0)
		close(daemon->dir_fd);
	tier_free(daemon->tier); /* last, as closing a bundle can block */
	return uv_loop_close(&daemon->loop);
}
