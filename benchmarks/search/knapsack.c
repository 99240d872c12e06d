/* The tutorial's algorithm as a scalar recursion. Items come sorted by value for weight, the best first. */

#include <stdint.h>
#include <string.h>

enum { MOST_ITEMS = 1024 };

static const int64_t *weights, *values;
static int items;
static int64_t best, nodes;
static uint8_t taken[MOST_ITEMS], best_taken[MOST_ITEMS];

/* Dantzig's: fill greedily, and take a fraction of the first item that does not fit. */
static inline int64_t bound(int item, int64_t room, int64_t value) {
    for (; item < items; item++) {
        if (weights[item] > room) return value + room * values[item] / weights[item];
        room -= weights[item];
        value += values[item];
    }
    return value;
}

static void visit(int item, int64_t room, int64_t value) {
    nodes++;
    if (bound(item, room, value) <= best) return;
    if (item == items) {
        best = value;
        memcpy(best_taken, taken, items);
        return;
    }
    if (weights[item] <= room) {
        taken[item] = 1;
        visit(item + 1, room - weights[item], value + values[item]);
    }
    taken[item] = 0;
    visit(item + 1, room, value);
}

/* Marks the best set in `chosen`. Returns the number of nodes bounded, or -1 for too many items. */
int64_t solve(int count, const int64_t *item_weights, const int64_t *item_values, int64_t capacity, uint8_t *chosen) {
    if (count > MOST_ITEMS) return -1;
    items = count, weights = item_weights, values = item_values;
    best = -1, nodes = 0;
    visit(0, capacity, 0);
    memcpy(chosen, best_taken, items);
    return nodes;
}
