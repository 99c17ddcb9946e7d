/* musl has no backtrace(). The tests' programs use it only to describe their own crashes. */
#pragma once

#define backtrace(addresses, count) ((void)(addresses))
#define backtrace_symbols_fd(addresses, count, fd) ((void)(addresses))
