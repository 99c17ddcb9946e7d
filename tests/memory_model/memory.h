/* C11's rules for what an access may see, and for which accesses race. Each event of a run has a step, counted from 1.
 * The order of the steps also serves as the one order of all sequentially consistent operations. */
#pragma once

#include "tests/memory_model/model.h"

void memory_reset(void);

void memory_access(const void *address, size_t bytes, bool writes);

/* It races as a store does. After an unmapping, any access to the range fails. */
void memory_give_back(const void *address, size_t bytes, bool unmaps);

uint64_t memory_load(const void *address, size_t bytes, memory_order order);
void memory_store(void *address, size_t bytes, uint64_t value, memory_order order);
void memory_fence(memory_order order);

struct update {
	enum { UPDATE_EXCHANGE, UPDATE_ADD, UPDATE_AND, UPDATE_OR, UPDATE_IF_EQUAL } type;
	uint64_t operand;
	memory_order order;
	uint64_t expected; /* These two are for UPDATE_IF_EQUAL. */
	memory_order failure_order;
};

/* Returns the value that it read. */
uint64_t memory_update(void *address, size_t bytes, struct update update);
