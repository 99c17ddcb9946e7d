/* Callers note their addresses under the lock. One thread, the dispatcher, talks to the workers. */
#include "common/symbols/symbolizer.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "common/base/cleanup.h"
#include "common/symbols/fork_server.h"
#include "common/symbols/symbol_module.h"

/* Past this, the worker that has been idle longest makes room. */
enum { WORKER_LIMIT = 48 };

/* Each holds its file open. Past this, the older half is forgotten. */
enum { UNUSED_MODULE_LIMIT = 128 };

struct symbolizer {
	pthread_mutex_t lock;
	pthread_cond_t answered;
	struct string_table identities;
	ARRAY(struct symbol_module *) modules; /* By identity. */
	ARRAY(struct symbol_module *) queue;   /* Waiting for a worker. */
	uint64_t look_ups;
	size_t unused_count;
	bool dispatching, woken, stopping;
	bool has_noted; /* Some addresses have come since the dispatcher was last woken. */
	int wake_fd;
	pthread_t dispatcher;

	/* The dispatcher's own. */
	struct fork_server server;
	struct symbol_module *served[WORKER_LIMIT];
	size_t served_count;
};

struct symbolizer *symbolizer_create(const struct symbolizer_options *options)
{
	struct symbolizer *symbolizer = must_calloc(1, sizeof *symbolizer);
	fork_server_init(&symbolizer->server, options ? options : &(struct symbolizer_options){ 0 });
	pthread_mutex_init(&symbolizer->lock, NULL);
	pthread_cond_init(&symbolizer->answered, NULL);
	symbolizer->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	return symbolizer;
}

/* Returns whether the module had to join the queue. */
static bool enqueue(struct symbolizer *symbolizer, struct symbol_module *module)
{
	if (module->queued || module->stream >= 0 || !symbol_module_is_waiting(module))
		return false;
	module->queued = true;
	*ARRAY_APPEND(&symbolizer->queue) = module;
	return true;
}

static void stop_serving(struct symbolizer *symbolizer, size_t position)
{
	symbol_module_disconnect(symbolizer->served[position]);
	symbolizer->served[position] = symbolizer->served[--symbolizer->served_count];
}

/* Workers count against the profiled program's `ulimit -u`, so they take only a small share of it. */
static size_t affordable_workers(void)
{
	struct rlimit processes = { RLIM_INFINITY, 0 };
	getrlimit(RLIMIT_NPROC, &processes);
	return MIN(2 + processes.rlim_cur / 64, WORKER_LIMIT);
}

static bool make_room(struct symbolizer *symbolizer)
{
	if (symbolizer->served_count < affordable_workers())
		return true;
	size_t oldest = WORKER_LIMIT;
	for (size_t i = 0; i < symbolizer->served_count; i++)
		if (!symbol_module_is_waiting(symbolizer->served[i]) &&
		    (oldest == WORKER_LIMIT ||
		     symbolizer->served[i]->last_asked < symbolizer->served[oldest]->last_asked))
			oldest = i;
	if (oldest == WORKER_LIMIT)
		return false;
	symbolizer->served[oldest]->was_evicted = true;
	stop_serving(symbolizer, oldest);
	return true;
}

static void start_workers(struct symbolizer *symbolizer)
{
	while (symbolizer->queue.count && make_room(symbolizer)) {
		struct symbol_module **queue = symbolizer->queue.items, *module = queue[0];
		memmove(queue, queue + 1, --symbolizer->queue.count * sizeof *queue);
		pthread_mutex_unlock(&symbolizer->lock);
		int stream = fork_server_spawn(&symbolizer->server, &module->source, module->effort == EFFORT_DWARF);
		pthread_mutex_lock(&symbolizer->lock);
		module->queued = false;
		if (stream < 0) {
			symbol_module_lower_effort(module, EFFORT_NONE, SYMBOLS_CANNOT_START);
			pthread_cond_broadcast(&symbolizer->answered);
			continue;
		}
		symbol_module_connect(module, stream);
		symbolizer->served[symbolizer->served_count++] = module;
	}
}

static void replace_dead_worker(struct symbolizer *symbolizer, size_t position)
{
	struct symbol_module *module = symbolizer->served[position];
	stop_serving(symbolizer, position);
	if (!symbol_module_is_waiting(module))
		return;
	if (module->effort == EFFORT_DWARF)
		symbol_module_lower_effort(
			module, EFFORT_SYMBOL_TABLE,
			"its debug data is damaged, so names come from its symbol table, without lines");
	else
		symbol_module_lower_effort(module, EFFORT_NONE, "its symbols could not be read");
	enqueue(symbolizer, module);
}

/* Gives up the lock while it waits. */
static void exchange_with_workers(struct symbolizer *symbolizer)
{
	size_t count = symbolizer->served_count;
	struct pollfd waits[WORKER_LIMIT + 1];
	for (size_t i = 0; i < count; i++) {
		struct symbol_module *module = symbolizer->served[i];
		symbol_module_send(module);
		waits[i] =
			(struct pollfd){ module->stream, POLLIN | (symbol_module_has_unsent(module) ? POLLOUT : 0), 0 };
	}
	waits[count] = (struct pollfd){ symbolizer->wake_fd, POLLIN, 0 };
	pthread_mutex_unlock(&symbolizer->lock);
	poll(waits, count + 1, -1);
	eventfd_t wakes;
	if (waits[count].revents)
		eventfd_read(symbolizer->wake_fd, &wakes);
	pthread_mutex_lock(&symbolizer->lock);
	if (waits[count].revents)
		symbolizer->woken = false;

	while (count--)
		if ((waits[count].revents & ~POLLOUT) && !symbol_module_receive(symbolizer->served[count]))
			replace_dead_worker(symbolizer, count);
	pthread_cond_broadcast(&symbolizer->answered);
}

static int compare_latest_first(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
	return (a < b) - (a > b);
}

static uint64_t oldest_use_to_keep(const struct symbolizer *symbolizer)
{
	AUTO_FREE uint64_t *uses = must_calloc(symbolizer->unused_count, sizeof *uses);
	for (size_t i = 0, count = 0; i < symbolizer->modules.count; i++)
		if (!symbolizer->modules.items[i]->users)
			uses[count++] = symbolizer->modules.items[i]->last_asked;
	qsort(uses, symbolizer->unused_count, sizeof *uses, compare_latest_first);
	return uses[UNUSED_MODULE_LIMIT / 2];
}

static void forget_unused_modules(struct symbolizer *symbolizer)
{
	uint64_t oldest_use = oldest_use_to_keep(symbolizer);
	AUTO(string_table_deinit) struct string_table old = symbolizer->identities;
	symbolizer->identities = (struct string_table){ 0 };
	symbolizer->modules.count = 0;
	for (size_t i = 0; i < old.strings.count; i++) {
		struct symbol_module *module = symbolizer->modules.items[i];
		if (module->users || module->queued || module->last_asked >= oldest_use) {
			string_table_intern(&symbolizer->identities, old.strings.items[i].text,
					    old.strings.items[i].length);
			symbolizer->modules.items[symbolizer->modules.count++] = module;
			continue;
		}
		for (size_t position = symbolizer->served_count; position-- > 0;)
			if (symbolizer->served[position] == module)
				stop_serving(symbolizer, position);
		symbol_module_destroy(module);
		symbolizer->unused_count--;
	}
}

static void *dispatch(void *context)
{
	struct symbolizer *symbolizer = context;
	pthread_mutex_lock(&symbolizer->lock);
	while (!symbolizer->stopping) {
		if (symbolizer->unused_count > UNUSED_MODULE_LIMIT)
			forget_unused_modules(symbolizer);
		start_workers(symbolizer);
		exchange_with_workers(symbolizer);
	}
	pthread_mutex_unlock(&symbolizer->lock);
	return NULL;
}

static bool start_dispatcher(struct symbolizer *symbolizer)
{
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	symbolizer->dispatching =
		symbolizer->wake_fd >= 0 && pthread_create(&symbolizer->dispatcher, NULL, dispatch, symbolizer) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return symbolizer->dispatching;
}

static void wake_dispatcher(struct symbolizer *symbolizer)
{
	if (!symbolizer->woken)
		eventfd_write(symbolizer->wake_fd, 1);
	symbolizer->woken = true;
	symbolizer->has_noted = false;
}

void symbolizer_destroy(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	if (symbolizer->dispatching) {
		pthread_mutex_lock(&symbolizer->lock);
		symbolizer->stopping = true;
		wake_dispatcher(symbolizer);
		pthread_mutex_unlock(&symbolizer->lock);
		pthread_join(symbolizer->dispatcher, NULL);
	}
	for (size_t i = 0; i < symbolizer->modules.count; i++)
		symbol_module_destroy(symbolizer->modules.items[i]);
	fork_server_deinit(&symbolizer->server);
	cleanup_close(&symbolizer->wake_fd);
	free(symbolizer->modules.items);
	free(symbolizer->queue.items);
	string_table_deinit(&symbolizer->identities);
	pthread_cond_destroy(&symbolizer->answered);
	pthread_mutex_destroy(&symbolizer->lock);
	free(symbolizer);
}

static bool describe_file(struct buffer *identity, int fd)
{
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0)
		return false;
	buffer_printf(identity, "%lx %lx ", status.st_dev, status.st_ino);
	if (S_ISREG(status.st_mode))
		buffer_printf(identity, "%lx %lx.%lx ", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
	return true;
}

struct symbol_module *symbolizer_add_module(struct symbolizer *symbolizer, const struct module_source *source)
{
	AUTO(buffer_deinit) struct buffer identity = { 0 };
	if (!describe_file(&identity, source->file_fd)) {
		describe_file(&identity, source->root_fd);
		buffer_append(&identity, source->path, strlen(source->path) + 1);
	}
	if (source->build_id_bytes)
		buffer_append(&identity, source->build_id, source->build_id_bytes);

	pthread_mutex_lock(&symbolizer->lock);
	uint32_t id = string_table_intern(&symbolizer->identities, identity.bytes, identity.length);
	bool is_new = id > symbolizer->modules.count;
	if (is_new)
		*ARRAY_APPEND(&symbolizer->modules) = symbol_module_create(source);
	struct symbol_module *module = symbolizer->modules.items[id - 1];
	symbolizer->unused_count -= !is_new && !module->users;
	module->users++;
	pthread_mutex_unlock(&symbolizer->lock);
	return module;
}

void symbolizer_release_module(struct symbolizer *symbolizer, struct symbol_module *module)
{
	if (!module)
		return;
	pthread_mutex_lock(&symbolizer->lock);
	if (!--module->users) {
		module->last_asked = ++symbolizer->look_ups;
		if (++symbolizer->unused_count > UNUSED_MODULE_LIMIT)
			wake_dispatcher(symbolizer);
	}
	pthread_mutex_unlock(&symbolizer->lock);
}

/* Returns the position of the answer. */
static size_t note(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address)
{
	size_t known = module->addresses.count, position = symbol_module_ask(module, address);
	if (position < known)
		return position;
	module->last_asked = ++symbolizer->look_ups;
	if (!symbolizer->dispatching && !start_dispatcher(symbolizer)) {
		symbol_module_lower_effort(module, EFFORT_NONE, SYMBOLS_CANNOT_START);
		return position;
	}
	/* A new worker reads the debug data again, so the addresses gather until one is asked for. */
	if (module->was_evicted && module->stream < 0)
		return position;
	enqueue(symbolizer, module);
	symbolizer->has_noted = true;
	return position;
}

static size_t ask(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address)
{
	size_t position = note(symbolizer, module, address);
	if ((position >= module->answers.count && enqueue(symbolizer, module)) || symbolizer->has_noted)
		wake_dispatcher(symbolizer);
	return position;
}

void symbolizer_note(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address)
{
	pthread_mutex_lock(&symbolizer->lock);
	note(symbolizer, module, address);
	pthread_mutex_unlock(&symbolizer->lock);
}

void symbolizer_prefetch_noted(struct symbolizer *symbolizer)
{
	if (!symbolizer)
		return;
	pthread_mutex_lock(&symbolizer->lock);
	if (symbolizer->has_noted)
		wake_dispatcher(symbolizer);
	pthread_mutex_unlock(&symbolizer->lock);
}

bool symbolizer_prefetch(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address)
{
	pthread_mutex_lock(&symbolizer->lock);
	size_t position = ask(symbolizer, module, address);
	bool is_answered = position < module->answers.count;
	pthread_mutex_unlock(&symbolizer->lock);
	return is_answered;
}

struct source_frames symbolizer_resolve(struct symbolizer *symbolizer, struct symbol_module *module, uint64_t address)
{
	pthread_mutex_lock(&symbolizer->lock);
	size_t position = ask(symbolizer, module, address);
	while (position >= module->answers.count)
		pthread_cond_wait(&symbolizer->answered, &symbolizer->lock);
	struct source_frames frames = module->answers.items[position];
	pthread_mutex_unlock(&symbolizer->lock);
	return frames;
}

const char *symbolizer_module_problem(struct symbolizer *symbolizer, struct symbol_module *module)
{
	pthread_mutex_lock(&symbolizer->lock);
	const char *problem = module->problem;
	pthread_mutex_unlock(&symbolizer->lock);
	return problem;
}
