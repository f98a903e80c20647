"""Numbers out of lines of text, with whatever labels, units and separators lie between them."""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.jit import kernel

Bytes = NDArray[np.uint8]

WORD, SEPARATOR, LINE_END = 0, 1, 2
CLASSES = np.full(256, WORD, np.uint8)
CLASSES[list(b" \t,;:=|()[]{}<>\"'")] = SEPARATOR
CLASSES[list(b"\r\n")] = LINE_END
POWERS_OF_TEN = 10.0 ** np.arange(309)
ZERO, NINE, POINT, PLUS, MINUS, COLON, HASH, LETTER_E = b"09.+-:#e"
# What printf and Arduino's Print write for a value that they cannot show.
NAN, INF, OVF = (int.from_bytes(word) for word in (b"nan", b"inf", b"ovf"))
# Columns of a run: lines in a row with the same words and the same count of numbers.
WORDS, WIDTH, LINES, FIRST_VALUE, LAST_LINE_START, LAST_LINE_STOP = range(6)


@kernel
def _number(data: Bytes, start: int) -> tuple[float, int]:
    """The number at `start` and where it ends, which is `start` if there is none."""
    at = np.uint64(start)
    one = np.uint64(1)
    negative = data[at] == MINUS
    at += np.uint64(negative | (data[at] == PLUS))
    mantissa = digits = exponent = 0
    fraction = 0
    while True:
        byte = data[at]
        if ZERO <= byte <= NINE:
            if mantissa < 10**17:
                mantissa = mantissa * 10 + (int(byte) - ZERO)
                exponent -= fraction
            else:
                exponent += 1 - fraction
            digits += 1
        elif byte == POINT and not fraction:
            fraction = 1
        else:
            break
        at += one
    end = int(np.int64(at))
    if not digits:
        if not fraction and end + 3 < len(data) and CLASSES[data[end + 3]] != WORD:
            word = (int(data[end]) << 16 | int(data[end + 1]) << 8 | data[end + 2]) | 0x202020
            if word in (NAN, INF, OVF):
                return np.nan, end + 3
        return 0.0, start
    if data[end] | 0x20 == LETTER_E:
        sign = data[end + 1]
        place = end + (2 if sign in (MINUS, PLUS) else 1)
        power = 0
        while ZERO <= data[place] <= NINE:
            power = min(power * 10 + (int(data[place]) - ZERO), 9999)
            place += 1
            end = place
        exponent += -power if sign == MINUS else power
    size = POWERS_OF_TEN[min(abs(exponent), 308)]
    value = mantissa / size if exponent < 0 else mantissa * size
    if exponent > 308 and mantissa:
        value = np.nan  # too large for any sensor, like "ovf"
    return value * (1 - 2 * negative), end


@kernel
def parse_lines(
    data: Bytes, values: NDArray[np.float64], starts: NDArray[np.int32], runs: NDArray[np.int64]
) -> int:
    """Parse `data`, which must end with a line end, and return how many runs it has.

    Each output needs room for len(data) / 2 entries. `starts` gets where each value begins.
    Blank lines and comments are passed over. "# ready" is a comment, and "#12" a count.
    """
    at = count = run_count = 0
    while at < len(data):
        line_start, first_value, words, numerals = at, count, 0, 0
        comment = data[at] == HASH
        if comment and ZERO <= data[at + 1] <= NINE:
            comment, words = False, int(HASH)
            at += 1
        while True:
            kind = CLASSES[data[np.uint64(at)]]
            if kind == LINE_END:
                break
            if kind == SEPARATOR or comment:
                at += 1
                continue
            value, end = _number(data, at)
            if end > at and data[np.uint64(end)] != COLON:  # "1:" is a label
                values[np.uint64(count)], starts[np.uint64(count)] = value, at
                count += 1
                at = end
            elif end > at:
                numerals = numerals * 1_000_003 + (int(value) if abs(value) < 1e9 else 0)
                words |= 1 << 62
                at = end
            # A label, a unit or damage. Its place counts, as well as its letters.
            while CLASSES[data[np.uint64(at)]] == WORD:
                words = (words * 1_000_003 + data[at] + 256 * (count - first_value)) | 1 << 62
                at += 1
        width = count - first_value
        if width == 1:  # "2: 0.5" names a channel, but "217: 0.5 0.1 1.0" counts the samples
            words += numerals
        if width or words:
            run = run_count - 1
            if run < 0 or runs[run, WORDS] != words or runs[run, WIDTH] != width:
                run = run_count
                run_count += 1
                runs[run, WORDS], runs[run, WIDTH] = words, width
                runs[run, LINES], runs[run, FIRST_VALUE] = 0, first_value
            runs[run, LINES] += 1
            runs[run, LAST_LINE_START], runs[run, LAST_LINE_STOP] = line_start, at
        at += 1
    return run_count
