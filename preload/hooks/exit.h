/* Holds a process that is ending, so that the collector can take a last look at it. */
#pragma once

/* From the library's constructor. */
void exit_prepare(void);
