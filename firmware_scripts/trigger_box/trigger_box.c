/* multicam-rig's trigger box, for an Arduino Uno or Nano (ATmega328P, 16 MHz).
 *
 *   D9  LEDs, high = on.       Timer 1's compare output switches it, so no code delays an edge.
 *   D7  cameras' 5 V, high = cut
 *   D8  active buzzer, high = on
 *   D2  foot pedal, to ground
 *
 * Pins float during reset and in the bootloader, so D7, D8 and D9 need pull-downs: with all three low,
 * the LEDs are off and 5 V is on. D13 is left alone because the bootloader blinks it.
 * Everything that the host switches on is timed, and ends even if the host dies.
 * docs/hardware.md gives the circuit and the line protocol.
 */
#include <avr/interrupt.h>
#include <avr/io.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <util/atomic.h>
#include <util/crc16.h>

#define PROTOCOL_VERSION 1
#define US_PER_TICK 4UL
#define MAX_STATES 127
#define SHORTEST_STATE_US 5000UL
#define LONGEST_STATE_US 250000UL /* Less than one turn of the 16-bit timer. */
#define LONGEST_PULSE_MS 10000UL
#define LEAD_TICKS 5000
#define DEBOUNCE_US 30000UL
#define LINE_BYTES 96

#define LED _BV(PB1)
#define BUZZER _BV(PB0)
#define CUT_5V _BV(PD7)
#define PEDAL _BV(PD2)
#define SET_ON_MATCH (_BV(COM1A1) | _BV(COM1A0))
#define CLEAR_ON_MATCH _BV(COM1A1)

/* The clock */

static volatile uint16_t timer_turns;

ISR(TIMER1_OVF_vect) { timer_turns++; }

static uint32_t now_ticks(void) {
    uint16_t turns, count;
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        count = TCNT1;
        turns = timer_turns;
        if ((TIFR1 & _BV(TOV1)) && count < 0x8000) turns++; /* Its interrupt has yet to run. */
    }
    return (uint32_t)turns << 16 | count;
}

static uint32_t now_us(void) { return now_ticks() * US_PER_TICK; }

/* The serial line. Both rings wrap with their 8-bit indices. */

static volatile char received[256], outgoing[256];
static volatile uint8_t received_head, received_tail, outgoing_head, outgoing_tail;

ISR(USART_RX_vect) {
    char byte = UDR0;
    if ((uint8_t)(received_head + 1) != received_tail) received[received_head++] = byte;
}

ISR(USART_UDRE_vect) {
    if (outgoing_head == outgoing_tail) UCSR0B &= ~_BV(UDRIE0);
    else UDR0 = outgoing[outgoing_tail++];
}

static void put_text(const char *text) {
    for (; *text; text++) {
        while ((uint8_t)(outgoing_head + 1) == outgoing_tail) {}
        outgoing[outgoing_head] = *text;
        outgoing_head++;
        ATOMIC_BLOCK(ATOMIC_RESTORESTATE) { UCSR0B |= _BV(UDRIE0); }
    }
}

static uint16_t checksum(const char *text) {
    uint16_t crc = 0xFFFF;
    while (*text) crc = _crc_xmodem_update(crc, *text++);
    return crc;
}

static void send(const char *format, ...) {
    char line[48];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    put_text(line);
    snprintf(line, sizeof line, "*%04X\n", checksum(line));
    put_text(line);
}

/* Timed outputs */

struct pulse {
    volatile uint8_t *port;
    uint8_t pin;
    uint32_t since_us, length_us;
};

static struct pulse steady_led = {&PORTB, LED, 0, 0};
static struct pulse buzzer = {&PORTB, BUZZER, 0, 0};
static struct pulse cut_5v = {&PORTD, CUT_5V, 0, 0};

static void end_pulse_if_due(struct pulse *pulse) {
    if (pulse->length_us && now_us() - pulse->since_us >= pulse->length_us) {
        *pulse->port &= ~pulse->pin;
        pulse->length_us = 0;
    }
}

static const char *start_pulse(struct pulse *pulse, uint32_t length_ms) {
    if (length_ms > LONGEST_PULSE_MS) return "ERR range";
    pulse->since_us = now_us();
    pulse->length_us = length_ms * 1000;
    if (length_ms) *pulse->port |= pulse->pin;
    else *pulse->port &= ~pulse->pin;
    return "OK";
}

/* The flash code */

static uint16_t state_ticks[MAX_STATES];
static uint8_t states_loaded, edges_reported, edge_count;
static volatile uint8_t edges_played;
static uint32_t next_report_ticks;

static bool is_playing(void) { return edges_reported < edge_count; }

ISR(TIMER1_COMPA_vect) {
    uint8_t edge = edges_played++;
    if (edge + 1 < edge_count) {
        TCCR1A = edge % 2 ? SET_ON_MATCH : CLEAR_ON_MATCH;
        OCR1A += state_ticks[edge];
    } else {
        TIMSK1 &= ~_BV(OCIE1A);
        TCCR1A = 0; /* The last edge was a falling one, and the port's own bit is low. */
    }
}

static const char *load_states(uint32_t index, char *rest) {
    if (is_playing()) return "ERR busy";
    if (index > states_loaded) return "ERR gap";
    states_loaded = index;
    while (*rest) {
        uint32_t length_us = strtoul(rest, &rest, 10);
        if (states_loaded == MAX_STATES || length_us < SHORTEST_STATE_US || length_us > LONGEST_STATE_US ||
            length_us % US_PER_TICK)
            return "ERR range";
        state_ticks[states_loaded++] = length_us / US_PER_TICK;
    }
    return "OK";
}

static const char *play(uint32_t states) {
    if (is_playing()) return "ERR busy";
    if (states != states_loaded || states % 2 == 0) return "ERR count"; /* An odd count ends dark. */
    start_pulse(&steady_led, 0);
    ATOMIC_BLOCK(ATOMIC_RESTORESTATE) {
        edges_played = edges_reported = 0;
        edge_count = states + 1;
        next_report_ticks = now_ticks() + LEAD_TICKS;
        OCR1A = (uint16_t)next_report_ticks;
        TCCR1A = SET_ON_MATCH;
        TIFR1 = _BV(OCF1A);
        TIMSK1 |= _BV(OCIE1A);
    }
    return "OK";
}

static void report_edges(void) {
    while (edges_reported < edges_played) {
        /* The pin changes on the timer tick after the match. */
        send("! EDGE %u %u %lu", edges_reported, !(edges_reported % 2), (next_report_ticks + 1) * US_PER_TICK);
        if (edges_reported + 1 < edge_count) next_report_ticks += state_ticks[edges_reported];
        if (++edges_reported == edge_count) send("! DONE %u", edge_count);
    }
}

/* Commands */

static const char *obey(const char *verb, char *rest) {
    uint32_t number = strtoul(rest, &rest, 10);
    if (!strcmp(verb, "LOAD")) return load_states(number, rest);
    if (!strcmp(verb, "PLAY")) return play(number);
    if (!strcmp(verb, "LED")) return is_playing() ? "ERR busy" : start_pulse(&steady_led, number);
    if (!strcmp(verb, "BEEP")) return start_pulse(&buzzer, number);
    if (!strcmp(verb, "DROP")) return start_pulse(&cut_5v, number);
    return "ERR verb";
}

static void handle_line(char *line) {
    static uint16_t last_id;
    static const char *last_answer;
    uint32_t heard_us = now_us();
    char *star = strrchr(line, '*');
    if (!star || strlen(star) != 5) return;
    *star = '\0';
    if (strtoul(star + 1, NULL, 16) != checksum(line)) return; /* The host asks again. */

    char *verb;
    uint16_t id = strtoul(line, &verb, 10);
    verb += *verb == ' ';
    char *rest = verb + strcspn(verb, " ");
    if (*rest) *rest++ = '\0';

    if (!strcmp(verb, "TIME")) {
        send("%u TIME %010lu", id, heard_us);
    } else if (!strcmp(verb, "HELLO")) {
        last_answer = NULL;
        send("%u OK %u", id, PROTOCOL_VERSION);
    } else {
        /* A repeated id means that the answer was lost, so the command is not obeyed twice. */
        if (!last_answer || id != last_id) last_answer = obey(verb, rest);
        last_id = id;
        send("%u %s", id, last_answer);
    }
}

static void read_line(void) {
    static char line[LINE_BYTES];
    static uint8_t length;
    while (received_tail != received_head) {
        char byte = received[received_tail++];
        if (byte == '\n') {
            line[length] = '\0';
            length = 0;
            handle_line(line);
            return;
        }
        if (byte != '\r' && length < LINE_BYTES - 1) line[length++] = byte;
    }
}

static bool was_down;

static void watch_pedal(void) {
    static uint32_t steady_since_us;
    bool is_down = !(PIND & PEDAL);
    if (is_down == was_down) {
        steady_since_us = now_us();
    } else if (now_us() - steady_since_us > DEBOUNCE_US) {
        was_down = is_down;
        if (is_down) send("! PEDAL");
    }
}

int main(void) {
    PORTB = 0;
    PORTD = PEDAL;
    DDRB = LED | BUZZER;
    DDRD = CUT_5V;

    TCCR1A = 0;
    TCCR1B = _BV(CS11) | _BV(CS10); /* Free-running at 16 MHz / 64. */
    TIMSK1 = _BV(TOIE1);

    UCSR0A = _BV(U2X0);
    UBRR0 = 16; /* 115200 baud, 8N1. */
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);
    sei();

    put_text("\n"); /* Ends whatever line a reset cut off. */
    send("! BOOT %u", PROTOCOL_VERSION);
    was_down = !(PIND & PEDAL); /* A pedal that is down at power-up has not been pressed. */
    for (;;) {
        read_line();
        report_edges();
        watch_pedal();
        end_pulse_if_due(&steady_led);
        end_pulse_if_due(&buzzer);
        end_pulse_if_due(&cut_5v);
    }
}
