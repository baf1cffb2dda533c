"""What compiled kernels are written with: jit, vectors, byte products and the thread pool."""
