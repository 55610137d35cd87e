/* The C library's heap keeps free memory while that saves page faults, and gives it back within seconds. */
#pragma once

void heap_configure(void);

/* These two act only every few seconds, so call them often, and not on the loop. */

/* For one thread at a time. */
void heap_trim(void);
/* heap_trim cannot reach the free end of another thread's arena, so each thread that takes large blocks calls
 * this between its tasks and before it ends. */
void heap_trim_own_arena(void);
