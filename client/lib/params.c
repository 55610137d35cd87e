#include "client/lib/params.h"

#include "client/lib/types.h"

#include <endian.h>

/* The widest headers, whose counts can be filled in afterwards. */
enum { TAG_ARRAY32 = 0xdd, TAG_MAP32 = 0xdf };

struct gpujob_params *gpujob_params_new(void)
{
    return calloc(1, sizeof(struct gpujob_params));
}

void gpujob_params_free(struct gpujob_params *params)
{
    if (params)
        free(params->packed.data);
    free(params);
}

/* Counts a value and writes its key. False if the value is not to be written. */
static bool start_value(struct gpujob_params *params, const char *key, msgpack_packer *packer)
{
    if (!params || params->mistake)
        return false;
    struct container *inside = params->depth ? &params->open[params->depth - 1] : NULL;
    if ((inside && inside->is_list) != !key) {
        params->mistake = key ? "a value in a list has a key; pass NULL" : "a value in a map has no key";
        return false;
    }
    if (inside)
        inside->count++;
    else
        params->pairs++;
    *packer = gj_bytes_packer(&params->packed);
    if (key)
        pack_string(packer, key);
    return true;
}

void gpujob_params_bool(struct gpujob_params *params, const char *key, bool value)
{
    msgpack_packer packer;
    if (start_value(params, key, &packer))
        pack_bool(&packer, value);
}

void gpujob_params_int(struct gpujob_params *params, const char *key, int64_t value)
{
    msgpack_packer packer;
    if (start_value(params, key, &packer))
        msgpack_pack_int64(&packer, value);
}

void gpujob_params_float(struct gpujob_params *params, const char *key, double value)
{
    msgpack_packer packer;
    if (start_value(params, key, &packer))
        msgpack_pack_double(&packer, value);
}

void gpujob_params_string(struct gpujob_params *params, const char *key, const char *value)
{
    msgpack_packer packer;
    if ((value || !key) && start_value(params, key, &packer))
        pack_string(&packer, value);
}

static void open_container(struct gpujob_params *params, const char *key, bool is_list)
{
    msgpack_packer packer;
    if (!start_value(params, key, &packer))
        return;
    if (params->depth == PARAMS_MAX_DEPTH) {
        params->mistake = "lists and maps nest deeper than 8 levels";
        return;
    }
    const uint8_t header[5] = {is_list ? TAG_ARRAY32 : TAG_MAP32};
    params->open[params->depth++] =
        (struct container){.count_at = params->packed.size + 1, .is_list = is_list};
    gj_bytes_append(&params->packed, header, sizeof header);
}

void gpujob_params_list(struct gpujob_params *params, const char *key)
{
    open_container(params, key, true);
}

void gpujob_params_map(struct gpujob_params *params, const char *key)
{
    open_container(params, key, false);
}

void gpujob_params_end(struct gpujob_params *params)
{
    if (!params || params->mistake || params->packed.failed)
        return;
    if (params->depth == 0) {
        params->mistake = "gpujob_params_end was called with no list or map open";
        return;
    }
    const struct container *ended = &params->open[--params->depth];
    uint32_t count = htobe32(ended->count);
    memcpy(params->packed.data + ended->count_at, &count, sizeof count);
}

int gj_params_check(const struct gpujob_params *params, struct error *err)
{
    if (params->packed.failed)
        return gj_out_of_memory(err);
    if (params->mistake)
        return error_set(err, ERR_BAD_REQUEST, "%s", params->mistake);
    if (params->depth > 0)
        return error_set(err, ERR_BAD_REQUEST, "a list or map is still open; call gpujob_params_end");
    return 0;
}

void gj_params_pack(struct bytes *out, const struct gpujob_params *params, size_t more_pairs)
{
    msgpack_packer packer = gj_bytes_packer(out);
    msgpack_pack_map(&packer, params->pairs + more_pairs);
    gj_bytes_append(out, params->packed.data, params->packed.size);
}
