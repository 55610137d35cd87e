#include "tests/fuzz/round_trip.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void require(bool condition, const char *detail)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", detail);
        abort();
    }
}

static void *allocate(void *context, size_t bytes, struct error *err)
{
    void **memory = context;
    require(!*memory, "a second allocation");
    if (bytes > 64 << 20) {
        error_format(err, ERR_NO_MEMORY, "too large to fuzz");
        return NULL;
    }
    return *memory = malloc(bytes);
}

static void require_printable(const char *message)
{
    for (const char *c = message; *c; c++)
        require((uint8_t)*c >= ' ' && *c != 0x7f, message);
}

/* Text keeps neither dtypes nor NaNs' bits, so it is compared as it is printed. */
static bool same_samples(const struct decoded *a, const struct decoded *b, bool as_text)
{
    if (!as_text)
        return a->type.dtype == b->type.dtype && memcmp(a->samples, b->samples, array_bytes(&a->type)) == 0;
    for (uint64_t i = 0; i < array_count(&a->type); i++) {
        char first[NUMBER_TEXT_SIZE], second[NUMBER_TEXT_SIZE];
        format_number(first, a->type.dtype, (const char *)a->samples + i * dtype_size(a->type.dtype));
        format_number(second, b->type.dtype, (const char *)b->samples + i * dtype_size(b->type.dtype));
        if (strcmp(first, second) != 0 && strcmp(first, "-0") != 0)
            return false;
    }
    return true;
}

static void round_trip(const struct decoded *first, enum file_format format)
{
    size_t bytes = array_bytes(&first->type);
    void *aligned = memcpy(malloc(bytes + 1), first->samples, bytes), *memory = NULL;
    struct array_type flat = {first->type.dtype, 1, {array_count(&first->type)}};
    struct write_options options = {.format = format, .origin = &first->origin};
    struct notes notes = {0};
    struct error err = {0};
    int fd = memfd_create("written", 0);
    require(
        format_write(fd, &options, format_is_text(format) ? &flat : &first->type, aligned, &notes, &err) == 0,
        err.message);

    struct file_bytes file = {.size = lseek(fd, 0, SEEK_CUR)};
    uint8_t *written = malloc(file.size);
    require(pread(fd, written, file.size, 0) == (ssize_t)file.size, "pread");
    file.data = written;
    struct decoded second;
    require(format_read(&file, &(struct read_options){0}, &(struct sample_allocator){allocate, &memory},
                        &second, &err) == 0,
            err.message);
    require(array_count(&second.type) == flat.shape[0], "the count changed");
    require(same_samples(first, &second, format_is_text(format)), "the samples changed");
    decoded_release(&second);
    close(fd);
    free(written);
    free(memory);
    free(aligned);
}

void read_and_round_trip(const uint8_t *data, size_t size, const char *name,
                         const struct read_options *options, enum file_format format)
{
    void *memory = NULL;
    struct decoded decoded;
    struct error err = {0};
    int code = format_read(&(struct file_bytes){name, data, size}, options,
                           &(struct sample_allocator){allocate, &memory}, &decoded, &err);
    require_printable(code ? err.message : decoded.notes.text);
    if (code == 0 && format_holds(format, &decoded.type) &&
        format_is_text(format) == format_is_text(decoded.origin.format))
        round_trip(&decoded, format);
    decoded_release(&decoded);
    free(memory);
}
