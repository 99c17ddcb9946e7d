#pragma once

#include "injector/command/session.h"

/* What was recorded, what still is, and the next command to type. */
void summary_print(const struct session *session);
