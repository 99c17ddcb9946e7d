#pragma once

#include "common/messages.h"

#define say(...) say_as("heaptrack", __VA_ARGS__)
