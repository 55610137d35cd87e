/* The first bytes choose the dtypes and the goal, and the rest is an expression. One that is accepted is run
 * and turned into source; one that is refused must say where. */
#include "kernels/expr/kernel.h"

#include <stdio.h>
#include <stdlib.h>

enum { CHOICES = 3, ELEMENTS = 6 };

static void run(struct expr_kernel *kernel)
{
    static const uint64_t words[ELEMENTS] = {UINT64_C(1) << 63,  UINT64_MAX,         0,
                                             0x7fc0000080000000, 0x4000000040ff7f01, INT64_MAX};
    static const struct kernel_loop loop = {"header", "function", "parameter"};
    const void *operands[OPERAND_COUNT] = {words, words, words, words};
    size_t count = array_count(&kernel->expr.type);
    void *values = malloc(count * dtype_size(expr_dtype(&kernel->expr)));
    expr_evaluate(&kernel->expr, operands, 0, count, values);
    free(values);
    kernel->loop = &loop;
    kernel->tiling = expr_tiling(&kernel->expr, 0, 64);
    free(expr_generate(kernel));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < CHOICES)
        return 0;
    struct array_type x = {data[0] % C_DTYPE_COUNT, 1, {ELEMENTS}}, src = {DTYPE_U8, 1, {ELEMENTS - 1}};
    struct array_type y = {data[1] % C_DTYPE_COUNT, 1, {ELEMENTS}},
                      z = {.dtype = data[1] / 16 % C_DTYPE_COUNT};
    const struct array_type *operands[OPERAND_COUNT] = {&x, &src, &y, &z};
    struct expr_goal goal = {data[2] % 4, data[2] / 4 % C_DTYPE_COUNT};
    struct text text = {(const char *)data + CHOICES, size - CHOICES};

    struct expr_kernel kernel = {0};
    struct error err;
    static const char prefix[] = "expr, column ";
    if (expr_plan(&kernel.expr, text, operands, goal, &err) == 0) {
        run(&kernel);
    } else if (err.code != ERR_BAD_OP || strncmp(err.message, prefix, strlen(prefix)) != 0 ||
               strtoul(err.message + strlen(prefix), NULL, 10) - 1 > text.size) {
        fprintf(stderr, "%s\n", err.message);
        abort();
    }
    expr_release(&kernel.expr);
    return 0;
}
