/* Netpbm: PBM, PGM and PPM in ASCII (P1 to P3) and binary (P4 to P6), PAM (P7) and PFM (Pf, PF). */
#include "client/gpuctl/formats/samples.h"
#include "client/gpuctl/formats/text/decimal.h"

#include <ctype.h>
#include <math.h>

struct pnm {
    struct reading *reading;
    const uint8_t *at, *end;
    char kind; /* the letter after P */
    struct image image;
    uint64_t maxval;
    bool bilevel;    /* a PAM's 0 and 1 stand for black and white */
    bool big_endian; /* of a PFM */
};

static void skip_line(struct pnm *pnm)
{
    while (pnm->at < pnm->end && *pnm->at != '\n' && *pnm->at != '\r')
        pnm->at++;
}

static void skip_spaces_and_comments(struct pnm *pnm)
{
    while (pnm->at < pnm->end && (isspace(*pnm->at) || *pnm->at == '#')) {
        if (*pnm->at++ == '#')
            skip_line(pnm);
    }
}

static struct text take_word(struct pnm *pnm)
{
    skip_spaces_and_comments(pnm);
    const uint8_t *start = pnm->at;
    while (pnm->at < pnm->end && !isspace(*pnm->at) && *pnm->at != '#')
        pnm->at++;
    return (struct text){(const char *)start, pnm->at - start};
}

static int bad_word(const struct pnm *pnm, struct text word, const char *what, const char *expected)
{
    char text[QUOTED_SIZE];
    const char *format = format_name(pnm->reading->out->origin.format);
    if (word.size == 0)
        return bad_file(pnm->reading->err, "the %s file is truncated: %s is missing", format, what);
    return bad_file(pnm->reading->err, "the %s file is corrupt: %s is %s, not %s", format, what,
                    quoted(text, word), expected);
}

static bool parse_whole(struct text word, uint64_t highest, uint64_t *value)
{
    *value = 0;
    for (size_t i = 0; i < word.size; i++) {
        if (!isdigit((uint8_t)word.data[i]) || (*value = *value * 10 + (word.data[i] - '0')) > highest)
            return false;
    }
    return word.size > 0;
}

static int take_size(struct pnm *pnm, const char *what, uint64_t *value)
{
    struct text word = take_word(pnm);
    return parse_whole(word, UINT32_MAX, value) && *value > 0 ? 0
                                                              : bad_word(pnm, word, what, "1 to 4294967295");
}

static int take_maxval(struct pnm *pnm)
{
    struct text word = take_word(pnm);
    if (!parse_whole(word, UINT16_MAX, &pnm->maxval) || pnm->maxval == 0)
        return bad_word(pnm, word, "the maxval", "1 to 65535");
    pnm->image.dtype = pnm->maxval > UINT8_MAX ? DTYPE_U16 : DTYPE_U8;
    return 0;
}

static int take_scale(struct pnm *pnm)
{
    struct text word = take_word(pnm);
    struct decimal scale;
    if (!decimal_parse(word, '.', &scale) || !isfinite(scale.value) || scale.value == 0)
        return bad_word(pnm, word, "the scale", "a number other than 0");
    if (fabs(scale.value) != 1)
        note(&pnm->reading->out->notes, "the PFM scale of %g not applied", fabs(scale.value));
    pnm->big_endian = scale.value > 0;
    pnm->image.dtype = DTYPE_F32;
    return 0;
}

static int parse_pam_header(struct pnm *pnm)
{
    struct text key;
    while (!text_is(key = take_word(pnm), "ENDHDR")) {
        int code = 0;
        if (text_is(key, "WIDTH")) {
            code = take_size(pnm, "the width", &pnm->image.width);
        } else if (text_is(key, "HEIGHT")) {
            code = take_size(pnm, "the height", &pnm->image.height);
        } else if (text_is(key, "DEPTH")) {
            code = take_size(pnm, "the depth", &pnm->image.channels);
        } else if (text_is(key, "MAXVAL")) {
            code = take_maxval(pnm);
        } else if (text_is(key, "TUPLTYPE")) {
            const uint8_t *start = pnm->at;
            skip_line(pnm);
            pnm->bilevel = memmem(start, pnm->at - start, "BLACKANDWHITE", 13) != NULL;
        } else {
            code = bad_word(pnm, key, "a header key", "WIDTH, HEIGHT, DEPTH, MAXVAL, TUPLTYPE or ENDHDR");
        }
        if (code)
            return code;
    }
    if (!pnm->image.width || !pnm->image.height || !pnm->image.channels || !pnm->maxval)
        return bad_file(pnm->reading->err, "the PAM header lacks one of WIDTH, HEIGHT, DEPTH and MAXVAL");
    pnm->bilevel &= pnm->maxval == 1;
    return 0;
}

static int parse_header(struct pnm *pnm, enum file_format format)
{
    if (format == FORMAT_PAM)
        return parse_pam_header(pnm);
    pnm->image.channels = format == FORMAT_PPM || pnm->kind == 'F' ? 3 : 1;
    int code = take_size(pnm, "the width", &pnm->image.width);
    if (code == 0)
        code = take_size(pnm, "the height", &pnm->image.height);
    if (code || format == FORMAT_PBM)
        return code;
    return format == FORMAT_PFM ? take_scale(pnm) : take_maxval(pnm);
}

static int read_ascii(struct pnm *pnm, size_t count, void *samples)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t value;
        if (pnm->kind == '1') { /* bits need no spaces between them */
            skip_spaces_and_comments(pnm);
            struct text bit = {(const char *)pnm->at, pnm->at < pnm->end};
            if (!parse_whole(bit, 1, &value))
                return bad_word(pnm, bit, "a pixel", "0 or 1");
            pnm->at++;
            value = value ? 0 : UINT8_MAX;
        } else {
            struct text word = take_word(pnm);
            if (!parse_whole(word, pnm->maxval, &value))
                return bad_word(pnm, word, "a sample", "0 to the maxval");
        }
        if (pnm->image.dtype == DTYPE_U8)
            ((uint8_t *)samples)[i] = value;
        else
            ((uint16_t *)samples)[i] = value;
    }
    return 0;
}

static void read_bits(const struct pnm *pnm, uint8_t *samples)
{
    size_t row_bytes = (pnm->image.width + 7) / 8;
    for (size_t y = 0; y < pnm->image.height; y++)
        for (size_t x = 0; x < pnm->image.width; x++)
            *samples++ = pnm->at[y * row_bytes + x / 8] << x % 8 & 0x80 ? 0 : UINT8_MAX;
}

static int read_binary(const struct pnm *pnm, size_t count, void *samples)
{
    const struct image *image = &pnm->image;
    if (pnm->kind == '4') {
        read_bits(pnm, samples);
        return 0;
    }
    if (image->dtype == DTYPE_F32) {
        enum { BOTTOM_ROW_FIRST = 4 };
        copy_upright(samples, pnm->at, image, BOTTOM_ROW_FIRST);
        if (pnm->big_endian)
            swap_bytes(samples, samples, count, sizeof(float));
        return 0;
    }
    swap_bytes(samples, pnm->at, count, dtype_size(image->dtype));
    unsigned greatest = greatest_sample(samples, count, image->dtype);
    if (greatest > pnm->maxval)
        return bad_file(pnm->reading->err,
                        "the %s file is corrupt: a sample is %u, above the maxval of %" PRIu64,
                        format_name(pnm->reading->out->origin.format), greatest, pnm->maxval);
    for (size_t i = 0; pnm->bilevel && i < count; i++)
        ((uint8_t *)samples)[i] *= UINT8_MAX;
    return 0;
}

/* One space ends a binary header; a text-mode program may have made it two. */
static void skip_end_of_header(struct pnm *pnm, size_t raster_bytes)
{
    if (pnm->at < pnm->end && *pnm->at == '#')
        skip_line(pnm);
    if ((size_t)(pnm->end - pnm->at) == raster_bytes + 2 && memcmp(pnm->at, "\r\n", 2) == 0)
        pnm->at++;
    if (pnm->at < pnm->end)
        pnm->at++;
}

static enum file_format format_of_kind(char kind)
{
    if (kind == 'f' || kind == 'F')
        return FORMAT_PFM;
    return kind == '7' ? FORMAT_PAM : FORMAT_PBM + (kind - '1') % 3;
}

/* "P1" could also head a column of text, so the next word must fit too. */
bool starts_as_pnm(const uint8_t *data, size_t size)
{
    if (size < 4 || data[0] != 'P' || !data[1] || !strchr("1234567fF", data[1]))
        return false;
    size_t at = 2;
    while (at < size && isspace(data[at]))
        at++;
    if (at == size || data[at] == '#')
        return at < size;
    return at > 2 && (data[1] == '7' ? isupper(data[at]) : isdigit(data[at]));
}

int read_pnm(struct reading *reading)
{
    struct pnm pnm = {.reading = reading,
                      .at = reading->data + 2,
                      .end = reading->data + reading->size,
                      .kind = (char)reading->data[1],
                      .image = {.dtype = DTYPE_U8, .pages = 1}};
    enum file_format format = reading->out->origin.format = format_of_kind(pnm.kind);
    int code = parse_header(&pnm, format);
    struct array_type type = array_of_image(&pnm.image);
    if (code || (code = array_check(&type, reading->err)))
        return code;

    bool ascii = pnm.kind <= '3';
    size_t count = array_count(&type);
    size_t needed = ascii             ? count
                    : pnm.kind == '4' ? (pnm.image.width + 7) / 8 * pnm.image.height
                                      : array_bytes(&type);
    if (!ascii)
        skip_end_of_header(&pnm, needed);
    if (needed > (size_t)(pnm.end - pnm.at))
        return bad_file(reading->err,
                        "the %s file is truncated: %" PRIu64 "x%" PRIu64
                        " needs %zu bytes, and %td are there",
                        format_name(format), pnm.image.width, pnm.image.height, needed, pnm.end - pnm.at);

    if (!ascii && pnm.maxval == UINT8_MAX)
        reading_in_place(reading, &type, pnm.at - reading->data);
    else if ((code = reading_allocate(reading, &type)) ||
             (code = ascii ? read_ascii(&pnm, count, reading->canvas)
                           : read_binary(&pnm, count, reading->canvas)))
        return code;
    if (!pnm.bilevel)
        reading->out->origin.full_scale = (double)pnm.maxval;

    pnm.at += ascii ? 0 : needed;
    skip_spaces_and_comments(&pnm);
    if (pnm.at < pnm.end)
        note(&reading->out->notes, "%td bytes after the first image ignored", pnm.end - pnm.at);
    return 0;
}
