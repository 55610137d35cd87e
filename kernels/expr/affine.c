#include "kernels/expr/affine.h"

/* No offset or term is larger, so that nothing here overflows. */
#define MAX_REACH ((wide_int)1 << 56)

enum { MAX_VISITED_INSTRUCTIONS = 128 };

struct affine affine_of_digit(struct digit digit)
{
    return (struct affine){.count = digit.size > 1, .terms = {{1, digit}}};
}

struct affine affine_of_axis(const struct array_type *shape, int axis)
{
    struct digit digit = {1, array_count(shape) ? shape->shape[axis] : 0};
    for (int inner = axis + 1; inner < shape->rank; inner++)
        digit.stride *= shape->shape[inner];
    return affine_of_digit(digit);
}

static bool is_within_reach(wide_int number)
{
    return number >= -MAX_REACH && number <= MAX_REACH;
}

static void remove_term(struct affine *sum, unsigned at)
{
    memmove(&sum->terms[at], &sum->terms[at + 1], (--sum->count - at) * sizeof *sum->terms);
}

static bool continues(struct term inner, struct term outer)
{
    return outer.digit.stride == inner.digit.stride * inner.digit.size &&
           outer.scale == inner.scale * (int64_t)inner.digit.size;
}

static bool add_term(struct affine *sum, wide_int scale, struct digit digit)
{
    if (scale == 0 || digit.size < 2)
        return true;
    if (!is_within_reach(scale) || !is_within_reach(scale * digit.size))
        return false;
    struct term term = {(int64_t)scale, digit};
    unsigned place = 0;
    for (unsigned i = 0; i < sum->count; i++) {
        struct term other = sum->terms[i];
        bool is_same = other.digit.stride == digit.stride && other.digit.size == digit.size;
        place += other.digit.stride < digit.stride;
        if (!is_same && !continues(other, term) && !continues(term, other))
            continue;
        remove_term(sum, i);
        struct term inner = other.digit.stride < digit.stride ? other : term;
        return is_same ? add_term(sum, scale + other.scale, digit)
                       : add_term(sum, inner.scale,
                                  (struct digit){inner.digit.stride, digit.size * other.digit.size});
    }
    if (sum->count == ARRAY_MAX_RANK)
        return false;
    memmove(&sum->terms[place + 1], &sum->terms[place], (sum->count++ - place) * sizeof term);
    sum->terms[place] = term;
    return true;
}

bool affine_add(struct affine *sum, const struct affine *part, int64_t scale)
{
    wide_int offset = sum->offset + (wide_int)scale * part->offset;
    bool fits = is_within_reach(offset);
    sum->offset = (int64_t)offset;
    for (unsigned i = 0; i < part->count && fits; i++)
        fits = add_term(sum, (wide_int)scale * part->terms[i].scale, part->terms[i].digit);
    return fits;
}

struct range affine_range(const struct affine *affine)
{
    struct range range = {affine->offset, affine->offset};
    for (const struct term *term = affine->terms; term < affine->terms + affine->count; term++)
        *(term->scale < 0 ? &range.low : &range.high) += (wide_int)term->scale * (term->digit.size - 1);
    return range;
}

bool affine_is_index(const struct affine *affine, uint64_t count)
{
    const struct term *term = affine->terms;
    return affine->offset == 0 &&
           (count <= 1 || (affine->count == 1 && term->scale == 1 && term->digit.size == count));
}

/* whole = unit * high + low, with low from 0 to unit - 1. */
static bool split(const struct affine *whole, int64_t unit, struct affine *high, struct affine *low)
{
    *high = *low = (struct affine){0};
    for (const struct term *term = whole->terms; term < whole->terms + whole->count; term++) {
        struct digit digit = term->digit;
        uint64_t steps = unit % term->scale == 0 ? (uint64_t)llabs(unit / term->scale) : 0; /* in a unit */
        bool fits;
        if (term->scale % unit == 0)
            fits = add_term(high, term->scale / unit, digit);
        else if (steps > 0 && digit.size % steps == 0)
            fits = add_term(low, term->scale, (struct digit){digit.stride, steps}) &&
                   add_term(high, term->scale < 0 ? -1 : 1,
                            (struct digit){digit.stride * steps, digit.size / steps});
        else
            fits = add_term(low, term->scale, digit);
        if (!fits)
            return false;
    }
    struct range range = affine_range(low);
    int64_t least = whole->offset + (int64_t)range.low;
    high->offset = least / unit - (least % unit < 0);
    low->offset = whole->offset - high->offset * unit;
    return low->offset + range.high < unit;
}

bool affine_take_digit(const struct affine *index, uint64_t count, struct digit digit, struct affine *result)
{
    struct affine quotient, rest;
    if (!split(index, (int64_t)digit.stride, &quotient, &rest))
        return false;
    *result = quotient;
    return digit.stride * digit.size == count || split(&quotient, (int64_t)digit.size, &rest, result);
}

struct walk {
    const struct instruction *code;
    const struct digit *digits;
    unsigned visited;
};

static bool visit(struct walk *walk, unsigned id, struct affine *result)
{
    const struct instruction *instruction = &walk->code[id];
    struct affine in[2] = {0};
    *result = (struct affine){0};
    if (walk->visited++ == MAX_VISITED_INSTRUCTIONS ||
        (instruction->dtype != DTYPE_I32 && instruction->dtype != DTYPE_I64))
        return false;

    switch (instruction->opcode) {
    case OP_NUMBER:
    case OP_CONSTANT:
        result->offset = (int64_t)instruction->immediate;
        return is_within_reach(result->offset);
    case OP_DIGIT:
        *result = affine_of_digit(walk->digits[instruction->immediate]);
        return true;
    case OP_CONVERT:
        return visit(walk, instruction->inputs[0], result);
    case OP_NEGATE:
        return visit(walk, instruction->inputs[0], in) && affine_add(result, in, -1);
    case OP_ADD:
    case OP_SUBTRACT:
        return visit(walk, instruction->inputs[0], result) && visit(walk, instruction->inputs[1], in) &&
               affine_add(result, in, instruction->opcode == OP_ADD ? 1 : -1);
    case OP_MULTIPLY:
        return visit(walk, instruction->inputs[0], &in[0]) && visit(walk, instruction->inputs[1], &in[1]) &&
               (in[0].count == 0 ? affine_add(result, &in[1], in[0].offset)
                                 : in[1].count == 0 && affine_add(result, &in[0], in[1].offset));
    default:
        return false;
    }
}

bool affine_of_instruction(const struct instruction *code, const struct digit *digits, unsigned instruction,
                           struct affine *result)
{
    return visit(&(struct walk){code, digits, 0}, instruction, result);
}
