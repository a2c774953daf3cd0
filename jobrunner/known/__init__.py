"""Known faults: which failures an entry excuses, the entries for a fault, and the file that holds them."""
