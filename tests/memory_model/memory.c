#include "tests/memory_model/memory.h"

#include <stdlib.h>
#include <string.h>

#include "common/base/macros.h"
#include "tests/memory_model/races.h"
#include "tests/memory_model/search.h"

enum { MAX_VARIABLES = 256, MAX_STORES = 64 };

/* What a thread knows. It cannot read a store that is older than one that it knows of. */
struct view {
	uint32_t before[MODEL_THREADS]; /* Each thread's latest step that happens before. */
	/* From sequentially consistent fences: what came before earlier ones, and the step of its own latest. */
	uint32_t fenced[MODEL_THREADS], consistent_step;
};

struct store {
	uint64_t value;
	struct view released;
	bool is_update; /* Nothing can come between it and the previous store. */
	/* The first step at which each thread made or read it, and the first that was sequentially consistent. */
	uint32_t touched[MODEL_THREADS], consistent_step;
};

/* Its stores are in their modification order, and memory holds the last. */
static struct variable {
	void *address;
	size_t bytes, count;
	struct store stores[MAX_STORES];
} variables[MAX_VARIABLES];

static struct {
	struct {
		struct view view;
		struct view released;   /* At its latest release fence. */
		struct view acquirable; /* By its next acquire fence. */
	} threads[MODEL_THREADS];
	uint32_t step, fenced[MODEL_THREADS];
	size_t variable_count;
} run;

static struct {
	enum model_operation operation;
	const void *variable;
	memory_order order;
} weakened;

void model_weaken(enum model_operation operation, const void *variable, memory_order order)
{
	weakened.operation = operation;
	weakened.variable = variable;
	weakened.order = order;
}

static memory_order order_in_force(enum model_operation operation, const void *variable, memory_order order)
{
	return weakened.operation == operation && weakened.variable == variable ? weakened.order : order;
}

static bool acquires(memory_order order)
{
	return order != memory_order_relaxed && order != memory_order_release;
}

static bool releases(memory_order order)
{
	return order == memory_order_release || order == memory_order_acq_rel || order == memory_order_seq_cst;
}

void memory_reset(void)
{
	memset(&run, 0, sizeof run);
	races_reset();
}

static void join(struct view *view, const struct view *other)
{
	for (int i = 0; i < MODEL_THREADS; i++) {
		view->before[i] = MAX(view->before[i], other->before[i]);
		view->fenced[i] = MAX(view->fenced[i], other->fenced[i]);
	}
	view->consistent_step = MAX(view->consistent_step, other->consistent_step);
}

static struct view *own_view(void)
{
	return &run.threads[search_thread].view;
}

static const uint32_t *take_step(void)
{
	own_view()->before[search_thread] = ++run.step;
	return own_view()->before;
}

/* A sequentially consistent operation comes after all earlier ones, and after what preceded such fences. */
static void catch_up(struct view *view)
{
	memcpy(view->fenced, run.fenced, sizeof run.fenced);
	view->consistent_step = run.step;
}

void memory_access(const void *address, size_t bytes, bool writes)
{
	if (!search_watches(address))
		return;
	races_note(address, bytes, writes ? ACCESS_WRITES : 0, take_step());
	if (writes)
		search_save(address, bytes);
}

void memory_give_back(const void *address, size_t bytes, bool unmaps)
{
	races_note_giving_back(address, bytes, unmaps, take_step());
}

static uint64_t value_at(const void *address, size_t bytes)
{
	uint64_t value = 0;
	memcpy(&value, address, bytes);
	return value;
}

static struct variable *begin_atomic(const void *address, size_t bytes)
{
	search_offer_turn();
	take_step();
	struct variable *variable = variables;
	while (variable < variables + run.variable_count && variable->address != address)
		variable++;
	bool is_new = variable == variables + run.variable_count;
	if ((run.variable_count += is_new) == MAX_VARIABLES)
		abort();
	/* A plain store that does not race hides all earlier ones. */
	if (is_new || variable->stores[variable->count - 1].value != value_at(address, bytes)) {
		variable->address = (void *)address;
		variable->bytes = bytes;
		variable->count = 1;
		variable->stores[0] = (struct store){ .value = value_at(address, bytes) };
	}
	return variable;
}

static bool is_known(const struct store *store, const struct view *view)
{
	for (int i = 0; i < MODEL_THREADS; i++)
		if (store->touched[i] && store->touched[i] <= MAX(view->before[i], view->fenced[i]))
			return true;
	return store->consistent_step && store->consistent_step <= view->consistent_step;
}

static bool changes(const struct update *update, uint64_t value)
{
	return update && (update->type != UPDATE_IF_EQUAL || value == update->expected);
}

/* The store that an operation reads, or directly follows. The latest is the usual choice. */
static size_t choose_store(const struct variable *variable, memory_order order, const struct update *update)
{
	struct view view = *own_view();
	if (order == memory_order_seq_cst)
		catch_up(&view);
	size_t possible[MAX_STORES] = { variable->count - 1 };
	unsigned count = 1;
	for (size_t i = variable->count - 1; i && !is_known(&variable->stores[i], &view); i--)
		if (!variable->stores[i].is_update || !changes(update, variable->stores[i - 1].value))
			possible[count++] = i - 1;
	return possible[search_choose(count)];
}

static void touch(const struct variable *variable, struct store *store, unsigned kind, memory_order order)
{
	store->touched[search_thread] = store->touched[search_thread] ?: run.step;
	if (order == memory_order_seq_cst && !store->consistent_step)
		store->consistent_step = run.step;
	races_note(variable->address, variable->bytes, kind | ACCESS_IS_ATOMIC, own_view()->before);
}

static uint64_t read_store(struct variable *variable, size_t index, memory_order order)
{
	struct store *store = &variable->stores[index];
	join(acquires(order) ? own_view() : &run.threads[search_thread].acquirable, &store->released);
	touch(variable, store, 0, order);
	return store->value;
}

static void add_store(struct variable *variable, size_t previous, uint64_t value, memory_order order, bool is_update)
{
	if (variable->count == MAX_STORES)
		model_fail("a thread never ends");
	struct store *store = &variable->stores[previous + 1];
	memmove(store + 1, store, (variable->count++ - previous - 1) * sizeof *store);
	*store = (struct store){ value_at(&value, variable->bytes),
				 releases(order) ? *own_view() : run.threads[search_thread].released,
				 .is_update = is_update };
	if (is_update)
		join(&store->released, &store[-1].released);
	touch(variable, store, ACCESS_WRITES, order);
	search_save(variable->address, variable->bytes);
	memcpy(variable->address, &variable->stores[variable->count - 1].value, variable->bytes);
}

uint64_t memory_load(const void *address, size_t bytes, memory_order order)
{
	if (!search_watches(address))
		return value_at(address, bytes);
	order = order_in_force(MODEL_LOAD, address, order);
	struct variable *variable = begin_atomic(address, bytes);
	return read_store(variable, choose_store(variable, order, NULL), order);
}

void memory_store(void *address, size_t bytes, uint64_t value, memory_order order)
{
	if (!search_watches(address)) {
		memcpy(address, &value, bytes);
		return;
	}
	order = order_in_force(MODEL_STORE, address, order);
	struct variable *variable = begin_atomic(address, bytes);
	add_store(variable, choose_store(variable, order, &(struct update){ .type = UPDATE_EXCHANGE }), value, order,
		  false);
}

static uint64_t updated(uint64_t value, const struct update *update)
{
	switch (update->type) {
	case UPDATE_ADD:
		return value + update->operand;
	case UPDATE_AND:
		return value & update->operand;
	case UPDATE_OR:
		return value | update->operand;
	default:
		return changes(update, value) ? update->operand : value;
	}
}

uint64_t memory_update(void *address, size_t bytes, struct update update)
{
	if (!search_watches(address)) {
		uint64_t old = value_at(address, bytes);
		memcpy(address, &(uint64_t){ updated(old, &update) }, bytes);
		return old;
	}
	memory_order order = order_in_force(MODEL_UPDATE, address, update.order);
	struct variable *variable = begin_atomic(address, bytes);
	size_t index = choose_store(variable, order, &update);
	if (!changes(&update, variable->stores[index].value))
		return read_store(variable, index, update.failure_order);
	uint64_t old = read_store(variable, index, order);
	add_store(variable, index, updated(old, &update), order, true);
	return old;
}

void memory_fence(memory_order order)
{
	if (search_thread == MODEL_NO_THREAD)
		return;
	order = order_in_force(MODEL_FENCE, NULL, order);
	take_step();
	if (acquires(order))
		join(own_view(), &run.threads[search_thread].acquirable);
	if (order == memory_order_seq_cst) {
		for (int i = 0; i < MODEL_THREADS; i++)
			run.fenced[i] = MAX(run.fenced[i], own_view()->before[i]);
		catch_up(own_view());
	}
	if (releases(order))
		run.threads[search_thread].released = *own_view();
}
