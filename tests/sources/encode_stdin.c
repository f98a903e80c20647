/* Encodes three channels of samples from standard input, in the encoding given by number. */
#include <stdio.h>
#include <stdlib.h>

#include "gw_frames.h"

static void put(uint8_t byte) { putchar(byte); }

int main(int argc, char **argv) {
    static const gw_channel channels[] = {
        {"x", "g", 0.5f, -1.0f}, {"y", "m/s²", 2.0f, 0.0f}, {"tacho", "", 1.0f, 0.0f}};
    static uint8_t samples[3000 * 3 * 4];
    gw_description description = {51200, 30, GW_INT16, 3, channels};
    gw_stream stream;
    uint32_t counter = 0xFFFFFF00;
    size_t rows;

    if (argc != 2) return 2;
    description.encoding = (gw_encoding)atoi(argv[1]);
    gw_begin(&stream, &description, put);
    while ((rows = fread(samples, description.encoding == GW_INT16 ? 6 : 12, 3000, stdin))) {
        gw_send(&stream, counter, samples, (uint16_t)rows);
        counter += (uint32_t)rows;
    }
    return 0;
}
