"""Infrastructure for all layers: kernel compilation, threads, interrupts and errors."""
