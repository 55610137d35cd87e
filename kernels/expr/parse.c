#include "kernels/expr/parse.h"

#include "kernels/expr/token.h"

/* Python's, from the loosest. */
enum precedence {
    BINDS_OR,
    BINDS_AND,
    BINDS_NOT,
    BINDS_COMPARISON,
    BINDS_BIT_OR,
    BINDS_BIT_XOR,
    BINDS_BIT_AND,
    BINDS_SHIFT,
    BINDS_SUM,
    BINDS_PRODUCT,
    BINDS_SIGN,
    BINDS_POWER,
};

enum { TWO_OR_MORE = 0 };

/* An operator or a function. Each list ends with an empty entry. */
struct form {
    const char *spelling;
    enum rule rule;
    enum opcode opcode;
    enum precedence binds;
    unsigned arity;
};

static const struct form infixes[] = {
    {"+", RULE_ARITHMETIC, OP_ADD, BINDS_SUM, 2},
    {"-", RULE_ARITHMETIC, OP_SUBTRACT, BINDS_SUM, 2},
    {"*", RULE_ARITHMETIC, OP_MULTIPLY, BINDS_PRODUCT, 2},
    {"/", RULE_FLOATING, OP_DIVIDE, BINDS_PRODUCT, 2},
    {"//", RULE_ARITHMETIC, OP_FLOOR_DIVIDE, BINDS_PRODUCT, 2},
    {"%", RULE_ARITHMETIC, OP_MODULO, BINDS_PRODUCT, 2},
    {"**", RULE_POWER, OP_POWER, BINDS_POWER, 2},
    {"<", RULE_COMPARE, OP_LESS, BINDS_COMPARISON, 2},
    {"<=", RULE_COMPARE, OP_AT_MOST, BINDS_COMPARISON, 2},
    {">", RULE_COMPARE_SWAPPED, OP_LESS, BINDS_COMPARISON, 2},
    {">=", RULE_COMPARE_SWAPPED, OP_AT_MOST, BINDS_COMPARISON, 2},
    {"==", RULE_COMPARE, OP_EQUAL, BINDS_COMPARISON, 2},
    {"!=", RULE_COMPARE, OP_UNEQUAL, BINDS_COMPARISON, 2},
    {"&", RULE_BITWISE, OP_AND, BINDS_BIT_AND, 2},
    {"|", RULE_BITWISE, OP_OR, BINDS_BIT_OR, 2},
    {"^", RULE_BITWISE, OP_XOR, BINDS_BIT_XOR, 2},
    {"<<", RULE_BITWISE, OP_SHIFT_LEFT, BINDS_SHIFT, 2},
    {">>", RULE_BITWISE, OP_SHIFT_RIGHT, BINDS_SHIFT, 2},
    {"and", RULE_LOGICAL, OP_AND, BINDS_AND, 2},
    {"or", RULE_LOGICAL, OP_OR, BINDS_OR, 2},
    {0},
};

static const struct form prefixes[] = {
    {"-", RULE_ARITHMETIC, OP_NEGATE, BINDS_SIGN, 1},
    {"+", RULE_PLUS, OP_ADD, BINDS_SIGN, 1},
    {"~", RULE_INVERT, OP_XOR, BINDS_SIGN, 1},
    {"not", RULE_NOT, OP_XOR, BINDS_NOT, 1},
    {0},
};

static const struct form functions[] = {
    {"where", RULE_WHERE, OP_SELECT, .arity = 3},
    {"abs", RULE_ARITHMETIC, OP_ABS, .arity = 1},
    {"min", RULE_ARITHMETIC, OP_MIN, .arity = TWO_OR_MORE},
    {"max", RULE_ARITHMETIC, OP_MAX, .arity = TWO_OR_MORE},
    {"clip", RULE_CLIP, OP_MIN, .arity = 3},
    {"sqrt", RULE_FLOATING, OP_SQRT, .arity = 1},
    {"exp", RULE_FLOATING, OP_EXP, .arity = 1},
    {"log", RULE_FLOATING, OP_LOG, .arity = 1},
    {"sin", RULE_FLOATING, OP_SIN, .arity = 1},
    {"cos", RULE_FLOATING, OP_COS, .arity = 1},
    {"tanh", RULE_FLOATING, OP_TANH, .arity = 1},
    {"floor", RULE_ROUNDING, OP_FLOOR, .arity = 1},
    {"ceil", RULE_ROUNDING, OP_CEIL, .arity = 1},
    {"round", RULE_ROUNDING, OP_ROUND, .arity = 1},
    {"isnan", RULE_ISNAN, OP_UNEQUAL, .arity = 1},
    {0},
};

struct parser {
    struct text source;
    const struct scope *scope;
    struct token token; /* the next one not yet taken */
    struct node *nodes;
    size_t count;
    unsigned nesting;
    struct error *err;
};

static int parse_expression(struct parser *parser, enum precedence loosest);

static int advance(struct parser *parser)
{
    return token_next(&parser->token, parser->source, parser->err);
}

static bool next_is(const struct parser *parser, const char *spelling)
{
    return parser->token.text.data[0] == spelling[0] && text_is(parser->token.text, spelling);
}

static const struct form *next_form(const struct parser *parser, const struct form *forms)
{
    for (; forms->spelling; forms++)
        if (next_is(parser, forms->spelling))
            return forms;
    return NULL;
}

static int refuse_next(const struct parser *parser, const char *wanted)
{
    const struct token *token = &parser->token;
    if (token->kind == TOKEN_END)
        return error_at(parser->err, token->column, "the expression ends where %s should be", wanted);
    return error_at(parser->err, token->column, "found '%.*s' where %s should be", TEXT_ARG(token->text),
                    wanted);
}

static void add_form(struct parser *parser, const struct form *form, unsigned arity, unsigned column)
{
    parser->nodes[parser->count++] =
        (struct node){form->rule, form->opcode, arity, column, text_of(form->spelling), {0}};
}

/* Takes the token that opens a level, and the expression after it. */
static int parse_nested(struct parser *parser, enum precedence loosest)
{
    if (parser->nesting == EXPR_MAX_NESTING)
        return error_at(parser->err, parser->token.column,
                        "the nesting is deeper than %d levels; split the expression into steps",
                        EXPR_MAX_NESTING);
    parser->nesting++;
    int failed = advance(parser) || parse_expression(parser, loosest);
    parser->nesting--;
    return failed;
}

static int parse_call(struct parser *parser, const struct form *function)
{
    unsigned column = parser->token.column, arity = 0;
    if (advance(parser))
        return ERR_BAD_OP;
    if (!next_is(parser, "("))
        return refuse_next(parser, "the function's '('");
    do {
        if (parse_nested(parser, BINDS_OR))
            return ERR_BAD_OP;
        arity++;
    } while (next_is(parser, ","));
    if (!next_is(parser, ")"))
        return refuse_next(parser, "an operator, ',' or ')'");

    if (function->arity == TWO_OR_MORE && arity < 2)
        return error_at(parser->err, column, "%s takes 2 or more arguments; for a whole array's, use reduce",
                        function->spelling);
    if (function->arity != TWO_OR_MORE && arity != function->arity)
        return error_at(parser->err, column, "%s takes %u argument%s, not %u", function->spelling,
                        function->arity, function->arity == 1 ? "" : "s", arity);
    add_form(parser, function, arity, column);
    return advance(parser);
}

static int refuse_name(const struct parser *parser)
{
    const char *names[sizeof functions / sizeof functions[0]];
    char known[160];
    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++)
        names[i] = functions[i].spelling;
    scope_refuse(parser->scope, parser->token.text, parser->err);
    return error_at(parser->err, parser->token.column,
                    "%s; the other names are i, pi, inf, nan, and the functions %s", parser->err->message,
                    text_join(known, sizeof known, names));
}

static int parse_leaf(struct parser *parser)
{
    static const char *const constant_names[] = {"pi", "inf", "nan", NULL};
    static const double constants[] = {M_PI, INFINITY, NAN};
    const struct token *token = &parser->token;
    struct node node;
    int found;

    if (token->kind == TOKEN_INTEGER)
        node = (struct node){RULE_INTEGER, .integer = token->integer};
    else if (token->kind == TOKEN_REAL)
        node = (struct node){RULE_REAL, .real = token->real};
    else if ((found = scope_find(parser->scope, token->text)) >= 0)
        node = (struct node){RULE_ARRAY, .spelling = token->text, .operand = (unsigned)found};
    else if ((found = text_find(token->text, constant_names)) >= 0)
        node = (struct node){RULE_REAL, .real = constants[found]};
    else if (next_is(parser, "i"))
        node = (struct node){.rule = RULE_INDEX};
    else if (token->kind == TOKEN_WORD && !next_form(parser, infixes))
        return refuse_name(parser);
    else
        return refuse_next(parser, "a number, a name or '('");
    node.column = token->column;
    parser->nodes[parser->count++] = node;
    return advance(parser);
}

static int parse_operand(struct parser *parser, enum precedence loosest)
{
    unsigned column = parser->token.column;
    const struct form *form = next_form(parser, prefixes);
    if (form) {
        if (form->binds < loosest)
            return error_at(parser->err, column, "'%s' needs parentheses here", form->spelling);
        if (parse_nested(parser, form->binds))
            return ERR_BAD_OP;
        add_form(parser, form, 1, column);
        return 0;
    }
    if (next_is(parser, "(")) {
        if (parse_nested(parser, BINDS_OR))
            return ERR_BAD_OP;
        return next_is(parser, ")") ? advance(parser) : refuse_next(parser, "an operator or ')'");
    }
    form = next_form(parser, functions);
    return form ? parse_call(parser, form) : parse_leaf(parser);
}

/* Takes operators for as long as they bind at least as tightly as `loosest`. */
static int parse_expression(struct parser *parser, enum precedence loosest)
{
    if (parse_operand(parser, loosest))
        return ERR_BAD_OP;
    bool compared = false;
    for (const struct form *form; (form = next_form(parser, infixes)) && form->binds >= loosest;) {
        unsigned column = parser->token.column;
        if (compared && form->binds == BINDS_COMPARISON)
            return error_at(parser->err, column, "'%s' chains comparisons; write a < b and b < c",
                            form->spelling);
        compared = form->binds == BINDS_COMPARISON;
        /* Powers group from the right, and take a signed exponent. */
        if (form->binds == BINDS_POWER ? parse_nested(parser, BINDS_SIGN)
                                       : advance(parser) || parse_expression(parser, form->binds + 1))
            return ERR_BAD_OP;
        add_form(parser, form, 2, column);
    }
    return 0;
}

int expr_parse(struct text text, const struct scope *scope, struct node *nodes, size_t *count,
               struct error *err)
{
    struct parser parser = {.source = text, .scope = scope, .nodes = nodes, .err = err};
    if (advance(&parser) || parse_expression(&parser, BINDS_OR))
        return ERR_BAD_OP;
    *count = parser.count;
    return parser.token.kind == TOKEN_END ? 0 : refuse_next(&parser, "an operator or the end");
}
