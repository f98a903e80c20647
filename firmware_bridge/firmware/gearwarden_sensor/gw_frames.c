#include "gw_frames.h"

#include <string.h>

enum { VERSION = 1, DESCRIPTION = 1, SAMPLES = 2, MAX_PAYLOAD = 8192 };

/* CRC-32 four bits at a time: 64 bytes of table suit a small chip. */
static const uint32_t CRC_NIBBLES[16] = {
    0x00000000, 0x1DB71064, 0x3B6E20C8, 0x26D930AC, 0x76DC4190, 0x6B6B51F4,
    0x4DB26158, 0x5005713C, 0xEDB88320, 0xF00F9344, 0xD6D6A3E8, 0xCB61B38C,
    0x9B64C2B0, 0x86D3D2D4, 0xA00AE278, 0xBDBDF21C,
};

/* With no `put`, the bytes are only measured. */
static void emit(gw_stream *stream, uint32_t value, uint8_t bytes) {
    for (; bytes; bytes--, value >>= 8) {
        const uint8_t byte = (uint8_t)value;
        uint32_t crc = stream->crc ^ byte;
        crc = (crc >> 4) ^ CRC_NIBBLES[crc & 15];
        stream->crc = (crc >> 4) ^ CRC_NIBBLES[crc & 15];
        if (stream->put) {
            stream->put(byte);
        } else {
            stream->description_bytes++;
        }
    }
}

static uint32_t bits_of(const void *four_bytes) {
    uint32_t bits;
    memcpy(&bits, four_bytes, sizeof bits);
    return bits;
}

static void emit_text(gw_stream *stream, const char *text) {
    do {
        emit(stream, (uint8_t)*text, 1);
    } while (*text++);
}

static void emit_description(gw_stream *stream) {
    const gw_description *description = stream->description;
    emit(stream, description->clock_hz, 4);
    emit(stream, description->divider, 4);
    emit(stream, description->encoding, 1);
    emit(stream, description->channel_count, 1);
    for (uint8_t i = 0; i < description->channel_count; i++) {
        const gw_channel *channel = &description->channels[i];
        emit(stream, bits_of(&channel->scale), 4);
        emit(stream, bits_of(&channel->offset), 4);
        emit_text(stream, channel->name);
        emit_text(stream, channel->unit);
    }
}

static void emit_header(gw_stream *stream, uint8_t kind, uint16_t length, uint32_t counter) {
    stream->crc = 0xFFFFFFFF;
    emit(stream, 0x47B7, 2);
    emit(stream, VERSION, 1);
    emit(stream, kind, 1);
    emit(stream, length, 2);
    emit(stream, stream->tag, 2);
    emit(stream, counter, 4);
    emit(stream, ~stream->crc, 2);
}

void gw_begin(gw_stream *stream, const gw_description *description, gw_put_byte put) {
    const gw_stream measuring = {description, 0, 0xFFFFFFFF, 0, 0, 0};
    *stream = measuring;
    emit_description(stream);
    stream->tag = (uint16_t)~stream->crc;
    stream->put = put;
}

void gw_send(gw_stream *stream, uint32_t counter, const void *samples, uint16_t rows) {
    const gw_description *description = stream->description;
    const gw_encoding encoding = description->encoding;
    const uint8_t size = encoding == GW_INT16 ? 2 : encoding == GW_INT24 ? 3 : 4;
    const uint16_t row_bytes = (uint16_t)(size * description->channel_count);
    const uint16_t most_rows = MAX_PAYLOAD / row_bytes;
    const uint8_t *next = (const uint8_t *)samples;

    while (rows) {
        const uint16_t count = rows < most_rows ? rows : most_rows;
        /* Once for each second of signal, for a receiver that joins late. */
        if (!stream->rows_to_description) {
            emit_header(stream, DESCRIPTION, stream->description_bytes, counter);
            emit_description(stream);
            emit(stream, ~stream->crc, 4);
            stream->rows_to_description = description->clock_hz / description->divider;
        }
        emit_header(stream, SAMPLES, (uint16_t)(count * row_bytes), counter);
        for (uint16_t left = (uint16_t)(count * description->channel_count); left; left--) {
            if (encoding == GW_INT16) {
                uint16_t sample;
                memcpy(&sample, next, sizeof sample);
                emit(stream, sample, 2);
                next += 2;
            } else {
                emit(stream, bits_of(next), size);
                next += 4;
            }
        }
        emit(stream, ~stream->crc, 4);
        stream->rows_to_description -=
            count < stream->rows_to_description ? count : stream->rows_to_description;
        counter += count;
        rows = (uint16_t)(rows - count);
    }
}
