/* The commands for named buffers. */
#include "client/gpuctl/batch/batch.h"
#include "client/gpuctl/monitor/all_buffers.h"

#include <inttypes.h>
#include <string.h>

enum { REFERENCE_SIZE = 4 * MAX_NAME_BYTES };

/* Names are taken with or without their @. */
static const char *bare_name(const char *name)
{
    return name + (name[0] == '@');
}

static int run_copy(const struct invocation *call, char *input, const char *output)
{
    static const struct chain no_steps;
    struct submission submission = {
        .call = call, .chain = &no_steps, .inputs = &input, .input_count = 1, .output = output};
    struct gpujob *gpu;
    int status = connect_daemon(call, 0, &gpu);
    if (status == 0)
        status = batch_run(&submission, gpu);
    gpujob_close(gpu);
    return status;
}

static int run_upload(const struct invocation *call)
{
    char reference[REFERENCE_SIZE];
    snprintf(reference, sizeof reference, "@%s", bare_name(call->operands[0]));
    return run_copy(call, call->operands[1], reference);
}

const struct command command_upload = {
    .name = "upload",
    .usage = "NAME INPUT",
    .summary = "Keep a file's array on the device, as @NAME",
    .description = "A name has 1 to 64 letters, digits, dots, dashes and underscores. The buffer is\n"
                   "yours alone, and stays until it is freed or replaced, or the daemon ends.\n",
    .examples = "gpuctl upload prices --column Price oil.csv\n"
                "gpuctl submit reduce --fn min @prices\n",
    .flags = {READ_FLAGS, JOB_FLAGS},
    .min_operands = 2,
    .max_operands = 2,
    .run = run_upload,
};

static int run_download(const struct invocation *call)
{
    char reference[REFERENCE_SIZE];
    snprintf(reference, sizeof reference, "@%s", bare_name(call->operands[0]));
    return run_copy(call, reference, flag_value(call, "output"));
}

const struct command command_download = {
    .name = "download",
    .usage = "NAME",
    .summary = "Print a named buffer, or write it to a file",
    .examples = "gpuctl download prices\n"
                "gpuctl download prices -o prices.npy\n",
    .flags = {WRITE_FLAGS, JOB_FLAGS},
    .min_operands = 1,
    .max_operands = 1,
    .run = run_download,
};

enum { FLAG_UID, FLAG_ALL };

#define UID_FLAG                                                                                             \
    {                                                                                                        \
        "uid", 0, "UID", "act on this user's buffers (root and the daemon's user only)"                      \
    }

/* Returns NULL after saying what is wrong with --uid. The caller frees the parameters. */
static struct gpujob_params *owner_params(const struct invocation *call)
{
    uint64_t uid = 0;
    if (flag_number(call, FLAG_UID, 0, UINT32_MAX, &uid))
        return NULL;
    struct gpujob_params *params = gpujob_params_new();
    if (call->values[FLAG_UID])
        gpujob_params_int(params, "uid", (int64_t)uid);
    return params;
}

static int run_free(const struct invocation *call)
{
    int status = EXIT_DONE;
    for (int i = 0; i < call->operand_count && status <= EXIT_FAILED; i++) {
        struct gpujob_params *params = owner_params(call);
        if (!params)
            return EXIT_USAGE;
        gpujob_params_string(params, "buffer", bare_name(call->operands[i]));
        int outcome = call_daemon(call, 0, "free", params, NULL);
        status = outcome ? outcome : status;
        gpujob_params_free(params);
    }
    return status;
}

const struct command command_free = {
    .name = "free",
    .usage = "NAME...",
    .summary = "Free named buffers",
    .examples = "gpuctl free prices\n",
    .flags = {UID_FLAG},
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run_free,
};

static void print_buffers(const struct gpujob_value *list)
{
    int width = (int)strlen("NAME");
    size_t count = gpujob_value_count(list);
    for (size_t i = 0; i < count; i++) {
        int length = (int)strlen(value_text(gpujob_value_at(list, i), "buffer"));
        width = length > width ? length : width;
    }
    if (count > 0)
        printf("%-*s  %-5s  %14s  %s\n", width, "NAME", "DTYPE", "BYTES", "SHAPE");
    for (size_t i = 0; i < count; i++) {
        const struct gpujob_value *buffer = gpujob_value_at(list, i);
        struct array_type type;
        value_type(buffer, &type);
        char shape_text[SHAPE_TEXT_SIZE];
        printf("%-*s  %-5s  %14" PRIu64 "  %s\n", width, value_text(buffer, "buffer"),
               value_text(buffer, "dtype"), gpujob_value_uint(gpujob_value_get(buffer, "bytes")),
               shape_format(shape_text, &type));
    }
}

static int run_buffers(const struct invocation *call)
{
    if (call->values[FLAG_ALL])
        return call->values[FLAG_UID] ? fail(EXIT_USAGE, "give --all or --uid, not both")
                                      : all_buffers_print(call);
    struct gpujob_reply *reply = NULL;
    struct gpujob_params *params = owner_params(call);
    int status = params ? call_daemon(call, 0, "buffers", params, &reply) : EXIT_USAGE;
    if (status == 0)
        print_buffers(reply->result);
    gpujob_reply_free(reply);
    gpujob_params_free(params);
    return status;
}

const struct command command_buffers = {
    .name = "buffers",
    .summary = "List your named buffers",
    .examples = "gpuctl buffers\n"
                "gpuctl buffers --all\n",
    .flags = {UID_FLAG,
              {"all", 0, NULL,
               "list every user's, and the unnamed by client (root and the daemon's user only)"}},
    .run = run_buffers,
};
