#include "analyze/fleet/exporter.h"

#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>

#include "analyze/fleet/messages.h"
#include "common/base/cleanup.h"
#include "common/base/units.h"

/* New files are opened promptly, before --keep can remove them, unless listing takes over 1/300 of the time. */
enum { DISCOVER_EVERY_MS = 500, DISCOVER_COST_FACTOR = 300, REFRESH_EVERY_MS = 15000 };
/* A service that has stopped must not seem to hold its memory for ever. */
enum { SERVE_END_MS = 60000 };
/* How long to go on pushing: when somebody waits for us to exit, and when a file has been read to its end. */
enum { SHORT_PATIENCE_MS = 3000, LONG_PATIENCE_MS = 30000 };
/* A service manager signals the collector and us together, and the collector's last chunk is worth a wait. */
enum { LAST_CHUNK_MS = 2000, CLOCK_STEP_MS = 2000 };

bool exporter_init(struct exporter *exporter, const struct export_options *options, struct error *err)
{
	*exporter = (struct exporter){ .options = options, .signal_fd = -1, .process = PROCESS_WATCH_NONE };
	exporter->feed = (struct feed){ .path = options->path,
					.run_id = options->run_id,
					.may_be_absent = options->pid,
					.labeller.by_pid = options->by_pid,
					.skips_old_parts = !options->listen_address && !options->from_start };
	return (!options->push_url || pusher_init(&exporter->pusher, options, err)) &&
	       (!options->listen_address || listener_check_address(options->listen_address, err));
}

void exporter_deinit(struct exporter *exporter)
{
	listener_destroy(exporter->listener);
	pusher_deinit(&exporter->pusher);
	feed_deinit(&exporter->feed);
	samples_deinit(&exporter->unsent);
	samples_deinit(&exporter->cumulative);
	cleanup_close(&exporter->signal_fd);
	process_watch_deinit(&exporter->process);
}

/* The cumulative figures get half of a profile's room, and what is live has the rest. */
static void hand_on_allocations(struct exporter *exporter, bool pushes)
{
	struct feed *feed = &exporter->feed;
	struct pprof_limits limits = exporter->options->limits;
	if (exporter->listener)
		exporter->cumulative_is_merged |=
			samples_accumulate(&exporter->cumulative, &feed->allocated,
					   (struct pprof_limits){ limits.samples / 2, limits.bytes / 2 }) |
			feed->has_merged_stacks;
	if (pushes) {
		samples_copy_all(&exporter->unsent, &feed->allocated);
		exporter->unsent_is_merged |=
			samples_fit(&exporter->unsent, (struct pprof_limits){ .samples = limits.samples * 8 }) |
			feed->has_merged_stacks;
	}
	samples_deinit(&feed->allocated);
	feed->has_merged_stacks = false;
}

static void discover(struct exporter *exporter)
{
	struct error ignored;
	uint64_t start_ns = monotonic_ns();
	feed_discover(&exporter->feed, &ignored);
	uint64_t affordable_ms = (monotonic_ns() - start_ns) * DISCOVER_COST_FACTOR / 1000000;
	exporter->discover_at_ms = monotonic_ms() + MAX(affordable_ms, DISCOVER_EVERY_MS);
}

/* A folder gets a new run at each restart of its service, so it has no end. */
static void note_state_of_run(struct exporter *exporter)
{
	const struct feed *feed = &exporter->feed;
	exporter->refresh_at_ms = monotonic_ms() + REFRESH_EVERY_MS;
	if (feed_is_running(feed))
		exporter->running_at_ms = monotonic_ms();
	exporter->file_has_ended =
		!exporter->listener && !exporter->options->pid && !feed->is_folder && feed_has_ended(feed);
}

static void catch_up(struct exporter *exporter)
{
	feed_refresh(&exporter->feed);
	discover(exporter);
	hand_on_allocations(exporter, exporter->options->push_url);
	note_state_of_run(exporter);
}

static void make_served_profile(void *context, struct buffer *body)
{
	struct exporter *exporter = context;
	catch_up(exporter);
	AUTO(samples_deinit) struct samples samples = { 0 }, live = { 0 };
	struct pprof_head head = { .unix_ms = unix_time_ms() };
	bool at_end = !exporter->running_at_ms || monotonic_ms() - exporter->running_at_ms < SERVE_END_MS;
	feed_add_live(&exporter->feed, at_end, &live, &head);
	samples_copy_all(&samples, &exporter->cumulative);
	head.has_merged_stacks =
		samples_add_within(&samples, &live, exporter->options->limits) | exporter->cumulative_is_merged;
	pprof_encode(body, &samples, &head, exporter->options->limits);
	free(head.comments.items);
}

/* Intervals follow one another without gaps, unless the clock has been set. */
static struct push_interval end_interval(struct exporter *exporter)
{
	uint64_t now_ms = monotonic_ms(), until_ms = unix_time_ms(),
		 from_ms = until_ms - (now_ms - exporter->pushed_ms);
	if (llabs((long long)(from_ms - exporter->pushed_unix_ms)) < CLOCK_STEP_MS)
		from_ms = MIN(exporter->pushed_unix_ms, until_ms - 1);
	exporter->pushed_ms = now_ms;
	exporter->pushed_unix_ms = until_ms;
	int64_t totals[SAMPLE_VALUES];
	samples_sum(&exporter->unsent, totals);
	return (struct push_interval){ from_ms, until_ms, totals[ALLOC_OBJECTS], totals[ALLOC_SPACE] };
}

/* Whether the run has ended, and that end has not been pushed. */
static bool take_new_end(struct exporter *exporter)
{
	const struct followed_file *last = exporter->feed.last_ended;
	const struct file_head *pushed = &exporter->pushed_end;
	if (!last || feed_is_running(&exporter->feed) ||
	    (last->head.pid == pushed->pid && last->head.unix_ms == pushed->unix_ms &&
	     strcmp(last->head.program, pushed->program) == 0))
		return false;
	exporter->pushed_end = last->head;
	return true;
}

static void push(struct exporter *exporter)
{
	catch_up(exporter);
	struct queued_profile profile = { .interval = end_interval(exporter) };
	bool at_end = take_new_end(exporter);
	if (!at_end && !feed_is_running(&exporter->feed) && !exporter->unsent.rows.count)
		return;
	struct pprof_head head = { .unix_ms = profile.interval.from_unix_ms,
				   .duration_ms = profile.interval.until_unix_ms - profile.interval.from_unix_ms };
	feed_add_live(&exporter->feed, at_end, &exporter->unsent, &head);
	head.has_merged_stacks = samples_fit(&exporter->unsent, exporter->pusher.limits) | exporter->unsent_is_merged;
	pprof_encode(&profile.body, &exporter->unsent, &head, exporter->pusher.limits);
	free(head.comments.items);
	samples_deinit(&exporter->unsent);
	exporter->unsent_is_merged = false;
	ingest_choose_name(&exporter->pusher.ingest, feed_program(&exporter->feed));
	pusher_add(&exporter->pusher, &profile);
}

/* Under nohup, a hang-up stays ignored. */
static bool catch_signals(struct exporter *exporter, struct error *err)
{
	sigset_t signals;
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	struct sigaction hang_up;
	if (sigaction(SIGHUP, NULL, &hang_up) == 0 && hang_up.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	exporter->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	return exporter->signal_fd >= 0 || fail_errno(err, "cannot wait for signals");
}

static void announce(const struct exporter *exporter, bool has_history)
{
	const struct export_options *options = exporter->options;
	if (exporter->listener)
		say("serving http://%s/debug/pprof/heap", listener_address(exporter->listener));
	if (options->push_url)
		say("following %s, for a push every %s", options->path, format_duration(options->every_ms).text);
	if (options->push_url && has_history && !options->from_start)
		say("earlier allocations are left out, since they may have been pushed before; --from-start sends them");
	if (exporter->feed.is_folder && !exporter->feed.known.count)
		say("%s holds no recordings yet", options->path);
}

/* Nothing is kept between runs of this command, so what the files hold at its start may have been pushed already. */
bool exporter_start(struct exporter *exporter, struct error *err)
{
	const struct export_options *options = exporter->options;
	if (options->pid && !process_watch_init(&exporter->process, (pid_t)options->pid) && errno != ESRCH)
		return fail_errno(err, "cannot watch process %d", (pid_t)options->pid);
	if (options->listen_address &&
	    !(exporter->listener = listener_create(options->listen_address, make_served_profile, exporter, err)))
		return false;
	if (!feed_discover(&exporter->feed, err))
		return false;
	bool has_history = exporter->feed.allocated.rows.count;
	hand_on_allocations(exporter, options->from_start);
	if (!catch_signals(exporter, err))
		return false;
	if (!options->quiet)
		announce(exporter, has_history);
	exporter->pushed_ms = monotonic_ms();
	exporter->pushed_unix_ms = unix_time_ms();
	exporter->push_at_ms = options->push_url ? exporter->pushed_ms + options->every_ms : UINT64_MAX;
	note_state_of_run(exporter);
	return true;
}

static bool is_readable(int fd)
{
	return poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
}

static bool process_has_ended(const struct exporter *exporter)
{
	return exporter->options->pid && (exporter->process.fd < 0 || process_watch_has_ended(&exporter->process));
}

static void do_what_is_due(struct exporter *exporter)
{
	uint64_t now_ms = monotonic_ms(), every_ms = exporter->options->every_ms;
	if (now_ms >= exporter->push_at_ms) {
		push(exporter);
		exporter->push_at_ms += ((monotonic_ms() - exporter->push_at_ms) / every_ms + 1) * every_ms;
	} else if (now_ms >= exporter->refresh_at_ms) {
		catch_up(exporter);
	} else if (now_ms >= exporter->discover_at_ms) {
		discover(exporter);
	}
	if (exporter->listener)
		listener_run(exporter->listener);
}

static void wait_for_work(struct exporter *exporter)
{
	uint64_t due_ms = MIN(exporter->discover_at_ms, MIN(exporter->refresh_at_ms, exporter->push_at_ms));
	uint64_t now_ms = monotonic_ms();
	int timeout_ms = (int)(due_ms - MIN(due_ms, now_ms));
	struct pollfd sources[] = { { exporter->signal_fd, POLLIN, 0 },
				    { exporter->process.fd, POLLIN, 0 },
				    { exporter->listener ? listener_fd(exporter->listener) : -1, POLLIN, 0 } };
	if (exporter->listener)
		timeout_ms = listener_timeout_ms(exporter->listener, timeout_ms);
	if (exporter->options->push_url)
		pusher_wait(&exporter->pusher, sources, ARRAY_LENGTH(sources), timeout_ms);
	else
		poll(sources, ARRAY_LENGTH(sources), timeout_ms);
}

bool exporter_run(struct exporter *exporter)
{
	while (!is_readable(exporter->signal_fd) && !process_has_ended(exporter) && !exporter->file_has_ended) {
		wait_for_work(exporter);
		do_what_is_due(exporter);
	}
	if (!exporter->options->push_url)
		return true;
	process_watch_wait(&exporter->process, LAST_CHUNK_MS);
	push(exporter);
	if (is_readable(exporter->signal_fd) || exporter->options->pid)
		pusher_drain(&exporter->pusher, SHORT_PATIENCE_MS, -1);
	else
		pusher_drain(&exporter->pusher, LONG_PATIENCE_MS, exporter->signal_fd);
	return pusher_give_up(&exporter->pusher);
}
