// swapcontext makes a system call, and a kernel switches millions of times. So ucontext only sets up a stack,
// and the compiler's own setjmp does the switching.
#include "tests/cuda_emulation/emulator/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>

#include "emulation.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#else
#define __sanitizer_start_switch_fiber(...) ((void)0)
#define __sanitizer_finish_switch_fiber(...) ((void)0)
#endif

// ASan would take a jump for the end of the frames that it leaves.
#define SWITCHES __attribute__((noinline, no_sanitize("address")))

enum {
    STACK_BYTES = 128 << 10,
    GUARD_BYTES = 64 << 10, // a whole page everywhere
    STAGGER_BYTES = 1088,
};

static Fiber *leaving;
static Fiber *newest;
static void (*newest_body)(void);

SWITCHES static void jump_to(Fiber *fiber) {
    __builtin_longjmp(fiber->jump, 1);
}

SWITCHES void fiber_switch(Fiber *from, Fiber *to) {
    leaving = from;
    __sanitizer_start_switch_fiber(&from->fake_stack, to->stack, to->stack_size);
    if (!__builtin_setjmp(from->jump))
        jump_to(to);
    __sanitizer_finish_switch_fiber(from->fake_stack, &leaving->stack, &leaving->stack_size);
}

SWITCHES static void enter(void) {
    __sanitizer_finish_switch_fiber(NULL, &leaving->stack, &leaving->stack_size);
    void (*body)(void) = newest_body;
    fiber_switch(newest, leaving);
    body();
}

SWITCHES void fiber_create(Fiber *fiber, void (*body)(void)) {
    static Fiber creator;
    static size_t count;
    char *memory =
        mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t context;
    if (memory == MAP_FAILED || mprotect(memory, GUARD_BYTES, PROT_NONE) != 0 || getcontext(&context) != 0)
        emulation_fault("cannot make a fiber");
    // Stacks that all began at a page's end would compete for the same few cache lines.
    size_t size = STACK_BYTES - count++ % EMULATED_LANES * STAGGER_BYTES;
    *fiber = (Fiber){.stack = memory + GUARD_BYTES, .stack_size = size};
    context.uc_stack = (stack_t){.ss_sp = memory + GUARD_BYTES, .ss_size = size};
    makecontext(&context, enter, 0);
    newest = fiber;
    newest_body = body;
    leaving = &creator;
    __sanitizer_start_switch_fiber(&creator.fake_stack, fiber->stack, fiber->stack_size);
    if (!__builtin_setjmp(creator.jump))
        setcontext(&context);
    __sanitizer_finish_switch_fiber(creator.fake_stack, NULL, NULL);
}
