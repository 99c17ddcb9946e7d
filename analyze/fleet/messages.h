/* Messages from heaptrack-export to its user. */
#pragma once

#include "common/base/messages.h"

#define say(...) say_as("heaptrack-export", __VA_ARGS__)
