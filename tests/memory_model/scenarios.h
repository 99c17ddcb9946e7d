/* The protocols that are checked. Each is set up once, in a process of its own. */
#pragma once

#include "tests/memory_model/model.h"

/* Two threads hand a block to and fro, and the collector must take their records in that order. */
const struct scenario *scenario_of_tickets(void);

/* A thread fills its lane and sleeps, and so does the collector. Neither may overtake the other, or miss a wake-up. */
const struct scenario *scenario_of_full_lane(void);

/* A lane goes on in another buffer, and a second lane takes the one that it has left, once that has been read. */
const struct scenario *scenario_of_pool(void);

/* The collector closes the recording, and one thread unmaps it while another is in its hooks. */
const struct scenario *scenario_of_detach(void);

/* A hook leaves its sender while a flow on another thread looks whether it has been abandoned. */
const struct scenario *scenario_of_abandoned_claim(void);

enum variable { NO_VARIABLE, HEAD, TAIL, WAITING, ASLEEP, CLAIM, EPOCH, POOL };

const void *scenario_variable(enum variable variable);
