#include "kernels/expr/kernel.h"

#include "kernels/expr/range.h"

#ifdef GPUJOB_HAVE_CUDA
#include "kernels/expr/jit/memory_cache.h"
#endif

/* A tile can reach past the end of the array, by less than twice its size. */
enum { MAX_NARROW_COUNT = 1 << 30 };

static unsigned add_word(struct expr_kernel *kernel, uint64_t word)
{
    kernel->words[kernel->key->word_count] = word;
    return kernel->key->word_count++;
}

/* As struct Divisor reads them. */
static void add_divisor(struct expr_kernel *kernel, uint64_t divisor)
{
    unsigned shift = divisor > 1 ? 64 - (unsigned)__builtin_clzll(divisor - 1) : 0;
    wide_int power = (wide_int)1 << ((kernel->key->is_wide ? 63 : 31) + shift);
    add_word(kernel, divisor << 8 | shift);
    add_word(kernel, (uint64_t)((power + divisor - 1) / divisor));
}

static uint64_t add_digit(struct expr_kernel *kernel, struct digit digit)
{
    uint64_t cycle = digit.stride * digit.size, immediate = 0;
    struct digit_code code;
    memset(&code, 0, sizeof code);
    code.first_word = kernel->key->word_count;
    code.wraps = cycle < array_count(&kernel->expr.type);
    code.stride = digit.stride <= kernel->tiling.period ? digit.stride : 0;
    code.size = code.wraps && cycle <= kernel->tiling.period ? digit.size : 0;
    add_divisor(kernel, digit.stride);
    add_divisor(kernel, digit.size);
    memcpy(&immediate, &code, sizeof code);
    return immediate;
}

static void move_out_arguments(struct expr_kernel *kernel)
{
    struct instruction *code = kernel->key->code, *end = code + kernel->key->length;
    uint8_t places[MAX_JOB_VALUES] = {0}; /* from 1 */
    for (struct instruction *at = code; at < end; at++) {
        if (instruction_reads(at) && !places[at->immediate])
            places[at->immediate] = 1 + add_word(kernel, at->immediate);
        if (instruction_reads(at))
            at->immediate = places[at->immediate] - 1;
    }
    kernel->array_count = kernel->key->word_count;

    unsigned numbers = 0;
    for (struct instruction *at = code; at < end; at++) {
        if (at->opcode == OP_DIGIT)
            at->immediate = add_digit(kernel, kernel->expr.digits[at->immediate]);
        else if (at->opcode == OP_NUMBER && numbers++ < MAX_NUMBER_WORDS)
            at->immediate = add_word(kernel, at->immediate);
        else if (at->opcode == OP_NUMBER)
            at->opcode = OP_CONSTANT;
    }
}

int expr_kernel_prepare(struct expr_kernel *kernel, struct tiling_wishes wishes, struct error *err)
{
    const struct expr *expr = &kernel->expr;
    size_t bytes = sizeof *kernel->key + expr_host_bytes(expr);
    size_t most_words = smaller(expr->length + expr->digit_count * DIGIT_WORDS, MAX_WORDS);
    struct kernel_key *key = kernel->key = calloc(1, bytes + most_words * sizeof *kernel->words);
    if (!key)
        return error_plan_memory(err);
    kernel->words = (uint64_t *)((char *)key + bytes);
    memcpy(key->code, expr->code, expr_host_bytes(expr));
    struct tiling tiling = kernel->tiling = tiling_choose(expr, key->code, wishes);

    key->bytes = bytes;
    key->period = tiling.period, key->width = tiling.width, key->unroll = tiling.unroll,
    key->rows = tiling.rows;
    key->length = expr->length, key->literal_count = expr->literal_count;
    key->table_length = expr->table_length, key->table_entries = expr->table_entries;
    key->weight = expr->weight + expr->table_weight;
    key->is_wide = array_count(&expr->type) > MAX_NARROW_COUNT;
    move_out_arguments(kernel);
    return 0;
}

void expr_kernel_set_loop(struct expr_kernel *kernel, const struct kernel_loop *loop, uint64_t cost)
{
    kernel->key->loop = loop;
    kernel->key->item_count =
        cost <= SMALL_STEP_COST ? smaller(MAX_ARGUMENT_BYTES / kernel_item_bytes(kernel->key), MAX_BATCH) : 1;
}

void expr_step_release(struct step *step)
{
    struct expr_kernel *kernel = step->plan;
#ifdef GPUJOB_HAVE_CUDA
    if (kernel->held)
        cached_kernel_release(kernel->held);
#endif
    free(kernel->key);
    expr_release(&kernel->expr);
}
