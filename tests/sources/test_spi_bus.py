"""Our SPI calls against the kernel's own header."""

import errno
import subprocess
import sys

import pytest

from gearwarden.firmware_bridge.drivers import spi_bus
from support import program

REFERENCE = r"""
#include <stdio.h>
#include <linux/spi/spidev.h>
int main(void) {
    struct spi_ioc_transfer t = {
        .tx_buf = 1, .rx_buf = 2, .len = 3, .speed_hz = 4, .delay_usecs = 5, .bits_per_word = 6};
    unsigned int requests[] = {SPI_IOC_MESSAGE(1), SPI_IOC_WR_MODE};
    fwrite(requests, sizeof requests, 1, stdout);
    fwrite(&t, sizeof t, 1, stdout);
}
"""


def test_the_calls_are_those_of_the_kernels_header(tmp_path):
    compiler = [program("cc"), "-x", "c", "-", "-o", tmp_path / "reference"]
    subprocess.run(compiler, input=REFERENCE, text=True, check=True)
    ours = b"".join(n.to_bytes(4, sys.byteorder) for n in (spi_bus.SEND_MESSAGE, spi_bus.SET_MODE))
    ours += spi_bus.TRANSFER.pack(1, 2, 3, 4, 5, 6)
    assert subprocess.check_output([tmp_path / "reference"]) == ours


def test_a_file_that_is_no_bus_is_refused_and_left_unlocked(tmp_path):
    (tmp_path / "file").touch()
    for _ in range(2):
        with pytest.raises(OSError) as refusal:
            spi_bus.SpiBus(str(tmp_path / "file"), 3, 1_000_000)
        assert refusal.value.errno == errno.ENOTTY
