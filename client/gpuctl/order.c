#include "client/gpuctl/order.h"

#include "client/gpuctl/batch.h"
#include "client/gpuctl/paths.h"
#include "protocol/text.h"

#include <limits.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_THREADS = 256, COMMAND_SIZE = 2 * PATH_MAX };

const char *const priority_names[] = {"low", "normal", "high", NULL};

static int number_flag(const struct order *order, const char *name, uint64_t min, uint64_t max, uint64_t *out)
{
    int index = flag_index(order->call->command, name);
    return index < 0 ? 0 : flag_number(order->call, index, min, max, out);
}

static uint64_t core_count(void)
{
    cpu_set_t cores;
    int count = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : MAX_THREADS;
    return count < MAX_THREADS ? count : MAX_THREADS;
}

static int parse_flags(struct order *order)
{
    struct read_options *read = &order->read;
    uint64_t quality = 0, threads = core_count();
    if (number_flag(order, "quality", 1, 100, &quality) ||
        number_flag(order, "jobs", 1, MAX_THREADS, &threads) ||
        number_flag(order, "deadline-ms", 1, INT32_MAX, &order->deadline_ms) ||
        number_flag(order, "offset", 0, ARRAY_MAX_BYTES, &read->offset) ||
        number_flag(order, "stride", 1, ARRAY_MAX_BYTES, &read->stride) ||
        number_flag(order, "max-pixels", 1, ARRAY_MAX_BYTES, &read->max_pixels))
        return EXIT_USAGE;
    order->quality = (int)quality;
    order->threads = (int)threads;

    const char *priority = flag_value(order->call, "priority"), *label = flag_value(order->call, "label");
    if (priority && text_find(text_of(priority), priority_names) < 0)
        return fail(EXIT_USAGE, "--priority is \"%s\"; it must be low, normal or high", priority);
    if (label && strlen(label) > MAX_LABEL_BYTES)
        return fail(EXIT_USAGE, "--label has %zu bytes; it may have %d", strlen(label), MAX_LABEL_BYTES);

    struct error err;
    const char *size = flag_value(order->call, "size");
    read->columns = flag_value(order->call, "column");
    read->raw_format = flag_value(order->call, "format");
    if ((size && format_parse_size(size, read, &err)) || format_check_options(read, &err))
        return fail(EXIT_USAGE, "%s", err.message);
    return 0;
}

static enum output_kind output_kind_of(const char *output)
{
    struct stat info, standard;
    if (!output)
        return OUTPUT_UNNAMED;
    if (output[0] == '@')
        return OUTPUT_BUFFER;
    if (strcmp(output, "-") == 0)
        return OUTPUT_STDOUT;
    if (!*path_name(output))
        return OUTPUT_FOLDER;
    if (stat(output, &info) != 0)
        return OUTPUT_FILE;
    /* /dev/stdout leads to whatever the shell opened, which must not be replaced. */
    if (!*path_extension(output) && fstat(STDOUT_FILENO, &standard) == 0 && same_file(&info, &standard))
        return OUTPUT_STDOUT;
    return S_ISDIR(info.st_mode) ? OUTPUT_FOLDER : S_ISREG(info.st_mode) ? OUTPUT_FILE : OUTPUT_DEVICE;
}

static const char *known_extensions(char *out, size_t size)
{
    *out = '\0';
    for (int format = 0; format < FORMAT_COUNT; format++)
        append(out, size, "%s%s", format ? ", " : "", format_extension(format));
    return out;
}

static int parse_output(struct order *order)
{
    char known[160];
    const char *output = order->output, *to = flag_value(order->call, "to");
    if (output && !*output)
        return fail(EXIT_USAGE, "-o is empty; it must be a file, DIR/, @NAME or -");
    order->output_kind = output_kind_of(output);
    if (to && order->output_kind == OUTPUT_BUFFER)
        return fail(EXIT_USAGE, "--to %s does not go with -o %s: a buffer has no format", to, output);
    if (to && !format_from_extension(to + (to[0] == '.'), &order->format))
        return fail(EXIT_USAGE, "--to is \"%s\"; it must be one of %s", to,
                    known_extensions(known, sizeof known));
    order->has_format = to != NULL;
    if (!output || (order->output_kind != OUTPUT_FILE && order->output_kind != OUTPUT_DEVICE))
        return 0;

    enum file_format named;
    const char *extension = path_extension(output);
    if (format_from_extension(extension, &named)) {
        if (to && named != order->format)
            return fail(EXIT_USAGE, "--to %s disagrees with -o %s; drop one", to, output);
        order->has_format = true;
        order->format = named;
    }
    /* An extension of the user's own, such as .yuv, stands for the input's format if they share it. */
    bool inherited = *extension && strcmp(extension, path_extension(order->inputs[0])) == 0;
    if (!order->has_format && !inherited && order->output_kind == OUTPUT_FILE)
        return fail(EXIT_USAGE, "-o %s names no format; end it in / for a folder, add --to, or use one of %s",
                    output, known_extensions(known, sizeof known));
    return 0;
}

static int check_stdin_once(const struct order *order)
{
    int count = 0;
    for (int i = 0; i < order->input_count + order->with_count; i++)
        count +=
            strcmp(i < order->input_count ? order->inputs[i] : order->with[i - order->input_count], "-") == 0;
    return count > 1 ? fail(EXIT_USAGE, "- is given %d times, but stdin can be read only once", count) : 0;
}

int order_run(struct order *order, struct gpujob *gpu)
{
    if (parse_flags(order) || parse_output(order) || check_stdin_once(order))
        return EXIT_USAGE;
    return batch_run(order, gpu);
}

/* Appends a space, `prefix` and the quoted word. */
static void append_word(char line[COMMAND_SIZE], const char *prefix, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,/:@=";
    if (*word && !word[strspn(word, plain)]) {
        append(line, COMMAND_SIZE, " %s%s", prefix, word);
        return;
    }
    /* Printing escapes control characters, which only $'...' reads back. */
    char escaped[PATH_MAX];
    bool has_controls = strcmp(escape(escaped, sizeof escaped, word, strlen(word)), word) != 0;
    append(line, COMMAND_SIZE, " %s%s'", prefix, has_controls ? "$" : "");
    for (; *word; word++) {
        if (has_controls && (*word == '\'' || *word == '\\'))
            append(line, COMMAND_SIZE, "\\%c", *word);
        else
            append(line, COMMAND_SIZE, *word == '\'' ? "'\\'%c" : "%c", *word);
    }
    append(line, COMMAND_SIZE, "'");
}

static void append_flags(char line[COMMAND_SIZE], const struct flag *flags, const char *const *values)
{
    for (int i = 0; flags[i].name; i++) {
        if (!values[i] || strcmp(flags[i].name, "size") == 0 || strcmp(flags[i].name, "format") == 0)
            continue;
        append_word(line, "--", flags[i].name);
        if (flags[i].value)
            append_word(line, "", values[i]);
    }
}

void order_suggest(const struct order *order, const char *input, const char *flags)
{
    const struct invocation *call = order->call;
    char line[COMMAND_SIZE] = "  gpuctl";
    append_word(line, "", call->command->name);
    if (order->chain->count == 0)
        append_word(line, "", call->operands[0]);
    for (int i = 0; i < order->chain->count; i++) {
        const struct chain_step *step = &order->chain->steps[i];
        append_word(line, i ? "--then " : "", step->name);
        append_flags(line, step->params.flags, step->values);
    }
    append(line, sizeof line, " %s", flags);
    append_word(line, input[0] == '-' && input[1] ? "./" : "", input);
    for (int i = 0; i < order->with_count; i++)
        append_word(line, "--with ", order->with[i]);
    append_flags(line, call->command->flags, call->values);
    if (call->socket)
        append_word(line, "--socket ", call->socket);
    report_plain(line);
}
