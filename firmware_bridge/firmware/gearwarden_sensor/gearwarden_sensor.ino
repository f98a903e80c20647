// An analog accelerometer on an Arduino Uno or Nano (ATmega328P), sent as gearwarden frames.
// Timer 1 starts the converter in hardware, so nothing that the program does can shift a sample.
//
// Wiring: x, y and z to A0, A1 and A2; the sensor's supply and AREF both to 3.3 V; GND to GND.
// Agent file: type = "serial-binary", baud = 500000.

#include <Arduino.h>
#include <util/atomic.h>

#include "gw_frames.h"

// ---- Set these for your sensor --------------------------------------------------------------
const uint32_t BAUD = 500000;  // exact on a 16 MHz board
const uint32_t SAMPLE_RATE = 3200;
const float REFERENCE_VOLTS = 3.3;
const float VOLTS_PER_G = 0.33;
const float G_PER_COUNT = REFERENCE_VOLTS / 1024 / VOLTS_PER_G;
const float G_AT_ZERO = -512 * G_PER_COUNT;  // the sensor gives half the supply at 0 g
const gw_channel CHANNELS[] = {  // on A0, A1... in this order
    {"x", "g", G_PER_COUNT, G_AT_ZERO},
    {"y", "g", G_PER_COUNT, G_AT_ZERO},
    {"z", "g", G_PER_COUNT, G_AT_ZERO},
};
// ---------------------------------------------------------------------------------------------

const uint8_t CHANNEL_COUNT = sizeof CHANNELS / sizeof CHANNELS[0];
const uint32_t DIVIDER = (F_CPU + SAMPLE_RATE / 2) / SAMPLE_RATE;
const uint8_t BUFFERS = 4;
const uint8_t ROWS = 128 / CHANNEL_COUNT;

static_assert(DIVIDER <= 65536, "SAMPLE_RATE is too low for timer 1");
static_assert(SAMPLE_RATE * CHANNEL_COUNT <= 10000, "more samples than this chip can send");

const gw_description DESCRIPTION = {F_CPU, DIVIDER, GW_INT16, CHANNEL_COUNT, CHANNELS};
gw_stream stream;

struct Buffer {
  uint32_t counter;
  int16_t samples[ROWS][CHANNEL_COUNT];
};
Buffer buffers[BUFFERS];
volatile uint8_t filled, sent;  // counts of buffers; they wrap together

ISR(ADC_vect) {
  static uint8_t channel, row;
  static uint32_t counter;
  Buffer &buffer = buffers[filled % BUFFERS];
  buffer.samples[row][channel] = ADC;
  if (++channel < CHANNEL_COUNT) {
    ADMUX = channel;
    ADCSRA |= _BV(ADSC);
    return;
  }
  ADMUX = channel = 0;
  TIFR1 = _BV(OCF1B);  // arms the next tick
  if (++row < ROWS) return;
  row = 0;
  buffer.counter = counter;
  counter += ROWS;
  // With no buffer free this one is written over, and the counter shows the gap.
  if ((uint8_t)(filled - sent) < BUFFERS - 1) filled++;
}

void putByte(uint8_t byte) { Serial.write(byte); }

void setup() {
  Serial.begin(BAUD);
  gw_begin(&stream, &DESCRIPTION, putByte);
  ATOMIC_BLOCK(ATOMIC_FORCEON) {
    DIDR0 = _BV(CHANNEL_COUNT) - 1;
    ADMUX = 0;                         // A0, measured against AREF
    ADCSRB = _BV(ADTS2) | _BV(ADTS0);  // started by timer 1's compare match B
    ADCSRA = _BV(ADEN) | _BV(ADATE) | _BV(ADIE) | _BV(ADPS2) | _BV(ADPS0);  // F_CPU / 32
    TCCR1A = 0;
    TCCR1B = _BV(WGM12) | _BV(CS10);  // counts to OCR1A at F_CPU, then starts again
    OCR1A = OCR1B = DIVIDER - 1;
    TCNT1 = 0;
    TIFR1 = _BV(OCF1B);
  }
}

void loop() {
  if (sent == filled) return;
  const Buffer &buffer = buffers[sent % BUFFERS];
  gw_send(&stream, buffer.counter, buffer.samples, ROWS);
  sent++;
}
