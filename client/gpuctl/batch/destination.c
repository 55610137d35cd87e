#include "client/gpuctl/batch/destination.h"

#include "client/gpuctl/base/paths.h"

#include <unistd.h>

bool destination_stem(char out[PATH_MAX], const struct submission *submission, const struct item *item)
{
    const char *input = item->input, *output = submission->output;
    *out = '\0';
    if (submission->output_kind == OUTPUT_FOLDER) {
        append(out, PATH_MAX, "%s%s", output, *path_name(output) ? "/" : "");
        if (names_buffer(input))
            append(out, PATH_MAX, "%s", input + 1);
        else
            append(out, PATH_MAX, "%.*s", input_stem_length(input_title(input)),
                   path_name(input_title(input)));
    } else if (submission->output_kind == OUTPUT_UNNAMED && !item->is_stream && !names_buffer(input)) {
        append(out, PATH_MAX, "%.*s.%s", path_folder_length(input) + input_stem_length(input), input,
               submission->chain->steps[submission->chain->count - 1].name);
    }
    return *out;
}

/* Picks the format of a result that takes after its input, and returns the extension to go with it. The
 * input's own is kept, and followed, unless it would misname the result. */
static const char *inherit_format(struct destination *destination, const char *extension,
                                  const struct origin *origin, const struct array_type *result)
{
    enum file_format named;
    bool same_family = origin && format_from_extension(extension, &named) &&
                       ((format_is_image(named) && format_is_image(origin->format)) ||
                        (format_is_text(named) && format_is_text(origin->format)));
    if (same_family && format_holds(named, result)) {
        destination->format = named;
        return extension;
    }
    if (origin && format_holds(origin->format, result)) {
        destination->format = origin->format;
        return same_family || !*extension || origin->is_read_only ? format_extension(origin->format)
                                                                  : extension;
    }
    destination->format = FORMAT_NPY;
    destination->fell_back = origin != NULL;
    return format_extension(FORMAT_NPY);
}

static int choose_named(struct destination *destination, const struct submission *submission,
                        const struct origin *origin, struct error *err)
{
    destination->kind = TO_FILE;
    if (!submission->has_format && !origin)
        return error_set(err, ERR_BAD_REQUEST, "a buffer has no format for %s to keep; add --to",
                         submission->output);
    if (!submission->has_format && origin->is_read_only)
        return error_set(err, ERR_BAD_REQUEST, "the format of %s is read but not written; use .%s",
                         submission->output, format_extension(origin->format));
    destination->format = submission->has_format ? submission->format : origin->format;
    append(destination->path, PATH_MAX, "%s", submission->output);
    return 0;
}

static int choose(struct destination *destination, const struct submission *submission,
                  const struct item *item, const struct origin *origin, const struct array_type *result,
                  struct error *err)
{
    if (submission->output_kind == OUTPUT_FILE)
        return choose_named(destination, submission, origin, err);

    bool printed = submission->output_kind != OUTPUT_FOLDER &&
                   (result->rank == 0 || !origin || format_is_text(origin->format));
    const char *extension = "";
    if (submission->has_format) {
        destination->format = submission->format;
        extension = flag_value(submission->call, "to");
        printed &= format_is_text(submission->format);
    } else if (printed) {
        destination->format = FORMAT_TEXT;
    } else {
        extension = inherit_format(destination, path_extension(item->input), origin, result);
    }

    if (!printed && destination_stem(destination->path, submission, item)) {
        destination->kind = TO_FILE;
        append(destination->path, PATH_MAX, "%s%s", extension[0] == '.' ? "" : ".", extension);
        return 0;
    }
    destination->kind = TO_STREAM;
    if (submission->output_kind == OUTPUT_DEVICE)
        append(destination->path, PATH_MAX, "%s", submission->output);
    else if (!format_is_text(destination->format) && isatty(STDOUT_FILENO))
        return error_set(err, ERR_BAD_REQUEST,
                         "the result is %s, and stdout is a terminal; add -o FILE or --to txt",
                         format_name(destination->format));
    return 0;
}

int destination_choose(struct destination *destination, const struct submission *submission,
                       const struct item *item, const struct origin *origin, const struct array_type *result,
                       struct error *err)
{
    *destination = (struct destination){.kind = TO_BUFFER};
    if (submission->output_kind == OUTPUT_BUFFER)
        return 0;
    if (choose(destination, submission, item, origin, result, err))
        return err->code;
    if (strlen(destination->path) == PATH_MAX - 1)
        return error_set(err, ERR_IO, "the result's path would be over %d bytes long", PATH_MAX - 2);
    return format_accepts(destination->format, result, err);
}
