// Turns `level=info msg="it is up"` into `{"level":"info","msg":"it is up"}`. It is built for
// version 0.1.0 of the contract. Invalid UTF-8 is left for the host to find, which sets that line aside.

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "parser.h"

typedef const uint8_t *cursor;

// The most that a byte can grow to, as \u0000. A line also gains its braces.
enum { GROWTH = 6, BRACES = 2 };

static void *allocate(size_t count, size_t size) {
    // The bindings free no empty list.
    void *memory = count ? malloc(count * size) : NULL;
    if (count && !memory) abort();
    return memory;
}

static uint8_t *write_string(uint8_t *out, cursor at, cursor end) {
    *out++ = '"';
    for (; at < end; at++) {
        if (*at < ' ') {
            memcpy(out, "\\u00", 4);
            out[4] = '0' + (*at >> 4);
            out[5] = "0123456789abcdef"[*at & 15];
            out += 6;
        } else {
            if (*at == '"' || *at == '\\') *out++ = '\\';
            *out++ = *at;
        }
    }
    *out++ = '"';
    return out;
}

// One past the closing quote, or NULL unless a JSON string starts at `at`.
static cursor quoted_end(cursor at, cursor end) {
    for (at++; at < end && *at >= ' '; at++) {
        if (*at == '"') return at + 1;
        if (*at != '\\') continue;
        if (++at == end || !*at || !strchr("\"\\/bfnrtu", *at)) return NULL;
        for (int digits = *at == 'u' ? 4 : 0; digits > 0; digits--)
            if (++at == end || !isxdigit(*at)) return NULL;
    }
    return NULL;
}

// Appends a record and moves `*record_end`, or gives the reason to set the line aside.
static const char *parse(cursor at, cursor end, uint8_t **record_end) {
    uint8_t *out = *record_end;
    *out++ = '{';
    for (;;) {
        while (at < end && *at == ' ') at++;
        if (at == end) break;
        cursor key = at;
        while (at < end && *at != ' ' && *at != '=') at++;
        if (at == key || at == end || *at != '=') return "expected key=value";
        if (out[-1] != '{') *out++ = ',';
        out = write_string(out, key, at);
        *out++ = ':';
        cursor value = ++at;
        if (at < end && *at == '"') {
            if (!(at = quoted_end(at, end))) return "a quoted value is not valid";
            memcpy(out, value, at - value);
            out += at - value;
        } else {
            while (at < end && *at != ' ') at++;
            out = write_string(out, value, at);
        }
    }
    *out++ = '}';
    *record_end = out;
    return NULL;
}

bool exports_edgebus_plugin_parse_configure(parser_string_t *settings, exports_edgebus_plugin_parse_settings_error_t *error) {
    bool is_empty = settings->len == strlen("{}");
    parser_string_free(settings);
    if (!is_empty) {
        error->key = (parser_string_t){0};
        parser_string_dup(&error->message, "this parser has no settings");
    }
    return is_empty;
}

// The input is ours to free. The bindings free the output once the host has read it.
void exports_edgebus_plugin_parse_process(exports_edgebus_plugin_parse_chunk_t *input, exports_edgebus_plugin_parse_output_t *output) {
    size_t count = input->records.ends.len, made = 0, rejected = 0;
    uint8_t *data = allocate(GROWTH * input->records.data.len + BRACES * count, 1), *out = data;
    uint32_t *ends = allocate(count, sizeof *ends), *inputs = allocate(count, sizeof *inputs);
    edgebus_plugin_types_reject_t *rejects = allocate(count, sizeof *rejects);

    cursor line = input->records.data.ptr;
    for (uint32_t index = 0; index < count; index++) {
        cursor end = input->records.data.ptr + input->records.ends.ptr[index];
        const char *reason = parse(line, end, &out);
        if (reason) {
            rejects[rejected].index = index;
            parser_string_dup(&rejects[rejected++].reason, reason);
        } else {
            ends[made] = out - data;
            inputs[made++] = index;
        }
        line = end;
    }

    *output = (exports_edgebus_plugin_parse_output_t){
        .records = {.data = {data, out - data}, .ends = {ends, made}},
        .inputs = {inputs, made},
        .rejects = {rejects, rejected},
    };
    if (!made) free(data), free(ends), free(inputs);
    if (!rejected) free(rejects);
    exports_edgebus_plugin_parse_chunk_free(input);
}
