# Needs gcc-avr and avr-libc; flashing needs avrdude.
#   make flash PORT=/dev/ttyACM0            an Uno, or a Nano with the new bootloader
#   make flash PORT=/dev/ttyUSB0 BAUD=57600 a Nano with the old one
OUT ?= .
PORT ?= /dev/ttyACM0
BAUD ?= 115200

$(OUT)/trigger_box.hex: $(OUT)/trigger_box.elf
	avr-objcopy -O ihex -R .eeprom $< $@

$(OUT)/trigger_box.elf: trigger_box.c
	avr-gcc -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -Os -Wall -Wextra -Werror -o $@ $<

flash: $(OUT)/trigger_box.hex
	avrdude -p atmega328p -c arduino -P $(PORT) -b $(BAUD) -U flash:w:$<:i

.PHONY: flash
