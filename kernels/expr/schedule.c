#include "kernels/expr/schedule.h"

/* One for each instruction. The last two fields are stacks, which are never longer than the code. */
struct work {
    uint16_t need;     /* values alive at once while it is computed */
    uint16_t uses;     /* by instructions not yet placed */
    uint16_t position; /* in the new code, from 1; 0 until it is placed */
    uint16_t pending, free_slot;
    bool is_data; /* depends on an array */
};

unsigned weight_of(const struct instruction *instruction, const struct instruction *code)
{
    static const uint16_t weights[OPCODE_COUNT][4] = {
        [OP_GATHER] = {2, 2},
        [OP_LIST] = {4, 4},
        [OP_LOOK_UP] = {2},
        [OP_CONVERT] = {1, 2, 2, 4},
#define OPCODE(id, function, form, dtypes, ...) [OP_##id] = {__VA_ARGS__},
#include "kernels/expr/opcodes.def"
#undef OPCODE
    };
    if (instruction->arity == 0 || instruction->is_affine)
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

static unsigned bytes_read_by(const struct instruction *read, const struct instruction *code,
                              const struct work *work)
{
    enum { SECTOR_BYTES = 32 };
    if (read->opcode == OP_GATHER && work[read->inputs[0]].is_data)
        return SECTOR_BYTES;
    bool is_fixed = read->opcode == OP_GATHER && code[read->inputs[0]].arity == 0 &&
                    code[read->inputs[0]].opcode != OP_DIGIT;
    return is_fixed ? 0 : dtype_size(read->dtype);
}

/* Keeps the digits that are used, and totals what an element costs. */
static void summarise(struct expr *expr, const struct builder *builder, struct work *work)
{
    for (unsigned i = 0; i < expr->length; i++) {
        struct instruction *at = &expr->code[i];
        *(i < expr->table_length ? &expr->table_weight : &expr->weight) += weight_of(at, expr->code);
        if (at->opcode == OP_DIGIT) {
            expr->digits[expr->digit_count] = builder->digits[at->immediate];
            at->immediate = expr->digit_count++;
        }
        for (unsigned j = 0; j < at->arity; j++)
            work[i].is_data |= work[at->inputs[j]].is_data;
        if (!instruction_reads(at))
            continue;
        unsigned bytes = i < expr->table_length ? 0 : bytes_read_by(at, expr->code, work);
        work[i].is_data = bytes > 0;
        expr->reads |= value_set_of(at->immediate);
        expr->bytes_read += bytes;
        expr->widest_read = larger(expr->widest_read, smaller(bytes, dtype_size(at->dtype)));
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

static bool allocate(struct expr *expr, const struct builder *builder, unsigned last, const struct work *work)
{
    size_t length = 0;
    for (unsigned i = 0; i <= last; i++)
        length += work[i].uses > 0;
    expr->literal_count = builder->literal_count;
    expr->code = calloc(1, length * sizeof *expr->code + builder->literal_count * sizeof *expr->literals +
                               builder->digit_count * sizeof *expr->digits);
    if (!expr->code)
        return false;
    expr->literals = (uint64_t *)(expr->code + length);
    expr->digits =
        mempcpy(expr->literals, builder->literals, builder->literal_count * sizeof *expr->literals);
    return true;
}

bool expr_schedule(struct expr *expr, const struct builder *builder, unsigned root, int entry)
{
    struct work *work = calloc(root + 1, sizeof *work);
    if (!work)
        return false;
    work[root].uses = 1;
    if (entry != NO_TABLE)
        work[entry].uses = 1;
    count_needs(builder->code, root, work);
    count_uses(builder->code, root, work);
    if (allocate(expr, builder, root, work)) {
        if (entry != NO_TABLE)
            place_all(expr, builder->code, (unsigned)entry, work);
        expr->table_length = expr->length;
        place_all(expr, builder->code, root, work);
        summarise(expr, builder, work);
    }
    free(work);
    return expr->code != NULL;
}

uint64_t expr_cost(const struct expr *expr, const struct array_type *result)
{
    /* A data-centre GPU runs about this much weight while it moves a byte. */
    const double weight_per_byte = 7;
    /* Each block fills the table, and then has about this many elements for each entry. */
    const double elements_per_entry = 16;
    double elements = (double)array_count(&expr->type);
    double moved = elements * expr->bytes_read + (double)array_bytes(result);
    double computed = elements * (expr->weight + expr->table_weight / elements_per_entry) / weight_per_byte;
    /* However few the elements, one thread's instructions run one after another. */
    unsigned weight = expr->weight + expr->table_weight;
    double waited = weight > 64 ? 8192.0 * weight : 1;
    return (uint64_t)fmin(fmax(fmax(moved, computed), waited), 0x1p60);
}
