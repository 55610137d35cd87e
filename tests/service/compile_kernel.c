/* Compiles a kernel as the daemon does, which needs no GPU, and prints the size of its image. */
#include "kernels/expr/jit/compiler.h"

#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    struct image image;
    struct error err;
    if (jit_compile("extern \"C\" __global__ void expression(float *x) { *x = sinf(*x); }", 90, &image,
                    &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    printf("%zu\n", image.size);
    free(image.data);
    return 0;
}
