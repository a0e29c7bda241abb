/* Runs the box's firmware in simavr, in real time, behind a pseudo-terminal.
 * Prints the terminal's name, then a line per change of an output: "NAME LEVEL MICROSECONDS".
 * Reads "p" (pedal down), "u" (pedal up) and "r" (reset) from standard input, and ends when that closes. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pty.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define CYCLES_PER_US 16
#define TCCR1B_ADDRESS 0x81

static avr_t *avr;
static avr_cycle_count_t clock_start; /* The box's own clock starts with timer 1. */
static int terminal, uart_has_room = 1;

static void on_pin(avr_irq_t *irq, uint32_t level, void *name) {
    if ((irq->value & 1) != (level & 1))
        printf("%s %u %.2f\n", (char *)name, level & 1, (double)(avr->cycle - clock_start) / CYCLES_PER_US);
}

static void on_byte(avr_irq_t *irq, uint32_t byte, void *unused) { (void)!write(terminal, &byte, 1); }

static void on_flow(avr_irq_t *irq, uint32_t value, void *has_room) { uart_has_room = has_room != NULL; }

static avr_irq_t *pin(char port, int number) { return avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(port), number); }

static avr_irq_t *uart(int which) { return avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), which); }

static void set_pedal(int is_down) {
    avr_ioport_external_t level = {.name = 'D', .mask = 1 << 2, .value = is_down ? 0 : 1 << 2};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL('D'), &level);
    avr_raise_irq(pin('D', 2), !is_down);
}

static double wall_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

int main(int argc, char **argv) {
    static elf_firmware_t firmware;
    struct termios raw = {0};
    char name[128], byte;
    int device;
    uint32_t no_console = 0;

    setvbuf(stdout, NULL, _IOLBF, 0);
    cfmakeraw(&raw);
    if (argc != 2 || elf_read_firmware(argv[1], &firmware) || openpty(&terminal, &device, name, &raw, NULL)) return 1;
    fcntl(terminal, F_SETFL, O_NONBLOCK);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    firmware.frequency = CYCLES_PER_US * 1000000;
    avr_load_firmware(avr, &firmware);
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_console);
    avr_irq_register_notify(uart(UART_IRQ_OUTPUT), on_byte, NULL);
    avr_irq_register_notify(uart(UART_IRQ_OUT_XON), on_flow, avr);
    avr_irq_register_notify(uart(UART_IRQ_OUT_XOFF), on_flow, NULL);
    avr_irq_register_notify(pin('B', 1), on_pin, "led");
    avr_irq_register_notify(pin('B', 0), on_pin, "buzzer");
    avr_irq_register_notify(pin('B', 5), on_pin, "d13");
    avr_irq_register_notify(pin('D', 7), on_pin, "cut");
    set_pedal(0);
    printf("port %s\n", name);
    while (!avr->data[TCCR1B_ADDRESS]) avr_run(avr);
    clock_start = avr->cycle;

    for (double started_us = wall_us();;) {
        for (avr_cycle_count_t until = avr->cycle + 200 * CYCLES_PER_US; avr->cycle < until;)
            if (avr_run(avr) == cpu_Crashed) return 1;
        double ahead_us = (double)avr->cycle / CYCLES_PER_US - (wall_us() - started_us);
        if (ahead_us > 0) usleep(ahead_us);
        while (uart_has_room && read(terminal, &byte, 1) == 1) avr_raise_irq(uart(UART_IRQ_INPUT), (uint8_t)byte);
        ssize_t count = read(STDIN_FILENO, &byte, 1);
        if (count == 0) return 0;
        if (count == 1 && byte == 'r') avr_reset(avr);
        if (count == 1) set_pedal(byte == 'p');
    }
}
