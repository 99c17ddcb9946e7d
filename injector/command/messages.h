/* heaptrack's own messages: one line each on standard error. */
#pragma once

#include "common/base/messages.h"

#define say(...) say_as("heaptrack", __VA_ARGS__)
