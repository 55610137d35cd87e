#include "client/gpuctl/batch/batch.h"
#include "client/gpuctl/steps/plan.h"
#include "client/gpuctl/usage/help.h"

/* The flags whose meaning depends on their place. */
enum { FLAG_THEN, FLAG_AS, FLAG_OF, FLAG_WITH, FLAG_WITH_COLUMN, PLACED_FLAG_COUNT };

/* Whether a flag takes a value is the daemon's to say, so this is a first look, for what is needed to reach
 * it. Sets `*named` if anything may be an op. */
static int find_common_flags(struct invocation *call, bool *help, bool *named)
{
    struct arguments arguments = {.next = call->operands, .end = call->operands + call->operand_count};
    for (struct argument argument; arguments_next(&arguments, &argument);) {
        bool is_known = argument.is_flag && (flag_find(call->command->flags, &argument) >= 0 ||
                                             flag_find(common_flags, &argument) >= 0);
        *named |= !argument.is_flag;
        if (is_known && arguments_store_flag(&arguments, &argument, call, help, NULL))
            return EXIT_USAGE;
    }
    return 0;
}

static int store_flag(struct submission *submission, struct chain *chain, struct arguments *arguments,
                      const struct argument *argument, struct invocation *call, bool *help)
{
    int index = flag_find(call->command->flags, argument);
    if (index == flag_index(call->command, "column") && call->values[index])
        report("--column is given again, and the last one holds for every input; use --column a,b for "
               "several columns, or --with-column for a --with");
    if (index < 0 || index >= PLACED_FLAG_COUNT)
        return chain_store_flag(chain, arguments, argument, call, help);

    const char *value;
    if (arguments_value(arguments, argument, &call->command->flags[index], &value))
        return EXIT_USAGE;
    if (index == FLAG_WITH) {
        if (submission->with_count == MAX_INPUTS - 1)
            return fail(EXIT_USAGE, "too many --with; there are only y, z and w");
        submission->with[submission->with_count++] = value;
        return 0;
    }
    if (index == FLAG_WITH_COLUMN) {
        if (submission->with_count == 0)
            return fail(EXIT_USAGE, "--with-column must follow the --with that it is for");
        submission->with_columns[submission->with_count - 1] = value;
        return 0;
    }
    if (chain->count == 0)
        return fail(EXIT_USAGE, "--%s must follow the first op", call->command->flags[index].name);
    if (index == FLAG_THEN)
        return chain_add(chain, value);
    struct chain_step *step = &chain->steps[chain->count - 1];
    *(index == FLAG_AS ? &step->as : &step->of) = value;
    return 0;
}

static int parse_and_run(struct invocation *call, struct gpujob *gpu, const struct gpujob_value *ops)
{
    static struct chain chain; /* too large for a small stack */
    chain.ops = ops;
    struct submission submission = {.call = call, .chain = &chain, .inputs = call->operands};
    struct arguments arguments = {.next = call->operands, .end = call->operands + call->operand_count};
    bool help = false;
    for (struct argument argument; arguments_next(&arguments, &argument);) {
        if (!argument.is_flag && chain.count > 0)
            submission.inputs[submission.input_count++] = argument.text;
        else if (argument.is_flag ? store_flag(&submission, &chain, &arguments, &argument, call, &help)
                                  : chain_add(&chain, argument.text))
            return EXIT_USAGE;
    }
    if (help && chain.count > 0) {
        op_help(chain.steps[chain.count - 1].op);
        return EXIT_DONE;
    }
    if (submission.input_count == 0)
        return fail(EXIT_USAGE, "no input; name a file, a folder, @NAME, or - for stdin");
    submission.output = flag_value(call, "output");
    submission.stacks = flag_value(call, "stack");
    chain.is_exact = flag_value(call, "exact");
    chain.keeps_alpha = flag_value(call, "keep-alpha");
    if (chain_check_required(&chain))
        return EXIT_USAGE;
    int status = plan_check_chain(&chain, gpu, 1 + submission.with_count);
    return status ? status : batch_run(&submission, gpu);
}

static int run_submit(const struct invocation *unparsed)
{
    struct invocation first_look = *unparsed, call = *unparsed;
    bool help = false, named = false;
    if (find_common_flags(&first_look, &help, &named))
        return EXIT_USAGE;
    if (!named && help) {
        help_command(call.command);
        return EXIT_DONE;
    }
    if (!named)
        return fail(EXIT_USAGE, "no op; usage: gpuctl submit %s", call.command->usage);

    struct gpujob *gpu;
    struct gpujob_reply *ops = NULL;
    struct gpujob_error cause;
    int status = connect_daemon(&first_look, 0, &gpu);
    if (status == 0 && gpujob_call(gpu, "ops", NULL, &ops, &cause))
        status = report_daemon_error(NULL, &cause);
    else if (status == 0)
        status = parse_and_run(&call, gpu, ops->result);
    gpujob_reply_free(ops);
    gpujob_close(gpu);
    return status;
}

const struct command command_submit = {
    .name = "submit",
    .usage = "OP [--PARAM VALUE]... [--then OP ...]... INPUT...",
    .summary = "Run an op, or a chain of ops, on each input",
    .description = "An INPUT is a file, a folder (its files), - (stdin) or @NAME (a named buffer).\n"
                   "Files may be PNG, JPEG, TIFF, WebP, GIF, BMP, PNM, PAM, PFM, .npy, .npz, text or\n"
                   "raw, and may be gzipped.\n\n"
                   "Without -o, a single number or a result made from text or a buffer is printed,\n"
                   "one made from stdin goes to stdout, and any other is written beside its input\n"
                   "as STEM.OP.EXT.\n\n"
                   "A parameter belongs to the nearest op before it. gpuctl ops lists the ops, and\n"
                   "gpuctl submit OP --help describes one.\n",
    .examples = "gpuctl submit blur img.raw\n"
                "gpuctl submit greyscale --then blur --sigma 2 photos/*.jpg -o out/\n"
                "gpuctl submit blur --sigma 3 --then map -e '2*src - x' a.png -o sharp.png\n"
                "gpuctl submit slice --index '100:400, ::-1' a.png -o cropped-and-mirrored.png\n"
                "gpuctl submit reduce --fn mean --as m --then map -e 'src - m' a.npy\n"
                "gpuctl submit reduce --fn max --axis 0 --stack slices/ -o brightest.png\n"
                "gpuctl submit reduce -e 'x*y' a.npy --with b.npy\n"
                "gpuctl submit ansv --cmp gt --result distance --column Price oil.csv\n",
    .flags =
        {
            [FLAG_THEN] = {"then", 0, "OP", "add a step, whose x is the result of the one before"},
            [FLAG_AS] = {"as", 0, "NAME", "name the result of the nearest op before it, for later steps"},
            [FLAG_OF] = {"of", 0, "NAME",
                         "make a named array, or src, y, z or w, the x of the nearest op before it"},
            [FLAG_WITH] = {"with", 0, "INPUT", "a further array for expressions: y, then z, then w"},
            [FLAG_WITH_COLUMN] = {"with-column", 0, "NAME|N",
                                  "as --column, for the nearest --with before it"},
            {"stack", 0, NULL, "make all the inputs one array, [N,...], and one job"},
            {"exact", 0, NULL, "store only the last step in an image's dtype, and not every map"},
            {"keep-alpha", 0, NULL, "carry an image's alpha unchanged past map and greyscale"},
            WRITE_FLAGS,
            {"jobs", 'j', "N", "how many inputs to work on at once (default: the cores)"},
            READ_FLAGS,
            JOB_FLAGS,
        },
    .parses_itself = true,
    .run = run_submit,
};
