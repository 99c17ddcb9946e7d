/* Runs a scenario's threads as coroutines, once for each series of choices. */
#pragma once

#include "tests/memory_model/model.h"

/* MODEL_NO_THREAD outside a run. */
extern int search_thread;

/* A number below `count`. All but 0 are unusual. */
unsigned search_choose(unsigned count);

/* Lets another thread run, as an unusual choice. */
void search_offer_turn(void);

/* False outside a run, and for stacks and malloc's heap, which threads must keep to themselves. */
bool search_watches(const void *address);

/* Call before a store, so that it can be undone. */
void search_save(const void *address, size_t bytes);
