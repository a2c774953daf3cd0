"""Holding a language model, or any module over a sequence, to what must be true of it. It needs no reference."""
