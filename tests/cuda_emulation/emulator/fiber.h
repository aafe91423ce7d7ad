// Fibers: stacks of their own that take turns on one thread.
#pragma once

#include <stddef.h>

typedef struct {
    void *jump[5]; // for __builtin_setjmp
    const void *stack;
    size_t stack_size;
    void *fake_stack; // ASan's
} Fiber;

// Makes a fiber that lives for good. `body` starts at the first switch to it, and never returns.
void fiber_create(Fiber *fiber, void (*body)(void));

// The thread's own stack is a zeroed Fiber, as `from`.
void fiber_switch(Fiber *from, Fiber *to);
