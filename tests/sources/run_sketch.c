/* Runs a sketch in a simulated 16 MHz ATmega328P for two seconds and prints its serial output.
 * A0 carries a 50 Hz sine of 0.33 V about mid-supply; A1 and A2 are steady. */
#include <math.h>
#include <simavr/avr_adc.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>

enum { TIFR1 = 0x36, ADCSRB = 0x7B };

static avr_t *chip;
static FILE *output;

static void on_byte(avr_irq_t *irq, uint32_t byte, void *unused) { fputc(byte, output); }

static void on_conversion(avr_irq_t *irq, uint32_t value, void *unused) {
    const double seconds = (double)chip->cycle / chip->frequency;
    const uint32_t millivolts[] = {1650 + 330 * sin(2 * M_PI * 50 * seconds), 1650 - 660, 1650 + 330};
    for (int pin = 0; pin < 3; pin++) {
        avr_raise_irq(avr_io_getirq(chip, AVR_IOCTL_ADC_GETIRQ, pin), millivolts[pin]);
    }
}

int main(int argc, char **argv) {
    elf_firmware_t firmware = {0};
    uint32_t no_console = 0;
    int flag_before = 0;
    if (argc != 3 || elf_read_firmware(argv[1], &firmware)) return 2;
    output = fopen(argv[2], "wb");
    chip = avr_make_mcu_by_name("atmega328p");
    avr_init(chip);
    avr_load_firmware(chip, &firmware);
    chip->frequency = 16000000;
    chip->aref = 3300;
    avr_ioctl(chip, AVR_IOCTL_UART_SET_FLAGS('0'), &no_console);
    avr_irq_register_notify(avr_io_getirq(chip, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), on_byte, 0);
    avr_irq_register_notify(avr_io_getirq(chip, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_OUT_TRIGGER), on_conversion, 0);
    while (chip->cycle < 2 * chip->frequency && avr_run(chip) == cpu_Running) {
        /* simavr lacks this link: with ADTS = 5, a rising OCF1B flag starts a conversion. */
        const int flag = chip->data[TIFR1] >> 2 & 1;
        if (flag && !flag_before && (chip->data[ADCSRB] & 7) == 5) {
            avr_raise_irq(avr_io_getirq(chip, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_IN_TRIGGER), 1);
        }
        flag_before = flag;
    }
    return fclose(output);
}
