// Takes libFuzzer's place in other builds: gives the target each frame of standard input, and prints their
// count.
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/target.h"

int main(void) {
    int count = 0;
    for (uint8_t head[2]; fread(head, 1, sizeof head, stdin) == sizeof head; count++) {
        size_t size = head[0] | (size_t)head[1] << 8;
        uint8_t *input = malloc(size ? size : 1);
        if (!input || fread(input, 1, size, stdin) != size)
            abort();
        LLVMFuzzerTestOneInput(input, size);
        free(input);
    }
    printf("%d\n", count);
    return EXIT_SUCCESS;
}
