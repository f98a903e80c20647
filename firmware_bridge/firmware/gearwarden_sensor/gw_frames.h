/* The frame encoder of docs/protocol.md. C99, no heap, no buffer, either byte order. */
#ifndef GW_FRAMES_H
#define GW_FRAMES_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Samples are passed as int16_t, int32_t, int32_t and float in turn. */
typedef enum { GW_INT16 = 1, GW_INT24 = 2, GW_INT32 = 3, GW_FLOAT32 = 4 } gw_encoding;

typedef struct {
    const char *name; /* UTF-8, up to 255 bytes, as is the unit */
    const char *unit;
    float scale; /* value = sample * scale + offset */
    float offset;
} gw_channel;

typedef struct {
    uint32_t clock_hz; /* the real sample rate is clock_hz / divider */
    uint32_t divider;
    gw_encoding encoding;
    uint8_t channel_count;
    const gw_channel *channels;
} gw_description;

typedef void (*gw_put_byte)(uint8_t byte);

/* Its fields are private. */
typedef struct {
    const gw_description *description;
    gw_put_byte put;
    uint32_t crc;
    uint32_t rows_to_description;
    uint16_t description_bytes;
    uint16_t tag;
} gw_stream;

/* Call at start, and again after changing the description, which must outlive the stream. */
void gw_begin(gw_stream *stream, const gw_description *description, gw_put_byte put);

/* Send `rows` samples of every channel, interleaved. `counter` is the number of the first row:
 * count every tick of the sample clock, also those whose samples had to be dropped.
 * Call it from the main loop, not from an interrupt. */
void gw_send(gw_stream *stream, uint32_t counter, const void *samples, uint16_t rows);

#ifdef __cplusplus
}
#endif

#endif
