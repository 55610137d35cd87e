#include "tests/unit/expr_reference.h"

#include <math.h>
#include <stdio.h>

__extension__ typedef __int128 wide;

enum sort { TRUTH, I64, U64, REAL };

/* Infix operators come first, with Python's precedence. */
// clang-format off
enum what {
    OR, AND, LT, LE, GT, GE, EQ, NE, BIT_OR, BIT_XOR, BIT_AND, SHL, SHR, ADD, SUB, MUL, DIV, FLOOR_DIV, MOD, POW,
    NOT, NEG, INVERT, WHERE, CLIP, MIN, MAX, ABS, SQRT, FLOOR, CEIL, ROUND, ISNAN, INPUT, INDEX, LITERAL
};
static const struct { const char *text; int arity, binds; } spellings[] = {
    {"or", 2, 1}, {"and", 2, 2}, {"<", 2, 4}, {"<=", 2, 4}, {">", 2, 4}, {">=", 2, 4}, {"==", 2, 4}, {"!=", 2, 4},
    {"|", 2, 5}, {"^", 2, 6}, {"&", 2, 7}, {"<<", 2, 8}, {">>", 2, 8}, {"+", 2, 9}, {"-", 2, 9}, {"*", 2, 10},
    {"/", 2, 10}, {"//", 2, 10}, {"%", 2, 10}, {"**", 2, 12}, {"not ", 1, 3}, {"-", 1, 11}, {"~", 1, 11},
    {"where", 3, 13}, {"clip", 3, 13}, {"min", 2, 13}, {"max", 2, 13}, {"abs", 1, 13}, {"sqrt", 1, 13},
    {"floor", 1, 13}, {"ceil", 1, 13}, {"round", 1, 13}, {"isnan", 1, 13}, {"", 0, 13}, {"i", 0, 13}, {"", 0, 13},
};
// clang-format on

struct tree {
    enum what what;
    enum sort sort;
    int input;
    long double literal;
    const struct tree *children[3];
};

struct forest {
    struct tree trees[256];
    size_t count;
    const struct array *inputs;
    bool f64;
};

static enum sort higher(enum sort a, enum sort b)
{
    return a > b ? a : b;
}

static struct tree leaf(const struct forest *forest, bool integral)
{
    static const long double integers[] = {0,  1,  2,   3,    7,     31,      32,
                                           63, 64, 255, 1000, 65536, 0x1p31L, 0x1p63L - 1};
    static const double reals[] = {0.0, 0.5, 0.1, 2.5, 3.0, 1e10, 1e-30, INFINITY, NAN};
    int input = (int)random_below(CASE_INPUTS + 2) % CASE_INPUTS;
    enum dtype dtype = forest->inputs[input].type.dtype;
    uint64_t roll = random_below(40);
    if (roll < 24 && !(integral && dtype_is_float(dtype)))
        return (struct tree){INPUT,
                             dtype_is_float(dtype) ? REAL
                             : dtype == DTYPE_U64  ? U64
                                                   : I64,
                             .input = input};
    if (roll == 24)
        return (struct tree){INDEX, .sort = I64};
    if (roll < 29 && !integral)
        return (struct tree){LITERAL, REAL, .literal = reals[random_below(sizeof reals / sizeof reals[0])]};
    return (struct tree){LITERAL, I64,
                         .literal = integers[random_below(sizeof integers / sizeof integers[0])]};
}

static const struct tree *plant(struct forest *forest, struct tree tree)
{
    forest->trees[forest->count] = tree;
    return &forest->trees[forest->count++];
}

/* With `integral`, it gives no float. */
static const struct tree *grow(struct forest *forest, int depth, bool integral)
{
    enum what what = (enum what)random_below(INPUT);
    if (depth == 0 || (integral && (what == DIV || what == SQRT)))
        return plant(forest, leaf(forest, integral));
    bool logical = what <= NE || what == NOT || what == ISNAN;
    bool of_bits = (what >= BIT_OR && what <= BIT_AND) || what == INVERT;
    bool needs_integers = of_bits || what == SHL || what == SHR || (integral && !logical);
    struct tree tree = {what, .sort = of_bits ? TRUTH : I64};
    for (int i = 0; i < spellings[what].arity; i++) {
        if (what == POW && i == 1) {
            long double power = random_below(tree.sort == REAL ? 3 : 20);
            tree.children[i] = plant(forest, (struct tree){LITERAL, I64, .literal = power});
        } else {
            tree.children[i] = grow(forest, random_below(4) ? depth - 1 : 0, needs_integers);
        }
        if (what != WHERE || i > 0)
            tree.sort = higher(tree.sort, tree.children[i]->sort);
    }
    tree.sort = logical ? TRUTH : what == DIV || what == SQRT ? REAL : tree.sort;
    return plant(forest, tree);
}

/* Writes only the parentheses that are needed. */
static void print(FILE *out, const struct tree *tree, int loosest)
{
    const char *text = spellings[tree->what].text;
    int binds = spellings[tree->what].binds;
    if (binds < loosest) {
        fputc('(', out);
        print(out, tree, 0);
        fputc(')', out);
    } else if (tree->what == LITERAL) {
        fprintf(out, tree->sort == REAL ? "%.17Le" : "%.0Lf", tree->literal);
    } else if (tree->what >= INPUT) {
        fputc(tree->what == INDEX ? 'i' : "xyz"[tree->input], out);
    } else if (tree->what < NOT) {
        print(out, tree->children[0], binds + (tree->what == POW || (tree->what >= LT && tree->what <= NE)));
        fprintf(out, " %s ", text);
        print(out, tree->children[1], binds + 1);
    } else if (tree->what < WHERE) {
        fputs(text, out);
        print(out, tree->children[0], binds);
    } else {
        for (int i = 0; i < spellings[tree->what].arity; i++) {
            fprintf(out, "%s%s", i ? "," : text, i ? " " : "(");
            print(out, tree->children[i], 0);
        }
        fputc(')', out);
    }
}

static long double rounded(const struct forest *forest, long double value)
{
    return forest->f64 ? (double)value : (float)value;
}

static wide wrapped(wide value, enum sort sort)
{
    return sort == U64 ? (wide)(uint64_t)value : (wide)(int64_t)value;
}

static wide on_integers(enum what what, wide a, wide b, wide c)
{
    wide quotient = b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
    uint64_t power = 1;
    for (wide k = 0; what == POW && k < b; k++)
        power *= (uint64_t)a;
    bool all_out = b < 0 || b > 63;
    wide raised = a > b ? a : b;
    // clang-format off
    switch (what) {
    case BIT_OR: return a | b;
    case BIT_XOR: return a ^ b;
    case BIT_AND: return a & b;
    case SHL: return all_out ? 0 : (uint64_t)a << b;
    case SHR: return a >> (all_out ? 64 : b);
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return (uint64_t)a * (uint64_t)b;
    case FLOOR_DIV: return quotient;
    case MOD: return b == 0 ? 0 : a - quotient * b;
    case POW: return power;
    case NEG: return -a;
    case INVERT: return ~a;
    case CLIP: return raised < c ? raised : c;
    case MIN: return a < b ? a : b;
    case MAX: return raised;
    case ABS: return a < 0 ? -a : a;
    default: return a;
    }
    // clang-format on
}

/* Rounding these operations to f64 and then to f32 is the same as rounding them once. */
static double floor_quotient(const struct forest *forest, double a, double b)
{
    if (b == 0)
        return a / b;
    double rest = fmod(a, b), quotient = rounded(forest, (double)rounded(forest, a - rest) / b);
    if (rest != 0 && !signbit(rest) != !signbit(b))
        quotient = rounded(forest, quotient - 1);
    if (quotient == 0)
        return !signbit(a) != !signbit(b) ? -0.0 : 0.0;
    return quotient - floor(quotient) > 0.5 ? ceil(quotient) : floor(quotient);
}

static double on_reals(const struct forest *forest, enum what what, double a, double b, double c)
{
    double rest = what == MOD ? fmod(a, b) : 0;
    // clang-format off
    switch (what) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case FLOOR_DIV: return floor_quotient(forest, a, b);
    case MOD: return rest == 0 ? copysign(0, b) : !signbit(rest) != !signbit(b) ? rest + b : rest;
    case POW: return b == 0 ? 1 : b == 1 ? a : a * a;
    case NEG: return -a;
    case CLIP: return on_reals(forest, MIN, on_reals(forest, MAX, a, b, 0), c, 0);
    case MIN: return isnan(b) || b < a ? b : a;
    case MAX: return isnan(b) || b > a ? b : a;
    case ABS: return fabs(a);
    case SQRT: return sqrt(a);
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    default: return nearbyint(a);
    }
    // clang-format on
}

static bool holds(enum what what, long double a, long double b)
{
    const bool outcomes[] = {a != 0 || b != 0, a != 0 && b != 0, (a < b), a <= b,
                             (a > b),          a >= b,           a == b,  a != b};
    return what == NOT ? a == 0 : what == ISNAN ? isnan(a) : outcomes[what];
}

static long double evaluate(const struct forest *forest, const struct tree *tree, uint64_t index)
{
    enum what what = tree->what;
    if (what >= INPUT) {
        const struct array *input = &forest->inputs[tree->input];
        long double value = what == INPUT ? array_get(input, input->type.rank ? index : 0) : tree->literal;
        return what == INDEX ? index : tree->sort == REAL ? rounded(forest, value) : value;
    }
    long double in[3] = {0};
    bool in_floats = tree->sort == REAL;
    for (int i = 0; i < spellings[what].arity; i++) {
        in[i] = evaluate(forest, tree->children[i], index);
        in_floats |= what != WHERE && tree->children[i]->sort == REAL;
    }
    for (int i = 0; in_floats && i < 3; i++)
        in[i] = rounded(forest, in[i]);
    if (what <= NE || what == NOT || what == ISNAN)
        return holds(what, in[0], in[1]);
    if (what == WHERE) {
        long double chosen = in[in[0] != 0 ? 1 : 2];
        return in_floats ? chosen : (long double)wrapped((wide)chosen, tree->sort);
    }
    if (in_floats)
        return rounded(forest, on_reals(forest, what, (double)in[0], (double)in[1], (double)in[2]));
    wide value = on_integers(what, wrapped((wide)in[0], tree->sort), wrapped((wide)in[1], tree->sort),
                             wrapped((wide)in[2], tree->sort));
    return (long double)(tree->sort == TRUTH ? value & 1 : wrapped(value, tree->sort));
}

/* Settles the dtype of floats. False unless x or y is named, which gives the result their shape. */
static bool survey(struct forest *forest)
{
    bool shaped = false;
    for (const struct tree *tree = forest->trees; tree < forest->trees + forest->count; tree++) {
        const struct array_type *type = &forest->inputs[tree->input].type;
        bool counts = tree->what == INPUT && type->rank > 0;
        shaped |= counts;
        forest->f64 |=
            tree->what == INDEX || (counts && type->dtype >= DTYPE_U32 && type->dtype != DTYPE_F32);
    }
    return shaped;
}

struct expr_case expr_case_random(int rank, const uint64_t *shape)
{
    struct expr_case made;
    for (int i = 0; i < CASE_INPUTS; i++)
        made.inputs[i] = array_awkward((enum dtype)random_below(C_DTYPE_COUNT), i < 2 ? rank : 0, shape);
    struct forest forest;
    const struct tree *root;
    do {
        forest.count = 0, forest.inputs = made.inputs, forest.f64 = false;
        root = grow(&forest, 1 + (int)random_below(4), false);
    } while (!survey(&forest));

    FILE *out = fmemopen(made.text, sizeof made.text, "w");
    print(out, root, 0);
    assert_int_equal(fclose(out), 0);
    const enum dtype dtypes[] = {DTYPE_U8, DTYPE_I64, DTYPE_U64, forest.f64 ? DTYPE_F64 : DTYPE_F32};
    made.expected = array_new(dtypes[root->sort], rank, shape);
    for (uint64_t i = 0; i < array_count(&made.expected.type); i++)
        array_set(&made.expected, i, evaluate(&forest, root, i));
    return made;
}

void expr_case_free(struct expr_case *expr_case)
{
    for (int i = 0; i < CASE_INPUTS; i++)
        array_free(&expr_case->inputs[i]);
    array_free(&expr_case->expected);
}
