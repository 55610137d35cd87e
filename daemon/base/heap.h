/* The C library's heap keeps free memory while that saves page faults, and gives it back within seconds. */
#pragma once

void heap_configure(void);

/* Call about once a second, on one thread at a time, and not on the loop. */
void heap_trim(void);

/* heap_trim cannot reach the free end of another thread's arena, so each thread that takes large blocks calls
 * this between its tasks and before it ends. It acts once a second at most. */
void heap_trim_own_arena(void);
