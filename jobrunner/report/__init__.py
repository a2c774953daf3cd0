"""Results and comparisons, presented. `documents` turns them into `blocks`, and `render` draws those."""
