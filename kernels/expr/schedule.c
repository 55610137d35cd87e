#include "kernels/expr/schedule.h"

#include <stdlib.h>

/* One for each instruction. The last two fields are stacks, which are never longer than the code. */
struct work {
    uint16_t need;     /* values alive at once while it is computed */
    uint16_t uses;     /* by instructions not yet placed */
    uint16_t position; /* in the new code, from 1; 0 until it is placed */
    uint16_t pending, free_slot;
};

static unsigned weight_of(const struct instruction *instruction, const struct instruction *code)
{
    static const uint16_t weights[OPCODE_COUNT][4] = {
        [OP_CONVERT] = {1, 2, 2, 4},
#define OPCODE(id, function, form, dtypes, ...) [OP_##id] = {__VA_ARGS__},
#include "kernels/expr/opcodes.def"
#undef OPCODE
    };
    if (instruction->arity == 0)
        return 0;
    enum dtype dtype = code[instruction->inputs[0]].dtype;
    return weights[instruction->opcode][2 * dtype_is_float(dtype) + (dtype_size(dtype) == 8)];
}

/* Ershov numbers: of inputs with equal needs, each is held while the next is computed. */
static void count_needs(const struct instruction *code, unsigned root, struct work *work)
{
    for (unsigned i = 0; i <= root; i++) {
        work[i].need = 1;
        for (unsigned j = 0; j < code[i].arity; j++) {
            unsigned own = work[code[i].inputs[j]].need, need = own;
            for (unsigned k = 0; k < code[i].arity; k++)
                need += k != j && work[code[i].inputs[k]].need >= own;
            if (need > work[i].need)
                work[i].need = need;
        }
    }
}

static void count_uses(const struct instruction *code, unsigned root, struct work *work)
{
    work[root].uses = 1;
    for (unsigned i = root + 1; i-- > 0;)
        for (unsigned j = 0; work[i].uses && j < code[i].arity; j++)
            work[code[i].inputs[j]].uses++;
}

/* Of those not yet placed; -1 if there is none. */
static int neediest_input(const struct instruction *instruction, const struct work *work)
{
    int chosen = -1;
    for (unsigned j = 0; j < instruction->arity; j++) {
        int input = instruction->inputs[j];
        if (!work[input].position && (chosen < 0 || work[input].need > work[chosen].need))
            chosen = input;
    }
    return chosen;
}

/* Moves the first numbers out of the code, and totals what an element costs. */
static void summarise(struct expr *expr)
{
    unsigned numbers = 0;
    for (struct instruction *at = expr->code; at < expr->code + expr->length; at++) {
        if (at->opcode == OP_LOAD || at->opcode == OP_SCALAR)
            expr->reads |= value_set_of(at->immediate);
        expr->weight += weight_of(at, expr->code);
        if (at->opcode == OP_NUMBER && numbers == EXPR_MAX_NUMBERS) {
            at->opcode = OP_CONSTANT;
        } else if (at->opcode == OP_NUMBER) {
            expr->numbers[numbers] = at->immediate;
            at->immediate = numbers++;
        } else if (at->opcode == OP_LOAD) {
            unsigned size = dtype_size(at->dtype);
            expr->bytes_read += size;
            expr->widest_read = size > expr->widest_read ? size : expr->widest_read;
        }
    }
}

static void place_all(struct expr *expr, const struct instruction *code, unsigned root, struct work *work)
{
    unsigned pending = 0, free_slots = 0;
    for (work[pending++].pending = root; pending > 0;) {
        unsigned top = work[pending - 1].pending;
        int input = neediest_input(&code[top], work);
        if (input >= 0) {
            work[pending++].pending = input;
            continue;
        }
        /* It takes a slot before its inputs give theirs up, so that it overlaps none of them. */
        struct instruction placed = code[top];
        placed.slot = free_slots ? work[--free_slots].free_slot : expr->slots++;
        for (unsigned j = 0; j < placed.arity; j++) {
            struct work *used = &work[placed.inputs[j]];
            placed.inputs[j] = used->position - 1;
            if (--used->uses == 0)
                work[free_slots++].free_slot = expr->code[placed.inputs[j]].slot;
        }
        expr->code[expr->length++] = placed;
        work[top].position = expr->length;
        pending--;
    }
}

bool expr_schedule(struct expr *expr, const struct instruction *code, unsigned root)
{
    struct work *work = calloc(root + 1, sizeof *work);
    expr->code = work ? calloc(root + 1, sizeof *expr->code) : NULL;
    if (expr->code) {
        count_needs(code, root, work);
        count_uses(code, root, work);
        place_all(expr, code, root, work);
        summarise(expr);
    }
    free(work);
    return expr->code != NULL;
}
