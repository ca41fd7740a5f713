/* heap.h - settings of the C library's allocator. They hold for the whole process. */
#ifndef LOCKSTEP_HEAP_H
#define LOCKSTEP_HEAP_H

/* Or else each message's buffers would come from the kernel anew, and go back to it. */
void heap__keep_freed_buffers(void);
/* Gives the kernel what is free, for when a thread's rare and large job is done. */
void heap__return_freed(void);

#endif
