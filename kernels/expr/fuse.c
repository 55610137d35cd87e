/* Puts one program inside another. The maker's last instruction rounds as storing does, so no bit changes. */
#include "kernels/expr/schedule.h"

/* Longer programs are bound by their arithmetic, and slow to compile. */
enum { MAX_FUSED_LENGTH = 256, MAX_FUSED_WEIGHT = 512, MAX_DRAFT_LENGTH = 16 * MAX_FUSED_LENGTH };

/* Appends the maker's element at `index`. */
static bool append_maker(struct builder *builder, const struct expr *maker, const struct affine *index,
                         uint16_t *result)
{
    uint16_t renamed[MAX_FUSED_LENGTH];
    unsigned first_literal = builder_add_literals(builder, maker->literals, maker->literal_count);
    for (unsigned i = 0; i < maker->length; i++) {
        const struct instruction *at = &maker->code[i];
        struct affine digit;
        if (at->opcode == OP_LOAD)
            *result = builder_read(builder, (unsigned)at->immediate, at->dtype, index);
        else if (at->opcode != OP_DIGIT)
            *result = builder_copy(builder, maker, at, renamed, first_literal);
        else if (affine_take_digit(index, array_count(&maker->type), maker->digits[at->immediate], &digit))
            *result = builder_convert(builder, builder_affine(builder, &digit), at->dtype);
        else
            return false;
        renamed[i] = *result;
    }
    return true;
}

static bool append_reader(struct builder *builder, const struct expr *reader, unsigned value,
                          const struct expr *maker, uint16_t *renamed)
{
    builder_add_literals(builder, reader->literals, reader->literal_count);
    for (unsigned i = 0; i < reader->length; i++) {
        const struct instruction *at = &reader->code[i];
        struct affine index = affine_of_digit((struct digit){1, builder->count});
        if (!instruction_reads(at) || at->immediate != value)
            renamed[i] = builder_copy(builder, reader, at, renamed, 0);
        else if ((at->opcode == OP_GATHER &&
                  !affine_of_instruction(reader->code, reader->digits, at->inputs[0], &index)) ||
                 !append_maker(builder, maker, &index, &renamed[i]))
            return false;
    }
    return !builder->overflowed;
}

bool expr_fuse(struct expr *reader, unsigned value, const struct expr *maker)
{
    if (reader->length > MAX_FUSED_LENGTH || maker->length > MAX_FUSED_LENGTH ||
        array_count(&reader->type) == 0)
        return false;
    struct builder builder;
    uint16_t renamed[MAX_FUSED_LENGTH] = {0};
    struct expr fused = {.type = reader->type, .is_truth = reader->is_truth};
    bool done = builder_start(&builder, MAX_DRAFT_LENGTH, array_count(&reader->type)) &&
                append_reader(&builder, reader, value, maker, renamed) &&
                expr_schedule(&fused, &builder, renamed[reader->length - 1], NO_TABLE) &&
                fused.length <= MAX_FUSED_LENGTH && fused.weight <= MAX_FUSED_WEIGHT;
    free(builder.code);
    expr_release(done ? reader : &fused);
    if (done)
        *reader = fused;
    return done;
}
